"""Numbers as text that ``numbers`` reads back to the same values.

Floats get the fewest digits that do so for their own dtype, laid out as ``repr`` would, or a fixed
count of ``decimals`` as ``%f`` gives them. The rest are ``inf``, ``-inf``, ``nan`` and ``-nan``.
A bool is 0 or 1. Give a few hundred thousand values a call: that releases the GIL and stays cached.
"""

from decimal import Context, Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.text import printer
from tensorfmt.formats.text.encodings import FLOAT, encoding_of
from tensorfmt.kernels.intrinsics import read_only

_EXACT = Context(prec=20_000)  # more digits than any long double has


class Text(NamedTuple):
    data: Array  # uint8
    offsets: Array  # int32, from 0: value i and its separator are data[offsets[i]:offsets[i + 1]]


def spell(values: Array, separators: bytes = b"", decimals: int | None = None) -> Text:
    """The values in row-major order, each followed by the next byte of ``separators``, in a cycle.

    So ``b",,\\n"`` writes lines of three values.
    """
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    room = len(flat) * (printer.LONGEST + (decimals or 0) + 1) + printer.SLACK
    if room >= 2**31:
        raise ValueError("too many values for one call")
    if flat.dtype.char == "g":
        return _spell_slowly(flat, separators, decimals)
    of = encoding_of(flat.dtype)
    if of.kind == FLOAT and (decimals or 0) > printer.MOST_DECIMALS:
        return _spell_slowly(flat, separators, decimals)
    words = columns.empty(len(flat), np.uint64)
    np.copyto(words, flat.view(f"u{of.size}") if of.kind == FLOAT else flat, casting="unsafe")
    data, offsets = columns.empty(room), columns.empty(len(flat) + 1, np.int32)
    offsets[0] = 0
    cycle = read_only(np.frombuffer(separators, np.uint8))
    places = printer.SHORTEST if decimals is None else decimals
    if not printer.spell(words, of, places, cycle, data, offsets[1:]):
        return _spell_slowly(flat, separators, decimals)
    return Text(data[: offsets[-1]], offsets)


def to_strings(values: Array, decimals: int | None = None) -> pa.Array:
    """The values in row-major order as an Arrow string array, to be joined with other text."""
    data, offsets = spell(values, b"", decimals)
    return columns.from_text_buffers(offsets, data, pa.string())


def _spell_slowly(flat: Array, separators: bytes, decimals: int | None) -> Text:
    """For long doubles, and fixed decimals that outgrow a word."""
    cycle = list(separators.decode("latin-1")) or [""]
    with np.errstate(invalid="ignore"):  # a signalling NaN
        wide = flat.astype(np.longdouble)
    texts = [_spell_one(value, decimals) + cycle[i % len(cycle)] for i, value in enumerate(wide)]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    return Text(np.frombuffer(bytearray("".join(texts), "latin-1"), np.uint8), offsets)


def _spell_one(value: np.longdouble, decimals: int | None) -> str:
    if np.isnan(value):
        return "-nan" if np.signbit(value) else "nan"
    if decimals is None or np.isinf(value):
        return str(value)
    exact = _EXACT.divide(*map(Decimal, abs(value).as_integer_ratio()))
    return f"{'-' if np.signbit(value) else ''}{exact:.{decimals}f}"
