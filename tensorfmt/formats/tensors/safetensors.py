"""safetensors: named tensors, little-endian and in C order.

    offset  size  field
    0       8     n, the header's size, unsigned
    8       n     a JSON object, perhaps padded with blanks
    8+n           the tensors' values, with no byte between or after them

The header gives each name {"dtype", "shape", "data_offsets": [start, end]}, where offsets count
from the first value. The name "__metadata__" instead has an object of texts.
"""

import json
import math
import struct
from collections.abc import Collection
from typing import Any, NamedTuple

from tensorfmt import columns, storage
from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.tensors.packed import Packed
from tensorfmt.formats.tensors.packed_columns import PackedColumnsReader, PackedOptions
from tensorfmt.formats.tensors.packed_writing import check_dtypes, whole_tensors
from tensorfmt.formats.tensors.preparing import as_tensors, tensor_format
from tensorfmt.limits import MAX_RANK, MAX_SAFETENSORS_HEADER_BYTES
from tensorfmt.parallel import cached
from tensorfmt.settings import Settings

_SIZE = struct.Struct("<Q")
_METADATA = "__metadata__"
_DTYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "C64": "complex64",
}
_CODES = {name: code for code, name in _DTYPES.items()}


class _Entry(NamedTuple):
    start: int  # in the file
    end: int
    code: str
    shape: tuple[int, ...]


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


def _are_sizes(given: object, most: int) -> bool:
    if not isinstance(given, list) or len(given) > most:
        return False
    return all(type(size) is int and 0 <= size < 2**63 for size in given)


class SafetensorsReader(PackedColumnsReader):
    splittable = True

    def _malformed(self, detail: str) -> DataError:
        cause = f"not a whole safetensors file: {detail}"
        return DataError(cause, path=self.source.url, remedy="Copy it again, or check its format")

    @cached
    def _header(self) -> tuple[dict[str, Any], int]:
        """The parsed JSON, and where the values start."""
        (size,) = _SIZE.unpack(self.source.read(0, _SIZE.size).ljust(_SIZE.size, b"\xff"))
        if size > min(self.source.size - _SIZE.size, MAX_SAFETENSORS_HEADER_BYTES):
            raise self._malformed(f"its header cannot have {size:,} bytes")
        try:
            text = self.source.read(_SIZE.size, _SIZE.size + size).decode()
            header = json.loads(text, object_pairs_hook=_with_unique_keys)
            "".join(header).encode()  # JSON can spell half of a character
        except (ValueError, TypeError, RecursionError) as failure:
            raise self._malformed(f"its header is unreadable ({str(failure)[:100]})") from None
        if not isinstance(header, dict):
            raise self._malformed("its header is not an object")
        return header, _SIZE.size + size

    @cached
    def _entries(self) -> dict[str, _Entry]:
        header, first = self._header
        entries = {}
        for name, entry in header.items():
            if name == _METADATA:
                continue
            entry = entry if isinstance(entry, dict) else {}
            code, shape, offsets = (entry.get(key, 0) for key in ("dtype", "shape", "data_offsets"))
            is_whole = _are_sizes(shape, MAX_RANK) and _are_sizes(offsets, 2) and len(offsets) == 2
            if not (is_whole and isinstance(code, str)):
                raise self._malformed(f"{excerpt(name)} lacks a dtype, a shape or two offsets")
            entries[name] = _Entry(first + offsets[0], first + offsets[1], code, tuple(shape))
        for entry in sorted(entries.values()):
            if entry.start != first or entry.end < first:
                raise self._malformed(f"its tensors overlap or leave a gap at byte {first:,}")
            first = entry.end
        if first != self.source.size:
            raise self._malformed(f"it has {self.source.size:,} bytes, and states {first:,}")
        return entries

    @property
    def names(self) -> Collection[str]:
        return self._entries

    def packed(self, name: str) -> Packed:
        (start, end, code, shape), url = self._entries[name], self.source.url
        if code not in _DTYPES:
            cause = f"{excerpt(name)} is of the type {excerpt(code)}, which has no dtype"
            raise DataError(cause, path=url, remedy="Leave it out with `arrays`")
        dtype = columns.dtype_named(_DTYPES[code])
        if math.prod(shape) * dtype.itemsize != end - start:
            raise self._malformed(f"{excerpt(name)} has {end - start:,} bytes for {list(shape)}")
        return Packed(dtype, shape, start, end, self.source.open, seeks_fast=storage.is_local(url))

    def details(self) -> dict[str, Any]:
        metadata = self._header[0].get(_METADATA)
        return super().details() | ({"metadata": metadata} if metadata else {})


def write(target: Target, rows: Rows, options: Settings) -> None:
    check_dtypes(rows.schema, _CODES, "safetensors")
    if _METADATA in rows.schema.names:
        raise DataError(f"no tensor can be named {_METADATA}", remedy="Leave the column out")
    with whole_tensors(rows, target.url, lists_allowed=False) as tensors:
        # The header keeps the columns' order. Wider types lie first, so that all are aligned.
        header: dict[str, Any] = dict.fromkeys(tensor.name for tensor in tensors)
        tensors, end = sorted(tensors, key=lambda tensor: -tensor.dtype.itemsize), 0
        for name, dtype, shape, _, _ in tensors:
            start, end = end, end + math.prod(shape) * dtype.itemsize
            header[name] = {
                "dtype": _CODES[dtype.name],
                "shape": shape,
                "data_offsets": [start, end],
            }
        text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
        text += b" " * (-len(text) % 8)
        target.sink.write(_SIZE.pack(len(text)) + text)
        for tensor in tensors:
            for data in tensor.data:
                target.sink.write(data.data)


FORMAT = tensor_format(
    SafetensorsReader, PackedOptions, write, prepare=as_tensors, typed_header=True
)
