"""Consecutive records in one buffer, each a little-endian ``u32`` length and its bytes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from operator import countOf
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import offsets_fit
from tensorfmt.errors import DataError, UsageError
from tensorfmt.kernels.intrinsics import copy, load_u32, read_only, store_u32
from tensorfmt.kernels.jit import kernel
from tensorfmt.limits import MAX_RECORD_BYTES

PREFIX = 4
_LONG_RECORD = 4096  # from this mean size, a Python step a record is cheaper than a second copy
_ARROW_BYTES = 1 << 31
_VIEW_TYPES = (pa.binary_view(), pa.string_view())
_BINARY_TYPES = (pa.binary(), pa.string(), pa.large_binary(), pa.large_string(), *_VIEW_TYPES)


@kernel
def _add_prefixes(values: Array, bounds: Array, data: Array, offsets: Array) -> None:
    at = 0
    for i in range(len(bounds) - 1):
        size = bounds[i + 1] - bounds[i]
        offsets[i] = at
        store_u32(data, at, size)
        copy(data, at + PREFIX, values, bounds[i], size)
        at += PREFIX + size
    offsets[-1] = at


@kernel
def _drop_prefixes(data: Array, offsets: Array, values: Array, bounds: Array) -> None:
    at = 0
    for i in range(len(offsets) - 1):
        size = offsets[i + 1] - offsets[i] - PREFIX
        bounds[i] = at
        copy(values, at, data, offsets[i] + PREFIX, size)
        at += size
    bounds[-1] = at


@kernel
def follow_lengths(data: Array, offsets: Array) -> tuple[int, int]:
    """The number of whole records in ``data``, and where they end. Fills ``offsets``, if it has
    room, with where each starts."""
    count = at = 0
    while at + PREFIX <= len(data):
        end = at + PREFIX + load_u32(data, at)
        if end > len(data):
            break
        if count < len(offsets):
            offsets[count] = at
        count, at = count + 1, end
    if count < len(offsets):
        offsets[count] = at
    return count, at


def check_record_size(size: int, path: str = "", limit: int = MAX_RECORD_BYTES) -> None:
    if size > limit:
        cause = f"a record of {size:,} bytes is over the limit of {limit:,}"
        raise DataError(cause, path=path, remedy="Split it into several records")


def as_bytes(record: Any) -> bytes:
    """A copy of anything that exposes its memory, unless that holds pointers to objects."""
    try:
        if (view := memoryview(record)).format != "O":
            return view.tobytes()
    except TypeError:
        pass
    cause = f"a record must be bytes, not {type(record).__name__}"
    raise UsageError(cause, remedy="Encode it first")


def byte_view(memory: Any) -> Array:
    """Contiguous memory as kernels take it. The view cannot be made writable again."""
    return np.frombuffer(memoryview(memory).toreadonly(), np.uint8)


def _checked_arrays(data: Any, offsets: npt.ArrayLike) -> tuple[Array, Array]:
    """Bytes, and a copy of offsets that rise within them."""
    data = np.asarray(memoryview(data) if isinstance(data, bytes) else data)
    given = np.asarray(offsets)
    if data.dtype != np.uint8 or data.ndim != 1:
        cause = f"the data is {data.dtype}{list(data.shape)}, not one row of bytes"
    elif given.dtype.kind not in "iu" or given.ndim != 1 or not len(given):
        cause = "the offsets are not one row of integers, with at least the closing one"
    elif not offsets_fit(given := given.astype(np.int64), len(data)):
        cause = f"the offsets do not rise within the data's {len(data):,} bytes"
    else:
        return data, given
    raise UsageError(cause, remedy="Correct the arrays, or use Records.of")


class Records:
    """Records held as a chunk's body holds them. They never change.

    ``data`` is a uint8 array, and ``offsets`` an int64 array of where each length prefix starts,
    from 0 and with the closing one. The constructor copies both and checks that they agree.
    """

    __slots__ = ("_data", "_offsets")
    _data: Array
    _offsets: Array

    def __init__(self, data: Array, offsets: npt.ArrayLike) -> None:
        data, stated = _checked_arrays(data, offsets)
        data, found = byte_view(data[: stated[-1]].tobytes()), np.full_like(stated, -1)
        if follow_lengths(data, found)[0] != len(stated) - 1 or (found != stated).any():
            cause = "the offsets are not where the records' length prefixes put them"
            raise UsageError(cause, remedy="Correct the arrays, or use Records.of")
        check_record_size(int(np.diff(stated).max(initial=0)) - PREFIX)
        self._data, self._offsets = data, byte_view(stated).view(np.int64)

    @property
    def data(self) -> Array:
        return self._data

    @property
    def offsets(self) -> Array:
        return self._offsets

    def __reduce__(self) -> tuple[Any, ...]:
        return Records, (self._data, self._offsets)

    @classmethod
    def of(cls, records: Iterable[bytes]) -> "Records":
        items = records if type(records) is list else list(records)
        if countOf(map(type, items), bytes) < len(items):
            items = [item if type(item) is bytes else as_bytes(item) for item in items]
        sizes, bounds = np.fromiter(map(len, items), np.int64), np.zeros(len(items) + 1, np.int64)
        check_record_size(int(sizes.max(initial=0)))
        np.cumsum(sizes, out=bounds[1:])
        if bounds[-1] <= _LONG_RECORD * len(items):
            return cls.from_bounds(byte_view(b"".join(items)), bounds)
        offsets = bounds + PREFIX * np.arange(len(bounds))
        view = (data := columns.empty(int(offsets[-1]))).data
        for item, (at, end) in zip(items, pairwise(offsets.tolist()), strict=True):
            view[at : at + PREFIX] = len(item).to_bytes(PREFIX, "little")
            view[at + PREFIX : end] = item
        return adopt_records(data, offsets)

    @classmethod
    def from_arrow(cls, array: pa.Array) -> "Records":
        """The values of a binary or string array of any kind, which must have no nulls."""
        return cls.from_bounds(*binary_buffers(array))

    @classmethod
    def from_bounds(cls, values: Array, bounds: npt.ArrayLike) -> "Records":
        """Record ``i`` is a copy of the bytes ``values[bounds[i]:bounds[i + 1]]``."""
        values, ends = _checked_arrays(values, bounds)
        count, size = len(ends) - 1, int(ends[-1] - ends[0])
        if size > MAX_RECORD_BYTES:
            check_record_size(int(np.diff(ends).max()))
        data, offsets = columns.empty(size + PREFIX * count), columns.empty(count + 1, np.int64)
        _add_prefixes(byte_view(np.ascontiguousarray(values)), read_only(ends), data, offsets)
        return adopt_records(data, offsets)

    @classmethod
    def join(cls, parts: Sequence["Records"]) -> "Records":
        """The parts end to end. A lone part is not copied."""
        if len(parts := [require_records(part) for part in parts]) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.data) for part in parts)])
        offsets = [part.offsets[:-1] + start for part, start in zip(parts, starts, strict=False)]
        data = columns.empty(int(starts[-1]))
        if parts:
            np.concatenate([part.data for part in parts], out=data)
        return adopt_records(data, np.concatenate([*offsets, starts[-1:]]))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, part: slice) -> "Records":
        """Consecutive records, sharing their memory."""
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise UsageError("records take a slice with no step", remedy="For one, use record(i)")
        start, stop, _ = part.indices(len(self))
        if stop - start == len(self):
            return self
        offsets = self._offsets[start : max(start, stop) + 1]
        return adopt_records(self._data[offsets[0] :], offsets - offsets[0])

    def record(self, index: int) -> memoryview:
        index = range(len(self))[index]
        return self._data.data[self._offsets[index] + PREFIX : self._offsets[index + 1]]

    def to_list(self) -> list[bytes]:
        if len(self._data) <= _LONG_RECORD * len(self) and len(self._data) < _ARROW_BYTES:
            return self.to_arrow().to_pylist()  # type: ignore[no-any-return]
        view = self._data.data
        return [view[at + PREFIX : end].tobytes() for at, end in pairwise(self._offsets.tolist())]

    def to_arrow(self) -> pa.Array:
        """A ``binary`` array with its own memory."""
        size = len(self._data) - PREFIX * len(self)
        if size >= _ARROW_BYTES:
            raise UsageError("a binary array holds under 2 GiB", remedy="Take fewer records")
        values, bounds = columns.empty(size), columns.empty(len(self) + 1, np.int32)
        _drop_prefixes(self._data, self._offsets, values, bounds)
        return columns.from_text_buffers(bounds, values, pa.binary())


def adopt_records(data: Array, offsets: Array) -> Records:
    """``Records`` with no copy and no check, for this package's code that has just made both."""
    records = Records.__new__(Records)
    records._offsets = byte_view(np.ascontiguousarray(offsets, np.int64)).view(np.int64)
    records._data = byte_view(data[: offsets[-1]])
    return records


def require_records(given: object) -> Records:
    if not isinstance(given, Records):
        cause = f"this takes Records, not {type(given).__name__}"
        raise UsageError(cause, remedy="Make them with Records.of")
    return given


def join_small(parts: Iterable[Records], least_bytes: Callable[[], int]) -> Iterator[Records]:
    """The same records, with small parts joined."""
    held, size = [], 0
    for part in parts:
        held.append(part)
        if (size := size + len(part.data)) >= least_bytes():
            yield Records.join(held)
            held, size = [], 0
    if held:
        yield Records.join(held)


def binary_buffers(array: pa.Array) -> tuple[Array, Array]:
    """The bytes of a binary or string array, and the bounds of its values in them, unchecked."""
    kind = array.type if isinstance(array, pa.Array) else type(array)
    if not (kind in _BINARY_TYPES or isinstance(array, pa.FixedSizeBinaryArray)):
        raise UsageError(f"records must be a binary array, not {kind}", remedy="Encode them first")
    if array.null_count:
        raise DataError("a record cannot be null", remedy="Drop or fill the nulls")
    if len(array) == 0:
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    if columns.is_text(kind):
        return columns.text_buffers(array)[::-1]
    array.validate(full=kind in _VIEW_TYPES)  # the cast follows each view
    wide = array.cast(pa.large_binary())
    bounds = np.frombuffer(wide.buffers()[1], np.int64, len(wide) + 1, wide.offset * 8)
    return np.frombuffer(wide.buffers()[2] or b"", np.uint8), bounds
