"""What all tensor formats share, and the binary ones: NumPy's and Paddle's."""
