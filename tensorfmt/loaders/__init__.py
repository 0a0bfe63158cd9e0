"""Iterable datasets for frameworks' data loaders. Only the module for a framework imports it."""
