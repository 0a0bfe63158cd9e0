"""Writing shards and batch files, reading them back, and reusing those of earlier builds."""
