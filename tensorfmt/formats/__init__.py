"""Files to Arrow batches and back, one module a format."""
