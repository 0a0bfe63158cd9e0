"""rml's binary dumps: a tensor's values in row-major order, little-endian, and nothing else.

``offset`` passes over another program's header, such as that of MNIST's idx files.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pydantic

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.errors import DamagedError, DataError, TransientError
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.tensors.preparing import tensor_format
from tensorfmt.formats.tensors.reading import RawOptions, StatedLayout, TensorReader
from tensorfmt.formats.tensors.values import ValueBlock
from tensorfmt.formats.tensors.writing import flat_chunks
from tensorfmt.parallel import cached
from tensorfmt.settings import Settings
from tensorfmt.storage.store import SMALL_BYTES


class BinaryOptions(RawOptions):
    offset: int = pydantic.Field(0, ge=0, lt=1 << 40)  # bytes before the first value


class BinaryReader(TensorReader):
    """Values as they lie in memory, from ``stored.offset`` to the end of the file."""

    def most_values(self) -> int:
        return self._values_up_to(self.source.size)

    def known_count(self) -> int | None:
        return super().known_count() if self.source.compressed else self.most_values()

    def _values_up_to(self, end: int) -> int:
        count, spare = divmod(end - self.stored.offset, self.dtype.itemsize)
        if spare:
            name = columns.dtype_name(self.dtype)
            raise DamagedError(
                f"after {count} {name} values, the file ends with {spare} bytes of another",
                path=self.source.url,
                offset=end - spare,
                remedy="Check the dtype, or copy the file again",
            )
        return count

    def _whole_values(self, size: int) -> int:
        return max(size // self.dtype.itemsize, 1) * self.dtype.itemsize

    def _spans(self, offset: int, size: int) -> Iterator[tuple[int, int]]:
        step, end = self._whole_values(size), self.source.size
        return ((at, min(step, end - at) // self.dtype.itemsize) for at in range(offset, end, step))

    def tally(self, size: int) -> Iterable[tuple[int, int]]:
        return (
            super().tally(size) if self.source.compressed else self._spans(self.stored.offset, size)
        )

    def runs(self, offset: int, size: int) -> Iterator[ValueBlock]:
        source = self.source
        if storage.is_local(source.url) and not source.compressed and source.size > SMALL_BYTES:
            # Read straight into place, by whichever thread fills the run.
            for at, length in self._spans(offset, size):
                yield ValueBlock(at, length, partial(self._read, at))
            return
        with source.open_unpacked(offset) as stream:
            while data := stream.read(self._whole_values(size)):
                self._values_up_to(offset + len(data))
                yield ValueBlock(offset, len(data) // self.dtype.itemsize, partial(_copy, data))
                offset += len(data)

    def _read(self, offset: int, out: Array) -> None:
        with self.source.open(offset) as stream:
            if stream.readinto(out.view(np.uint8).data) != out.nbytes:  # type: ignore[attr-defined]
                raise TransientError("the file changed", path=self.source.url, remedy="Run again")


class RawBinaryReader(BinaryReader):
    options: BinaryOptions

    @cached
    def stored(self) -> StatedLayout:
        if offset := self.options.offset:
            with self.source.open_unpacked(offset - 1) as stream:
                if not stream.read(1):
                    raise DataError(
                        f"the file ends within the {offset:,} bytes that `offset` passes over",
                        path=self.source.url,
                        remedy="Correct `offset`, or copy the file again",
                    )
        return StatedLayout(offset=offset)


def _copy(data: bytes, out: Array) -> None:
    out.view(np.uint8)[:] = np.frombuffer(data, np.uint8)


def write(target: Target, rows: Rows, options: Settings) -> None:
    for chunk in flat_chunks(rows):
        target.sink.write(chunk.view(np.uint8).data)


FORMAT = tensor_format(RawBinaryReader, BinaryOptions, write)
