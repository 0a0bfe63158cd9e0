"""JSON Lines: one JSON object on each line.

``tokens`` finds a block's values with the kernels in ``tokenizer`` and ``scalars``. ``shapes``
works out the columns' types, ``arrays`` makes the columns, and ``reading`` ties them together.
"""
