"""Delimited text tables.

Reading goes from ``head`` (the first lines) through ``lines`` (blocks of whole rows) and
``splitting`` (a grid of cells) to ``columns`` (Arrow arrays). ``writing`` and ``joining`` go back.
"""
