"""The slot header: little-endian 32-bit words.

slot count, sequence flag (only 1 means sequences), then a type and a dim for each slot
"""

import struct
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from tensorfmt.errors import DamagedError, DataError, UsageError
from tensorfmt.storage import Bytes

MAX_DIM = 2**31 - 1


class SlotType(IntEnum):
    """Paddle also names types 4 and 5, but its reader aborts on them."""

    DENSE = 0
    SPARSE = 1
    SPARSE_VALUE = 2
    INDEX = 3
    STRING = 6

    @property
    def kind(self) -> str:
        """The name that a spec uses."""
        return self.name.lower().replace("_", "-")


KINDS = {type_.kind: type_ for type_ in SlotType}


class Slot(NamedTuple):
    type: SlotType
    dim: int  # dense: values in a sample; ids: the largest plus one; string: unused


class Header(NamedTuple):
    slots: tuple[Slot, ...]
    sequence_flag: int = 0

    @property
    def has_sequences(self) -> bool:
        return self.sequence_flag == 1


def decode_header(data: Bytes) -> Header:
    raw = bytes(data)
    count = int.from_bytes(raw[:4], "little")
    if not count or len(raw) != 8 + 8 * count:
        cause = f"{len(raw):,} bytes are not a slot header of {count:,} slots"
        raise DamagedError(cause, offset=0, remedy="Check that this is the header, and is whole")
    slots = []
    for number, (type_, dim) in enumerate(struct.iter_unpack("<ii", raw[8:])):
        if type_ not in KINDS.values():
            cause = f"slot {number} has type {type_}, which Paddle cannot read"
        elif dim < (type_ == SlotType.DENSE) and type_ != SlotType.STRING:
            cause = f"slot {number} has dim {dim}"
        else:
            slots.append(Slot(SlotType(type_), dim))
            continue
        raise DamagedError(cause, offset=8 + 8 * number, remedy="Write the header again")
    return Header(tuple(slots), struct.unpack_from("<i", raw, 4)[0])


def encode_header(header: Header) -> bytes:
    words = [len(header.slots), header.sequence_flag, *(w for slot in header.slots for w in slot)]
    try:
        data = struct.pack(f"<{len(words)}i", *words)
        decode_header(data)
    except (struct.error, DataError) as failure:
        cause = failure.cause if isinstance(failure, DataError) else "a word is not an int32"
        raise UsageError(cause, place="slot header", remedy="Correct the header") from None
    return data


def checked_header(header: Header) -> Header:
    """A header that a caller may have made by hand, as ``decode_header`` would give it."""
    return _checked(tuple(map(tuple, header.slots)), header.sequence_flag)


@lru_cache(maxsize=16)
def _checked(slots: tuple[tuple[Any, ...], ...], sequence_flag: int) -> Header:
    return decode_header(encode_header(Header(tuple(Slot(*slot) for slot in slots), sequence_flag)))
