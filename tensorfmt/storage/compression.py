"""Files that are compressed as a whole: gzip, Zstandard, bzip2 and xz.

A file may hold several streams end to end. One that is cut short, or is followed by other bytes,
is an error.
"""

import bz2
import io
import lzma
import re
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple, Protocol

from isal import igzip, isal_zlib

from tensorfmt.errors import DataError

_PIECE_BYTES = 1 << 20
XZ_MEMORY_BYTES = 1 << 30  # `xz -9` needs 65 MiB


class Packer(Protocol):
    def compress(self, data: memoryview, /) -> bytes: ...
    def flush(self) -> bytes: ...


class Codec(NamedTuple):
    name: str
    magic: bytes  # an expression for a file's first bytes
    unpacker: Callable[[BinaryIO], Any]  # gives a stream with ``readinto``
    packer: Callable[[], Packer]


def _zstd_unpacker(packed: BinaryIO) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(_Borrowed(packed), "zstd")


class _Borrowed:
    """Keeps Arrow from closing a stream that it was only lent."""

    closed = False

    def __init__(self, stream: BinaryIO) -> None:
        self.read = stream.read

    def close(self) -> None:
        self.closed = True


class _Streams:
    """``bz2.open`` and ``lzma.open`` end quietly at padding or damage after the first stream."""

    def __init__(
        self, packed: BinaryIO, begin: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
    ) -> None:
        self._packed, self._begin, self._stream = packed, begin, begin()

    def readinto(self, buffer: memoryview) -> int:
        plain = b""
        while not plain:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data.lstrip(b"\0")
                while not data:
                    if not (data := self._packed.read(_PIECE_BYTES)):
                        return 0
                    data = data.lstrip(b"\0")
                self._stream = self._begin()
            elif self._stream.needs_input and not (data := self._packed.read(_PIECE_BYTES >> 4)):
                if self._packed.tell():
                    raise EOFError("it is cut short")
                return 0
            plain = self._stream.decompress(data, min(len(buffer), _PIECE_BYTES))
        buffer[: len(plain)] = plain
        return len(plain)


class _ZstdPacker:
    def __init__(self) -> None:
        import pyarrow as pa

        self._pieces: list[bytes] = []
        self._stream = pa.CompressedOutputStream(_Collector(self._pieces), "zstd")

    def compress(self, data: memoryview) -> bytes:
        self._stream.write(data)
        return self._drain()

    def flush(self) -> bytes:
        self._stream.close()
        return self._drain()

    def _drain(self) -> bytes:
        packed = b"".join(self._pieces)
        self._pieces.clear()
        return packed


class _Collector:
    closed = False

    def __init__(self, pieces: list[bytes]) -> None:
        self.write = pieces.append

    def close(self) -> None:
        self.closed = True


CODECS = {
    ".gz": Codec(
        "gzip",
        rb"\x1f\x8b\x08",
        lambda packed: igzip.IGzipFile(fileobj=packed),  # type: ignore[no-untyped-call]
        # zlib, since ISA-L's output depends on the CPU and on how the input is divided.
        lambda: zlib.compressobj(1, wbits=31),
    ),
    ".zst": Codec(
        "Zstandard",
        rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18",
        _zstd_unpacker,
        _ZstdPacker,
    ),
    ".bz2": Codec(
        "bzip2",
        rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
        lambda packed: _Streams(packed, bz2.BZ2Decompressor),
        bz2.BZ2Compressor,
    ),
    ".xz": Codec(
        "xz",
        rb"\xfd7zXZ\x00",
        lambda packed: _Streams(packed, lambda: lzma.LZMADecompressor(memlimit=XZ_MEMORY_BYTES)),
        lambda: lzma.LZMACompressor(preset=1),
    ),
}


def compression_suffix(name: str) -> str:
    """The end of a file's name that says it is compressed as a whole, in lower case; or nothing."""
    suffix = name[name.rfind(".") :].lower()
    return suffix if suffix in CODECS else ""


def without_compression(name: str) -> str:
    return name[: len(name) - len(compression_suffix(name))]


def compression_of(head: bytes) -> tuple[str, str] | None:
    """The name and suffix of the compression that a file's first 10 bytes show, if any."""
    found = (
        (codec.name, suffix) for suffix, codec in CODECS.items() if re.match(codec.magic, head)
    )
    return next(found, None)


class Unpacked(io.RawIOBase):
    """The plain bytes of a compressed stream. Seeking back starts again from the beginning."""

    def __init__(self, packed: BinaryIO, suffix: str, url: str) -> None:
        self._packed, self._suffix, self._url = packed, suffix, url
        self._rewind()

    def _rewind(self) -> None:
        self._packed.seek(0)
        self._plain, self._position = CODECS[self._suffix].unpacker(self._packed), 0

    def readinto(self, buffer: Any) -> int:
        try:
            count = int(self._plain.readinto(memoryview(buffer).cast("B")))
        except (EOFError, OSError, lzma.LZMAError, isal_zlib.error) as failure:  # type: ignore[misc]
            raise self._damaged(failure) from None
        self._position += count
        return count

    def _damaged(self, failure: Exception) -> DataError:
        name, place = CODECS[self._suffix].name, f"byte {self._packed.tell()} or before"
        self._packed.seek(0)
        really, suffix = compression_of(self._packed.read(10)) or (name, "")
        if really != name:
            remedy = f"End its name with {suffix}"
            return DataError(f"this is {really} data, not {name}", path=self._url, remedy=remedy)
        remedy = "Copy the file again"
        if not suffix:
            remedy += f", or drop {self._suffix} from its name if it is not compressed"
        if "memory" in str(failure).lower():
            remedy = "Unpack it first, or pack it with a smaller window"
        cause = f"not whole {name} data ({str(failure).rstrip('.')})"
        return DataError(cause, path=self._url, place=place, remedy=remedy)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            self.seek(1 << 63)
        position = offset if whence == io.SEEK_SET else self._position + offset
        if position < self._position:
            self._rewind()
        skipped = memoryview(bytearray(min(position - self._position, _PIECE_BYTES)))
        while self._position < position and self.readinto(skipped[: position - self._position]):
            pass
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._packed.close()
        super().close()
