"""What number text means: the correctly rounded float, or the exact integer.

A number is ``[+-] digits [. digits] [e [+-] digits]`` with a digit on either side of the point,
or ``nan``, ``inf`` or ``infinity``, in any case and between any blanks (space, tab, CR, LF).
Fortran's ``d`` may stand for ``e``. An integer may be spelled ``260.0`` or ``1e3``.
A bool is 0, 1, ``true`` or ``false``.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.nesting import gaps_as_empty
from tensorfmt.errors import excerpt
from tensorfmt.formats.text import parser
from tensorfmt.formats.text.cell import EMPTY, GOOD, MALFORMED, UNFIT, UNSURE
from tensorfmt.formats.text.encodings import Encoding, encoding_of
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.kernels.stretches import true_positions
from tensorfmt.limits import MAX_NUMBER_BYTES

BLANKS = b" \t\r\n"
_HEX_FLOAT = re.compile(
    rb"[+-]?0x(?=\.?[0-9a-f])([0-9a-f]*)\.?([0-9a-f]*)(?:p([+-]?\d{1,9}))?", re.I
)
_FLOAT64 = np.dtype(np.float64)
_NONE = read_only(np.empty(0, np.intp))


class Parsed(NamedTuple):
    values: Array  # writable and C-contiguous, with 0 for each empty or bad cell
    empty: Array  # rising indices into the flattened values, of cells with nothing but blanks
    bad: Array  # likewise, of cells that are no value of the dtype; `explain` says why


def parse_cells(
    text: Array,
    bounds: Array,
    dtype: DType,
    stride: int = 1,
    selected: range = range(1),
    *,
    befores: Array | None = None,
    hex_floats: bool = False,
    out: Array | None = None,
) -> Parsed:
    """Parse the consecutive columns ``selected`` of rows that have ``stride`` cells each.

    ``text`` and ``bounds`` are as ``scan`` gives them; ``bounds[k:]`` starts at cell ``k``. Every
    whole row is parsed, to values of shape ``(rows, len(selected))``, in ``out`` if it is given.
    Where several bytes lie between cells, ``befores`` has the position just before each cell.
    """
    if selected.step != 1 or not 0 <= selected.start <= selected.stop <= stride:
        raise ValueError(f"{selected} is no run of {stride} columns")
    shape = (max(len(bounds) - 1, 0) // stride, len(selected))
    out = columns.empty(shape, dtype) if out is None else out.reshape(shape)
    if out.dtype != dtype or not out.flags.c_contiguous:
        raise ValueError(f"out must be contiguous {dtype}")
    befores = bounds if befores is None else befores
    first = selected.start
    cells = _Cells(text, befores[first:], bounds[first:], 1, stride, len(selected))
    return _parse(cells, out, hex_floats)


def parse_strings(strings: pa.Array, dtype: DType) -> Parsed:
    """Parse an Arrow string or binary array to as many values. A null is an empty cell."""
    offsets, text = columns.text_buffers(gaps_as_empty(strings))
    cells = _Cells(text, offsets, offsets, 0, 1, 1)
    return _parse(cells, columns.empty(len(strings), dtype), False)


def count_numbers(texts: Sequence[bytes]) -> int:
    """How many of a few texts are numbers."""
    parsed = parse_strings(columns.text_array(texts), _FLOAT64)
    return len(texts) - len(parsed.bad) - len(parsed.empty)


def explain(token: bytes | str, dtype: DType, *, hex_floats: bool = False) -> tuple[str, str]:
    """The cause, which quotes the token, and the remedy for a cell that was reported as bad."""
    token = (token.encode() if isinstance(token, str) else token).strip(BLANKS)
    shown, name = excerpt(token), columns.dtype_name(dtype)
    if len(token) > MAX_NUMBER_BYTES:
        return f"{shown} is longer than {MAX_NUMBER_BYTES:,} bytes", "Check the file's separators"
    if dtype.kind == "b":
        return f"{shown} is not a bool", "Write 0, 1, true or false, or state another dtype"
    bounds = np.array([0, len(token)], np.int32)
    cell = _Cells(np.frombuffer(token, np.uint8), bounds, bounds, 0, 1, 1)
    value = np.zeros(1)
    status = _statuses(cell, value, hex_floats and dtype.kind not in "iu")
    if status is not None and status[0] != UNFIT:
        if re.search(rb"[\d.][ \t;\r]+[-+.\d]", token):
            return f"{shown} is not one number", "Check which separator the file uses"
        return f"{shown} is not a number", "Correct the value"
    if dtype.kind in "iu":
        span = np.iinfo(dtype)
        if status is None and not (np.isfinite(value[0]) and _is_whole(token, value[0])):
            return f"{shown} is not an integer, as {name} needs", "State a float dtype"
        reach = f"{span.min} to {span.max}"
    else:
        largest = np.longdouble(columns.float_info(dtype).max)
        reach = f"up to {np.format_float_scientific(largest, 3)}"
    return f"{shown} does not fit {name} ({reach})", "State a wider dtype, or correct the value"


def _is_whole(token: bytes, nearest: float) -> bool:
    return nearest != 0 and _exact(token).denominator == 1


class _Cells(NamedTuple):
    """The arguments of ``parser.parse`` that say where the cells are."""

    text: Array
    befores: Array
    bounds: Array
    gap: int
    stride: int
    width: int

    def tokens(self, indices: Array) -> list[bytes]:
        cells = indices // self.width * self.stride + indices % self.width
        spans = zip((self.befores[cells] + self.gap).tolist(), self.bounds[cells + 1], strict=True)
        return [self.text[start:end].tobytes().strip(BLANKS) for start, end in spans]


def _parse(cells: _Cells, out: Array, hex_floats: bool) -> Parsed:
    route = _long_double_statuses if out.dtype.char == "g" else _statuses
    statuses = route(cells, out.reshape(-1), hex_floats)
    if statuses is None:
        return Parsed(out, _NONE, _NONE)
    return Parsed(out, true_positions(statuses == EMPTY), np.flatnonzero(statuses > EMPTY))


def _statuses(cells: _Cells, out: Array, hex_floats: bool) -> Array | None:
    """Fill ``out``, and give each cell's status unless all are good."""
    to = encoding_of(out.dtype)
    statuses = np.zeros(len(out), np.uint8)
    text = read_only(np.ascontiguousarray(cells.text, np.uint8))
    befores, bounds = (read_only(np.ascontiguousarray(each, np.int32)) for each in cells[1:3])
    places = (befores, bounds, cells.gap, cells.stride, cells.width)
    if not parser.parse(text, *places, to, out.view(np.uint8), statuses, parser.workspace()):
        return None
    unsure, bits = np.flatnonzero(statuses == UNSURE), out.view(f"u{to.size}")
    for index, token in zip(unsure.tolist(), cells.tokens(unsure), strict=True):
        if b"x" in token.lower() and not (hex_floats and _HEX_FLOAT.fullmatch(token)):
            statuses[index] = MALFORMED
        elif (rounded := _round(_exact(token), to)) > int(to.largest):
            statuses[index] = UNFIT
        else:
            bits[index] = rounded | token.startswith(b"-") << (8 * to.size - 1)
            statuses[index] = GOOD
    return statuses if statuses.any() else None


def _exact(token: bytes) -> Fraction:
    """The magnitude of a hex float, or of a decimal that is near a float64's range."""
    if found := _HEX_FLOAT.fullmatch(token):
        whole, fraction, exponent = found.groups(b"0")
        far = 5 * MAX_NUMBER_BYTES  # past this, any digits overflow or vanish
        twos = min(max(int(exponent), -far), far) - 4 * len(fraction)
        return int(whole + fraction, 16) * Fraction(2) ** twos
    return abs(Fraction(Decimal(_with_e(token).decode())))


def _with_e(token: bytes) -> bytes:
    """The number with Fortran's exponent letter replaced by the usual one."""
    token = token.lower()
    return token if b"x" in token else token.replace(b"d", b"e")


def _round(value: Fraction, to: Encoding) -> int:
    """The bits of the nearest float, ties to even."""
    if not value:
        return 0
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent = max(exponent - (value < Fraction(2) ** exponent), 1 - to.bias)
    significand = round(value / Fraction(2) ** (exponent - to.fraction_bits))
    return ((exponent + to.bias - 1) << to.fraction_bits) + significand


def _long_double_statuses(cells: _Cells, out: Array, hex_floats: bool) -> Array:
    """The kernel judges the spelling and reads the names; the C library rounds the numbers."""
    rough = np.empty(len(out), _FLOAT64)
    statuses = _statuses(cells, rough, hex_floats)
    statuses = np.zeros(len(out), np.uint8) if statuses is None else statuses
    out[:] = rough
    numbers = np.flatnonzero((statuses == UNFIT) | (statuses == GOOD) & np.isfinite(rough))
    values = np.fromstring(b",".join(map(_with_e, cells.tokens(numbers))), out.dtype, sep=",")
    statuses[numbers] = np.where(np.isinf(values), UNFIT, GOOD)
    out[numbers] = np.where(np.isinf(values), 0, values)
    columns.clear_padding(out)
    return statuses
