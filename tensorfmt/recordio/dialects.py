"""The dialects by name, and how their files are told apart."""

from tensorfmt.errors import UsageError, suggest
from tensorfmt.recordio.chunked import HEADER, Chunked
from tensorfmt.recordio.dialect import Dialect
from tensorfmt.recordio.elasticdl import ELASTICDL
from tensorfmt.recordio.fluid import FLUID, OPENING
from tensorfmt.recordio.paddle import PADDLE

DIALECTS: dict[str, Dialect] = {d.name: d for d in (PADDLE, FLUID, ELASTICDL)}
HEAD_BYTES = HEADER.size + len(OPENING)


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise UsageError(f"there is no dialect {name!r}", remedy=suggest(name, DIALECTS))
    return DIALECTS[name]


def dialect_of_chunk(head: bytes) -> Chunked:
    """Word 3 is a size of at least 4 for paddle, and a compressor for the others.

    An ElasticDL record whose length spells ``snap`` is over the size limit, so nothing overlaps.
    """
    word = int.from_bytes(head[12:16], "little")
    if word >= 4:
        return PADDLE
    return FLUID if word == 0 or (word == 1 and head[HEADER.size :] == OPENING) else ELASTICDL
