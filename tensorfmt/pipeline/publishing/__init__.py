"""Comparing a new version with the current one, writing its manifest, and switching to it."""
