"""JSON Lines: one JSON object on each line.

``scalars`` and ``tokens`` find a block's values, ``shapes`` works out the columns' types from all
of a file's, ``arrays`` makes Arrow arrays, and ``reading`` ties them together.
``writing`` goes back.
"""
