"""The header of ``rml-csv``: a type code, the rank, and the size of each axis."""

import re
from codecs import BOM_UTF8

from tensorfmt import columns, storage
from tensorfmt.columns import DType, Shape
from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.tensors.reading import StatedLayout
from tensorfmt.limits import MAX_RANK

TYPES = (
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float32", "float64", "longdouble"),
)
SAVE_WITH_LF = "A lone CR ends no line of a dump; save the file with LF or CRLF line ends"
_NOT_A_HEADER = "Read bare values as rml-csv-raw, and a table as csv"
_LONGEST = 4096
_CELL = re.compile(rb"\s*([^,\n]*)[,\n]?")


def read_header(source: storage.Input) -> tuple[StatedLayout, int]:
    """What the header states, and the number of the line on which it ends."""
    if source.compressed:
        with source.open_unpacked() as stream:
            text = stream.read(_LONGEST)
    else:
        text = source.read(0, _LONGEST)
    at = len(BOM_UTF8) if text.startswith(BOM_UTF8) else 0

    def take(what: str, most: int) -> int:
        nonlocal at
        cell = _CELL.match(text, at)
        assert cell  # every part of the pattern is optional
        token = cell[1].strip()
        digits = token.removeprefix(b"+")
        if not digits.isdigit() or int(digits) > most or cell.end() == _LONGEST:
            found = excerpt(token) if cell.start(1) < len(text) else "the end of the file"
            raise DataError(
                f"expected {what}, found {found}",
                path=source.url,
                place=f"byte {cell.start(1)}",
                remedy=SAVE_WITH_LF if b"\r" in token else _NOT_A_HEADER,
            )
        at = cell.end()
        return int(digits)

    name = TYPES[take(f"a type code from 0 to {len(TYPES) - 1}", len(TYPES) - 1)]
    rank = take(f"a rank from 0 to {MAX_RANK}", MAX_RANK)
    shape = tuple(take(f"the size of axis {axis}", 2**63 - 1) for axis in range(rank))
    return StatedLayout(columns.dtype_named(name), shape, at), text.count(b"\n", 0, at) + 1


def type_code(dtype: DType) -> int:
    if (name := columns.dtype_name(dtype)) not in TYPES:
        wider = "uint8" if name == "bool" else "float32"
        remedy = f"Cast the values to a type such as {wider}, or choose another format"
        raise DataError(f"rml-csv has no type code for {name}", remedy=remedy)
    return TYPES.index(name)


def header_text(code: int, shape: Shape) -> bytes:
    return "".join(f"{number}," for number in (code, len(shape), *shape)).encode()
