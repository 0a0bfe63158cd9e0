"""Consecutive records in one buffer, each a little-endian ``u32`` length and its bytes."""

import marshal
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import DataError, UsageError
from tensorfmt.kernels.intrinsics import copy, load_u32, read_only, store_u32
from tensorfmt.kernels.jit import kernel
from tensorfmt.limits import MAX_RECORD_BYTES

PREFIX = 4
_LONG_RECORD = 4096  # from this mean size, a Python step a record is cheaper than a second copy
_ARROW_BYTES = 1 << 31
_MARSHALLED_BYTES = ord("s")
_BINARY_TYPES = (
    pa.binary(),
    pa.string(),
    pa.large_binary(),
    pa.large_string(),
    pa.binary_view(),
    pa.string_view(),
)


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
def _drop_type_codes(dump: Array, data: Array, offsets: Array) -> bool:
    at, to = 1 + PREFIX, 0  # past the list's own code and length
    for i in range(len(offsets) - 1):
        if at + 1 + PREFIX > len(dump) or dump[at] != _MARSHALLED_BYTES:
            return False
        size = PREFIX + load_u32(dump, at + 1)
        if at + 1 + size > len(dump) or size > PREFIX + MAX_RECORD_BYTES:
            return False
        offsets[i] = to
        copy(data, to, dump, at + 1, size)
        at, to = at + 1 + size, to + size
    offsets[-1] = to
    return True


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
    """Count the whole records in ``data`` and find where they end, filling ``offsets`` as far
    as it reaches."""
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


def as_bytes(record: object) -> bytes:
    """A copy of anything that exposes its memory."""
    try:
        return memoryview(record).tobytes()  # type: ignore[arg-type]
    except TypeError:
        cause = f"a record must be bytes, not {type(record).__name__}"
        raise UsageError(cause, remedy="Encode it first") from None


class Records:
    """Records held as a chunk's body holds them.

    ``data`` is a uint8 array and ``offsets`` an int64 array of where each length prefix starts,
    from 0 and with the closing one. Both are read-only views. Whoever calls the constructor
    vouches that the prefixes and the offsets agree.
    """

    __slots__ = ("data", "offsets")

    def __init__(self, data: Array, offsets: Array) -> None:
        self.offsets = read_only(np.ascontiguousarray(offsets, np.int64))
        self.data = read_only(np.ascontiguousarray(data[: offsets[-1]]))
        if offsets[0] != 0 or len(self.data) != offsets[-1] or data.dtype != np.uint8:
            raise ValueError("the offsets must run from 0 to the end of a uint8 array")

    @classmethod
    def of(cls, records: Iterable[bytes]) -> "Records":
        items = records if type(records) is list else list(records)
        sample = [item for item in items[:: len(items) // 4 + 1] if type(item) is bytes]
        if sum(map(len, sample)) <= _LONG_RECORD * len(sample) and (short := cls._of_short(items)):
            return short
        items = [item if type(item) is bytes else as_bytes(item) for item in items]
        check_record_size(max(map(len, items), default=0))
        offsets = [0, *accumulate(PREFIX + len(item) for item in items)]
        view = (data := columns.empty(offsets[-1])).data
        for item, at in zip(items, offsets, strict=False):
            view[at : at + PREFIX] = len(item).to_bytes(PREFIX, "little")
            view[at + PREFIX : at + PREFIX + len(item)] = item
        return cls(data, np.array(offsets))

    @classmethod
    def _of_short(cls, items: list[bytes]) -> "Records | None":
        """``marshal`` gives each item's type, length and bytes in one pass, with no Python step."""
        try:
            dump = np.frombuffer(marshal.dumps(items, 2), np.uint8)
        except ValueError:
            return None
        data, offsets = columns.empty(len(dump)), columns.empty(len(items) + 1, np.int64)
        return cls(data, offsets) if _drop_type_codes(dump, data, offsets) else None

    @classmethod
    def from_arrow(cls, array: pa.Array) -> "Records":
        """The values of a binary or string array of any kind, which must have no nulls."""
        return cls.from_bounds(*binary_buffers(array))

    @classmethod
    def from_bounds(cls, values: Array, bounds: Array) -> "Records":
        """Record ``i`` is ``values[bounds[i]:bounds[i + 1]]``; ``bounds`` is int64."""
        count, size = len(bounds) - 1, int(bounds[-1] - bounds[0])
        if size > MAX_RECORD_BYTES:
            check_record_size(int(np.diff(bounds).max()))
        data, offsets = columns.empty(size + PREFIX * count), columns.empty(count + 1, np.int64)
        _add_prefixes(read_only(values), read_only(bounds), data, offsets)
        return cls(data, offsets)

    @classmethod
    def join(cls, parts: Sequence["Records"]) -> "Records":
        """The parts end to end. A lone part is not copied."""
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.data) for part in parts)])
        offsets = [part.offsets[:-1] + start for part, start in zip(parts, starts, strict=False)]
        data = columns.empty(int(starts[-1]))
        if parts:
            np.concatenate([part.data for part in parts], out=data)
        return cls(data, np.concatenate([*offsets, starts[-1:]]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, part: slice) -> "Records":
        """A run of the records, sharing their memory."""
        start, stop, step = part.indices(len(self))
        if step != 1:
            raise ValueError("a run of records has no step")
        if stop - start == len(self):
            return self
        offsets = self.offsets[start : max(start, stop) + 1]
        return Records(self.data[offsets[0] :], offsets - offsets[0])

    def record(self, index: int) -> memoryview:
        index = range(len(self))[index]
        return self.data.data[self.offsets[index] + PREFIX : self.offsets[index + 1]]

    def to_list(self) -> list[bytes]:
        if len(self.data) <= _LONG_RECORD * len(self) and len(self.data) < _ARROW_BYTES:
            return self.to_arrow().to_pylist()  # type: ignore[no-any-return]
        view = self.data.data
        return [view[at + PREFIX : end].tobytes() for at, end in pairwise(self.offsets.tolist())]

    def to_arrow(self) -> pa.Array:
        """A ``binary`` array with its own memory."""
        size = len(self.data) - PREFIX * len(self)
        if size >= _ARROW_BYTES:
            raise UsageError("a binary array holds under 2 GiB", remedy="Take fewer records")
        values, bounds = columns.empty(size), columns.empty(len(self) + 1, np.int32)
        _drop_prefixes(self.data, self.offsets, values, bounds)
        return columns.from_text_buffers(bounds, values, pa.binary())


def in_runs(parts: Iterable[Records], least_bytes: Callable[[], int]) -> Iterator[Records]:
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
    """The bytes of a binary or string array, and the int64 bounds of its values in them."""
    kind = array.type
    if not (kind in _BINARY_TYPES or pa.types.is_fixed_size_binary(kind)):
        raise UsageError(f"records must be binary, not {kind}", remedy="Encode them first")
    if array.null_count:
        raise DataError("a record cannot be null", remedy="Drop or fill the nulls")
    if len(array) == 0:
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    if columns.is_text(kind):
        narrow, values = columns.text_buffers(array)
        return values, narrow.astype(np.int64)
    wide = array.cast(pa.large_binary())
    bounds = np.frombuffer(wide.buffers()[1], np.int64, len(wide) + 1, wide.offset * 8)
    return np.frombuffer(wide.buffers()[2] or b"", np.uint8), bounds
