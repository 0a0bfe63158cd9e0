"""The four dump formats of rml."""
