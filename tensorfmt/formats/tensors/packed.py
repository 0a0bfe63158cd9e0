"""One tensor's values as they lay in memory, in either byte order and either axis order."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from tensorfmt import columns, storage
from tensorfmt.columns import Array, DType, Shape
from tensorfmt.errors import DamagedError
from tensorfmt.formats.rml.binary import BinaryReader
from tensorfmt.formats.tensors.reading import StatedLayout, TensorOptions
from tensorfmt.formats.tensors.spool import Spool
from tensorfmt.formats.tensors.values import ValueBlock

_BAND_BYTES = 30_000_000  # not a power of two, whose strides would all share a few cache lines


class Packed(NamedTuple):
    dtype: DType  # with its byte order
    shape: Shape
    start: int  # the values' bounds in the stream that `open` gives
    end: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    fortran: bool = False
    seeks_fast: bool = True
    lod: tuple[Array, ...] = ()  # offsets that group the rows into lists, outermost first


class PackedReader(BinaryReader):
    def __init__(self, url: str, packed: Packed, options: TensorOptions) -> None:
        super().__init__(storage.Input(storage.File(url, packed.end, "")), options)
        self._packed = packed

    @property
    def stored(self) -> StatedLayout:
        return StatedLayout(
            self._packed.dtype.newbyteorder("="), self._packed.shape, self._packed.start
        )

    def runs(self, offset: int, size: int) -> Iterator[ValueBlock]:
        packed = self._packed
        row_bytes = math.prod(packed.shape[1:]) * packed.dtype.itemsize
        if offset >= packed.end:
            return
        is_transposed = packed.fortran and len(packed.shape) > 1
        needs_no_conversion = packed.dtype.isnative and packed.dtype != bool and not is_transposed
        step = size // row_bytes * row_bytes or self._whole_values(size)
        if needs_no_conversion and packed.seeks_fast and storage.is_local(self.source.url):
            for at, length in self._spans(offset, step):
                yield ValueBlock(at, length, partial(self._read, at))
            return
        with packed.open() as stream:
            if is_transposed:
                first, skip = divmod(offset - packed.start, row_bytes)
                parts = self._transposed(stream, first, row_bytes, max(size // row_bytes, 1))
            else:
                parts, skip = self._in_order(stream, offset, step), 0
            for values in parts:
                if skip:
                    values, skip = values.reshape(-1)[skip // values.itemsize :], 0
                yield ValueBlock(offset, values.size, partial(self._fill, values, offset))
                offset += values.nbytes

    def _read(self, offset: int, out: Array) -> None:
        with self._packed.open() as stream:
            self._read_into(stream, offset, out)

    def _read_into(self, stream: IO[bytes], offset: int, values: Array) -> Array:
        stream.seek(offset)
        if stream.readinto(values.view(np.uint8).data) != values.nbytes:  # type: ignore[attr-defined]
            raise DamagedError("the values are cut short", path=self.source.url, offset=offset)
        return values

    def _in_order(self, stream: IO[bytes], offset: int, step: int) -> Iterator[Array]:
        for at, length in self._spans(offset, step):
            yield self._read_into(stream, at, columns.empty(length, self._packed.dtype))

    def _transposed(
        self, stream: IO[bytes], first: int, row_bytes: int, step: int
    ) -> Iterator[Array]:
        """A row's values lie all over the file, so a wide band of rows is gathered at a time."""
        dtype, (rows, *row_shape), start = self._packed[:3]
        band_rows = max(_BAND_BYTES // row_bytes, 1)
        with ExitStack() as stack:
            if band_rows < rows and not self._packed.seeks_fast:
                spool = stack.enter_context(Spool())
                for values in self._in_order(stream, start, _BAND_BYTES):
                    spool.add(values)
                stream, start = spool.file, 0
            for top in range(first, rows, band_rows) if band_rows < rows else [0]:
                height = min(band_rows, rows - top)
                band = columns.empty((math.prod(row_shape), height), dtype)
                for place, line in enumerate(band if height < rows else [band.reshape(-1)]):
                    self._read_into(stream, start + (place * rows + top) * dtype.itemsize, line)
                band = band.reshape(*reversed(row_shape), height).T[max(first - top, 0) :]
                yield from (band[at : at + step] for at in range(0, len(band), step))

    def _fill(self, values: Array, offset: int, out: Array) -> None:
        if values.dtype == bool and values.view(np.uint8).max() > 1:
            cause = "a bool from here on is neither 0 nor 1"
            raise DamagedError(cause, path=self.source.url, offset=offset)
        out.reshape(values.shape)[...] = values
