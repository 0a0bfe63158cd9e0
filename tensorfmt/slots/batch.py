"""One batch as NumPy arrays, part by part as it is stored."""

from operator import index
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt.columns import Array, DType
from tensorfmt.columns.casts import cast
from tensorfmt.errors import UsageError
from tensorfmt.recordio.records import Records
from tensorfmt.slots.buffers import IVector, PaddleBuf
from tensorfmt.slots.header import Header, Slot, SlotType, checked_header
from tensorfmt.slots.parts import (
    SAMPLE_PARTS,
    TABLES,
    SlotPart,
    SlotParts,
    decode_parts,
    dtype_of,
    encode_parts,
    strings_of,
)
from tensorfmt.slots.scan import AT, SUBSEQUENCES, layout_of_batch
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
        arrays = {part: getattr(self, part) for part in ("ids", "row_starts", *TABLES)}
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


def _slot_data(slot: Slot, parts: SlotParts) -> SlotData:
    arrays: dict[str, Any] = {name: part.items for name, part in parts.items()}
    if slot.type == SlotType.DENSE:
        arrays["values"] = arrays["values"].reshape(-1, slot.dim)
    elif slot.type == SlotType.STRING:
        arrays["strings"] = strings_of(parts["strings"])
    return SlotData(**arrays)


def decode_batch(header: Header, data: Bytes | PaddleBuf) -> Batch:
    """Check a batch and view its parts. The arrays share the memory of ``data``."""
    header = checked_header(header)
    raw = np.frombuffer(data.data() if isinstance(data, PaddleBuf) else data, np.uint8)
    size = int.from_bytes(raw[:4].data, "little")
    if len(raw) == len(END_MARKER) and not size:
        return Batch(0)

    def view(at: int, count: int, dtype: DType) -> Array:
        return np.frombuffer(raw, dtype, count, at)

    slots = []
    for slot, layout in zip(header.slots, layout_of_batch(header, raw).tolist(), strict=True):
        tables = 1 + bool(layout[SUBSEQUENCES][AT]) if header.has_sequences else 0
        slots.append(_slot_data(slot, decode_parts(slot, tables, layout, view)))
    return Batch(size, tuple(slots))


def _refusal(number: int, cause: str) -> UsageError:
    return UsageError(cause, place=f"slot {number}", remedy="Make the batch fit its header")


def _exact_part(number: int, slot: Slot, name: str, given: Any) -> SlotPart:
    if name == "strings":
        framed = Records.from_arrow(given)
        return SlotPart(framed.data, len(framed), len(framed.data))
    given, dtype = np.asarray(given), dtype_of(name)
    is_dense = (name, slot.type) == ("values", SlotType.DENSE)
    shape = (len(given), slot.dim) if is_dense else (len(given),)
    if given.shape != shape:
        raise _refusal(number, f"its {name} have the shape {given.shape}, not {shape}")
    if given.dtype.kind in "OSUMm" or (exact := cast(given.reshape(-1), dtype))[1] is not None:
        raise _refusal(number, f"{dtype.name} cannot hold its {name} exactly")
    return SlotPart(exact[0], len(given), given.size)


def _slot_parts(header: Header, batch: Batch, number: int) -> SlotParts:
    slot, data = header.slots[number], batch.slots[number]
    given = {name: array for name, array in data._asdict().items() if array is not None}
    needed = SAMPLE_PARTS[slot.type] + TABLES[: header.has_sequences]
    if given.keys() - set(TABLES[1:] * header.has_sequences) != set(needed):
        raise _refusal(number, f"it needs exactly these parts: {', '.join(needed)}")
    if TABLES[1] in given and number and batch.slots[number - 1].subsequence_starts is None:
        raise _refusal(number, "slots with sub-sequences must come first")
    return {name: _exact_part(number, slot, name, array) for name, array in given.items()}


def encode_batch(header: Header, batch: Batch) -> bytes:
    """The inverse of ``decode_batch``. It refuses whatever that would."""
    header = checked_header(header)
    if batch.is_end:
        return END_MARKER
    if len(batch.slots) != len(header.slots) or not 0 <= batch.size < 2**32:
        cause = f"a batch of size {batch.size} with {len(batch.slots)} slots cannot be encoded"
        raise UsageError(cause, remedy=f"Give a 32-bit size and {len(header.slots)} slots")
    slots = [_slot_parts(header, batch, number) for number in range(len(header.slots))]
    data = encode_parts(header, index(batch.size), slots, 1).record(0).tobytes()
    layout_of_batch(header, np.frombuffer(data, np.uint8))
    return data


def encode_batch_buffer(header: Header, batch: Batch) -> PaddleBuf:
    """``encode_batch`` into a buffer that owns its memory."""
    return PaddleBuf.copy_of(encode_batch(header, batch))
