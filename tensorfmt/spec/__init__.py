"""The spec: its model, how it is loaded and resolved against the data, and its transforms."""
