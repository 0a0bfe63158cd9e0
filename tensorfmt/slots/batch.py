"""One batch, part by part as it is stored. ``scan`` gives the layout."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt.columns import Array
from tensorfmt.errors import UsageError
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.recordio.records import Records, follow_lengths
from tensorfmt.slots.buffers import IVector, PaddleBuf
from tensorfmt.slots.header import Header, Slot, SlotType
from tensorfmt.slots.scan import AT, COUNT, layout_of_batch
from tensorfmt.storage import Bytes

END_MARKER = bytes(4)


class SlotData(NamedTuple):
    """What a slot's type does not use is None. Positions leave out the closing one."""

    values: Array | None = None  # float32: [samples, dim] if dense, else one for each id
    ids: Array | None = None  # int32
    row_starts: Array | None = None  # sparse: where each sample's ids start
    strings: pa.Array | None = None  # binary
    sequence_starts: Array | None = None  # these two count samples
    subsequence_starts: Array | None = None

    def ivectors(self) -> dict[str, IVector]:
        """The ids and start positions that the slot has, by name, borrowing their memory."""
        parts = ("ids", "row_starts", "sequence_starts", "subsequence_starts")
        arrays = {part: getattr(self, part) for part in parts}
        return {
            part: IVector(ints, copy=False) for part, ints in arrays.items() if ints is not None
        }


class Batch(NamedTuple):
    """``size`` is only a weight: usually the rows, but some providers count tokens."""

    size: int
    slots: tuple[SlotData, ...] = ()

    @property
    def is_end(self) -> bool:
        return not self.size and not self.slots


def strings_of(framed: Array, count: int) -> pa.Array:
    """The checked samples of a string slot, which are framed just as records are."""
    offsets = np.empty(count + 1, np.int64)
    follow_lengths(read_only(framed), offsets)
    return Records(framed, offsets).to_arrow()


def _decode_slot(slot: Slot, data: Array, parts: list[list[int]], tables: bool) -> SlotData:
    def words(at: int, count: int, dtype: str = "<i4") -> Array:
        return np.frombuffer(data, dtype, count, at)

    (first, count), (at, entries), sequences, subsequences = parts
    if slot.type == SlotType.DENSE:
        found = SlotData(values=words(first, count * slot.dim, "<f4").reshape(count, slot.dim))
    elif slot.type == SlotType.STRING:
        found = SlotData(strings=strings_of(data[at : at + entries], count))
    elif slot.type == SlotType.INDEX:
        found = SlotData(ids=words(at, entries))
    else:
        valued = slot.type == SlotType.SPARSE_VALUE
        values = words(at + 4 * entries + 4, entries, "<f4") if valued else None
        found = SlotData(values, words(at, entries), words(first, count))
    if not tables:
        return found
    inner = words(subsequences[AT], subsequences[COUNT]) if subsequences[AT] else None
    return found._replace(
        sequence_starts=words(sequences[AT], sequences[COUNT]), subsequence_starts=inner
    )


def decode_batch(header: Header, data: Bytes | PaddleBuf) -> Batch:
    """Check a batch and view its parts. The arrays share the memory of ``data``."""
    raw = np.frombuffer(data.data() if isinstance(data, PaddleBuf) else data, np.uint8)
    size = int.from_bytes(raw[:4].data, "little")
    if len(raw) == len(END_MARKER) and not size:
        return Batch(0)
    layout = zip(header.slots, layout_of_batch(header, raw).tolist(), strict=True)
    return Batch(size, tuple(_decode_slot(s, raw, p, header.has_sequences) for s, p in layout))


_DENSE_VALUES = ("values", SlotType.DENSE)
_STORED = {
    SlotType.DENSE: ["values"],
    SlotType.SPARSE: ["row_starts", "ids"],
    SlotType.SPARSE_VALUE: ["row_starts", "ids", "values"],
    SlotType.INDEX: ["ids"],
    SlotType.STRING: ["strings"],
}


def _refusal(number: int, cause: str) -> UsageError:
    return UsageError(cause, place=f"slot {number}", remedy="Make the batch fit its header")


def _counted(number: int, part: str, data: SlotData, slot: Slot) -> tuple[bytes, Bytes]:
    """A part's count and its words."""
    given = getattr(data, part)
    count = len(given).to_bytes(4, "little")
    if part == "strings":
        return count, Records.from_arrow(given).data
    given, dtype = np.asarray(given), np.dtype("<f4" if part == "values" else "<i4")
    shape = (len(given), slot.dim) if (part, slot.type) == _DENSE_VALUES else (len(given),)
    if given.shape != shape:
        raise _refusal(number, f"its {part} have the shape {given.shape}, not {shape}")
    with np.errstate(all="ignore"):
        words = np.ascontiguousarray(given, dtype)
        if given.dtype != dtype and not (
            np.array_equal(words, given, equal_nan=True)
            and np.array_equal(words.astype(given.dtype), given, equal_nan=True)
        ):
            raise _refusal(number, f"{dtype.name} cannot hold its {part} exactly")
    return count, words.reshape(-1).view(np.uint8)


def _pieces(header: Header, batch: Batch) -> Iterator[Bytes]:
    yield batch.size.to_bytes(4, "little")
    slots = list(enumerate(zip(header.slots, batch.slots, strict=True)))
    tables = ["sequence_starts", "subsequence_starts"] if header.has_sequences else []
    for number, (slot, data) in slots:
        used = _STORED[slot.type]
        given = {part for part, value in zip(data._fields, data, strict=True) if value is not None}
        if given - set(tables[1:]) != {*used, *tables[:1]}:
            wanted = ", ".join(used + tables[:1])
            raise _refusal(number, f"it needs exactly these parts: {wanted}")
        for part in used:
            yield from _counted(number, part, data, slot)
    for part in tables:
        for number, (slot, data) in slots:
            if getattr(data, part) is None:
                continue
            if number and getattr(batch.slots[number - 1], part) is None:
                raise _refusal(number, "slots with sub-sequences must come first")
            yield from _counted(number, part, data, slot)


def encode_batch(header: Header, batch: Batch) -> bytes:
    """The inverse of ``decode_batch``. It refuses whatever that would."""
    if batch.is_end:
        return END_MARKER
    if len(batch.slots) != len(header.slots) or not 0 <= batch.size < 2**32:
        cause = f"a batch of size {batch.size} with {len(batch.slots)} slots cannot be encoded"
        raise UsageError(cause, remedy=f"Give a 32-bit size and {len(header.slots)} slots")
    data = b"".join(_pieces(header, batch))  # type: ignore[arg-type]
    layout_of_batch(header, np.frombuffer(data, np.uint8))
    return data


def encode_batch_buffer(header: Header, batch: Batch) -> PaddleBuf:
    """``encode_batch`` into a buffer that owns its memory."""
    return PaddleBuf.copy_of(encode_batch(header, batch))
