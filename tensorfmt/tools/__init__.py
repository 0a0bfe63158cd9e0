"""What helps people look at data: ``init``, ``inspect``, ``head``, ``report`` and ``diff``."""
