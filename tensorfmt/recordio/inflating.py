"""Files that are one gzip or zlib stream, or several joined."""

import sys
from collections.abc import Iterator

from isal import isal_zlib

from tensorfmt.recordio.compression import WINDOW_BITS
from tensorfmt.recordio.dialect import ByteSource, corrupt, cut

_STEP = 1 << 16


def compression_of(head: bytes) -> str:
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    opening = int.from_bytes(head[:2], "big")
    return "zlib" if opening & 0x8F20 == 0x0800 and opening % 31 == 0 else "none"


def inflate(packed: ByteSource, compression: str, slow_from: int = sys.maxsize) -> Iterator[bytes]:
    """The plain bytes, in small pieces.

    A failing step yields nothing. So a second try gives the first one's failing offset as
    ``slow_from``, and from there each step is one byte.
    """
    inflater = isal_zlib.decompressobj(WINDOW_BITS[compression])
    while data := packed.read(1 if packed.offset >= slow_from else _STEP):
        offset, piece = packed.offset - len(data), b""
        while data or (piece and not inflater.eof):
            if inflater.eof:
                inflater = isal_zlib.decompressobj(WINDOW_BITS[compression])
            try:
                piece = inflater.decompress(data, _STEP)
            except isal_zlib.error as failure:  # type: ignore[misc]
                detail = f"its {compression} stream is unreadable from about here ({failure})"
                raise corrupt(packed.url, offset, detail) from None
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if piece:
                yield piece
    if not inflater.eof:
        raise cut(packed.url, packed.offset, f"its {compression} stream does not end")


class _PieceStream:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readinto(self, buffer: memoryview, /) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(rest), len(buffer))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def inflated(packed: ByteSource, compression: str) -> ByteSource:
    return ByteSource(_PieceStream(inflate(packed, compression)), packed.url, 0, None, compression)
