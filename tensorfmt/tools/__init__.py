"""What helps people look at data: ``init``, ``inspect``, ``report`` and ``diff``."""
