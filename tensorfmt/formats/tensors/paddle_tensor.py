"""Paddle's binary tensors, one or several end to end. Integers are little-endian.

u32    version, 0
u64    how many LoD levels follow
         u64 the level's size in bytes, then its u64 offsets, from 0 and with the closing one.
         Each level indexes the next, and the last the tensor's rows
u32    version, 0
i32    the descriptor's size
       the descriptor, in protobuf: 08 and the dtype's code, then 10 and a size for each axis
       the values, row-major
"""

import math
import struct
from collections.abc import Collection
from operator import attrgetter
from typing import BinaryIO

import numpy as np

from tensorfmt import columns, storage
from tensorfmt.columns import Array, DType, Shape
from tensorfmt.errors import DamagedError, DataError
from tensorfmt.formats.base import Format, Rows, Target
from tensorfmt.formats.tensors.packed import Packed
from tensorfmt.formats.tensors.packed_columns import PackedColumnsReader, PackedOptions
from tensorfmt.formats.tensors.packed_writing import check_dtypes, whole_tensors
from tensorfmt.limits import MAX_NESTING, MAX_RANK
from tensorfmt.parallel import cached
from tensorfmt.settings import Settings

CODES = {
    "bool": 0,
    "int16": 1,
    "int32": 2,
    "int64": 3,
    "float16": 4,
    "float32": 5,
    "float64": 6,
    "uint8": 20,
    "int8": 21,
    "bfloat16": 22,
    "complex64": 23,
    "complex128": 24,
    "float8_e4m3fn": 32,
    "float8_e5m2": 33,
    "uint16": 36,
    "uint32": 37,
    "uint64": 38,
}
_NAMES = {code: name for name, code in CODES.items()}
_OPENING, _LEVEL, _DESCRIPTOR = struct.Struct("<IQ"), struct.Struct("<Q"), struct.Struct("<II")
_DTYPE_TAG, _AXIS_TAG = 0x08, 0x10
_MOST_DESCRIPTOR_BYTES = 11 * (MAX_RANK + 1)


def _varint(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )


def _varints(data: bytes) -> list[int]:
    """Empty if the last one is unfinished."""
    numbers, number, shift = [], 0, 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    return [] if shift else numbers


class _Scanner:
    """Reads each tensor's header, and steps over its values."""

    def __init__(self, source: storage.Input, stream: BinaryIO) -> None:
        self._source, self._stream, self.offset = source, stream, 0

    def _damaged(self, cause: str) -> DamagedError:
        return DamagedError(cause, path=self._source.url, offset=self.offset)

    def _check_room(self, size: int, what: str) -> None:
        if size > (left := self._source.size - self.offset):
            raise self._damaged(f"the file is cut short: {what} takes {size} bytes, {left} remain")

    def _take(self, size: int, what: str) -> bytes:
        self._check_room(size, what)
        self._stream.seek(self.offset)
        if len(data := self._stream.read(size)) < size:
            raise self._damaged("the file changed while it was read")
        self.offset += size
        return data

    def _numbers(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self._take(layout.size, "a header"))

    def _level(self) -> Array:
        (size,) = self._numbers(_LEVEL)
        data = self._take(size, "a LoD level")
        offsets = np.frombuffer(data, np.int64, size // 8)
        if not size or size % 8 or offsets[0] or (offsets[1:] < offsets[:-1]).any():
            raise self._damaged("the LoD level that ends here is not offsets that rise from 0")
        return offsets

    def _descriptor(self) -> tuple[DType, Shape]:
        version, size = self._numbers(_DESCRIPTOR)
        if version or size > _MOST_DESCRIPTOR_BYTES:
            raise self._damaged("no tensor descriptor starts here")
        numbers = _varints(self._take(size, "a descriptor"))
        shape = tuple(numbers[3::2])
        if numbers[::2] != [_DTYPE_TAG] + [_AXIS_TAG] * len(shape) or len(numbers) % 2:
            raise self._damaged("the descriptor that ends here is not a dtype and a shape")
        if len(shape) > MAX_RANK or max(shape, default=0) >= 1 << 63:
            raise self._damaged(f"a shape must be at most {MAX_RANK} sizes, none negative")
        if numbers[1] not in _NAMES:
            raise self._damaged(f"there is no dtype with the code {numbers[1]}")
        return columns.dtype_named(_NAMES[numbers[1]]), shape

    def tensor(self) -> Packed:
        version, levels = self._numbers(_OPENING)
        if not version and MAX_NESTING < levels < 1 << 8:  # more is not a count at all
            cause = f"the tensor has {levels} LoD levels, over the limit of {MAX_NESTING}"
            raise DataError(cause, path=self._source.url, remedy="Save it with fewer levels")
        if version or levels > MAX_NESTING:
            raise DamagedError(
                "no binary Paddle tensor starts here",
                path=self._source.url,
                offset=self.offset - _OPENING.size,
                remedy="Save it with use_binary_format=True, or copy the file again",
            )
        lod = tuple(self._level() for _ in range(levels))
        dtype, shape = self._descriptor()
        start, size = self.offset, math.prod(shape) * dtype.itemsize
        self._check_room(size, f"a tensor of shape {list(shape)}")
        self.offset += size
        return Packed(dtype, shape, start, self.offset, self._source.open, lod=lod)


class PaddleTensorReader(PackedColumnsReader):
    splittable = True

    @cached
    def _tensors(self) -> dict[str, Packed]:
        tensors = []
        with self.source.open() as stream:
            scanner = _Scanner(self.source, stream)
            while scanner.offset < self.source.size:
                tensors.append(scanner.tensor())
        if len(tensors) == 1:
            return {"": tensors[0]}
        return {f"tensor_{number}": tensor for number, tensor in enumerate(tensors)}

    @property
    def names(self) -> Collection[str]:
        return self._tensors

    def packed(self, name: str) -> Packed:
        return self._tensors[name]

    @property
    def per_file(self) -> bool:
        """A model's parameters are not samples, unless some are chosen."""
        is_model = self.source.url.lower().endswith(".pdiparams")
        return self.options.per_file or (is_model and not self.options.arrays)


def write(target: Target, rows: Rows, options: Settings) -> None:
    # Paddle names the wider unsigned types, but cannot hand them to NumPy.
    check_dtypes(rows.schema, CODES.keys() - {"uint16", "uint32", "uint64"}, "a Paddle tensor")
    sink = target.sink
    with whole_tensors(rows, target.url, lists_allowed=True) as tensors:
        for tensor in tensors:
            sink.write(_OPENING.pack(0, len(tensor.levels)))
            for level in tensor.levels:
                sink.write(_LEVEL.pack(8 * (level.lists + 1)) + _LEVEL.pack(0))
                for ends in level.ends:
                    sink.write(ends)
            descriptor = bytes([_DTYPE_TAG]) + _varint(CODES[columns.dtype_name(tensor.dtype)])
            descriptor += b"".join(bytes([_AXIS_TAG]) + _varint(size) for size in tensor.shape)
            sink.write(_DESCRIPTOR.pack(0, len(descriptor)) + descriptor)
            for data in tensor.data:
                sink.write(data)


FORMAT = Format(
    PaddleTensorReader, PackedOptions, write, tensors=True, per_file=attrgetter("per_file")
)
