"""Paddle's slot header and batch, the provider, its buffers and enums."""

from tensorfmt.slots.batch import END_MARKER, Batch, SlotData, decode_batch, encode_batch
from tensorfmt.slots.header import Header, Slot, SlotType, decode_header, encode_header
from tensorfmt.slots.tables import from_arrow, to_arrow

__all__ = [
    "END_MARKER",
    "Batch",
    "Header",
    "Slot",
    "SlotData",
    "SlotType",
    "decode_batch",
    "decode_header",
    "encode_batch",
    "encode_header",
    "from_arrow",
    "to_arrow",
]
