"""The one place where number text gets its meaning and is written.

``scan`` finds the cells of a text, ``numbers`` parses them and ``write`` spells values.
"""
