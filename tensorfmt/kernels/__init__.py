"""What the Numba loops share: how they are compiled, single instructions, hashes and buffers."""
