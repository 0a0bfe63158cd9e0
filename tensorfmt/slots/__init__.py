"""Paddle's slot header and batch, the provider, its buffers and enums.

``scan`` checks encoded batches and ``checks`` Arrow rows. ``parts`` is the one encoder and decoder:
``batch`` uses it for a single batch, and ``packing`` and ``unpacking`` for Arrow columns.
"""

from tensorfmt.slots.batch import (
    END_MARKER,
    Batch,
    SlotData,
    decode_batch,
    encode_batch,
    encode_batch_buffer,
)
from tensorfmt.slots.buffers import IVector, PaddleBuf
from tensorfmt.slots.enums import ErrorCode, PaddleDType, PaddleError, PD_DataType, Precision
from tensorfmt.slots.header import Header, Slot, SlotType, decode_header, encode_header
from tensorfmt.slots.provider import SlotProvider
from tensorfmt.slots.tables import from_arrow, to_arrow

__all__ = [
    "END_MARKER",
    "Batch",
    "ErrorCode",
    "Header",
    "IVector",
    "PD_DataType",
    "PaddleBuf",
    "PaddleDType",
    "PaddleError",
    "Precision",
    "Slot",
    "SlotData",
    "SlotProvider",
    "SlotType",
    "decode_batch",
    "decode_header",
    "encode_batch",
    "encode_batch_buffer",
    "encode_header",
    "from_arrow",
    "to_arrow",
]
