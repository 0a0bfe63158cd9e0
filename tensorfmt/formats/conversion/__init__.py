"""The parts of ``formats.convert``: its source, its shards, and verifying what it wrote."""
