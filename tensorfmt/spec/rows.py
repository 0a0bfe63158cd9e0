"""The spec's ``[[lookup]]`` and ``[rows]``."""

from tensorfmt.settings import Settings
from tensorfmt.spec.source import Source
from tensorfmt.spec.values import OneOrMore, Seed, Text


class Lookup(Source):
    """A side table. Each row gains the columns of the one row here that has its key."""

    on: OneOrMore[Text]


class RowFilter(Settings):
    where: Text | None = None
    seed: Seed = 0  # of `_random`
