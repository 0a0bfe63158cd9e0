"""Copies what is intact in a damaged file, and says what is not."""

import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from tensorfmt import storage
from tensorfmt.errors import DamagedError, DataError
from tensorfmt.recordio import chunked, mxnet
from tensorfmt.recordio.compression import DEFLATE_LEVEL, WINDOW_BITS
from tensorfmt.recordio.dialect import HEAD_BYTES, ByteSource, Chunk, Dialect, corrupt
from tensorfmt.recordio.dialects import detect, dialect_named, whole_file_compression
from tensorfmt.recordio.inflating import inflate
from tensorfmt.recordio.paddle import PADDLE
from tensorfmt.recordio.resuming import DamagedFile
from tensorfmt.recordio.tfrecord import TFRECORD


@dataclass(frozen=True)
class Loss:
    """Bytes that were not copied. In a file compressed as a whole, they are plain bytes."""

    offset: int
    size: int
    reason: str
    records: int | None  # as the damaged bytes declare it; None where they cannot say


@dataclass
class SalvageReport:
    dialect: str
    records: int = 0
    chunks: int = 0  # stays 0 where each record is framed alone
    lost: list[Loss] = field(default_factory=list)


def salvage(
    src: storage.Location,
    dst: storage.Location,
    overwrite: bool = False,
    dialect: str | None = None,
) -> SalvageReport:
    """Write every intact chunk or record of ``src`` to ``dst``, unchanged and in order."""
    source = storage.open_input(src)
    with storage.create(storage.normalize(dst), overwrite=overwrite) as out:
        return salvage_into(source, out, dialect)


def salvage_into(
    source: storage.Input,
    out: storage.Sink,
    dialect: str | None = None,
    on_chunk: Callable[[Chunk], object] = lambda chunk: None,
) -> SalvageReport:
    """``on_chunk`` sees what is read from a plain file. Its last record may yet count as lost."""
    with source.open() as stream:
        kind = _dialect_of(source, stream) if dialect is None else dialect_named(dialect)
        compression = whole_file_compression(kind, source.read(0, HEAD_BYTES))
        if compression != "none":
            return _salvage_compressed(source, compression, out)
        file = DamagedFile(stream, source.url, source.size, kind, detected=dialect is None)
        return _copy_intact(file, out.write, on_chunk)


def _resembles(head: bytes, magic: bytes) -> bool:
    """Whether ``head`` is the magic with at most one byte changed, as far as it goes."""
    return sum(a != b for a, b in zip(head, magic, strict=False)) <= 1


def _dialect_of(source: storage.Input, stream: BinaryIO) -> Dialect:
    """The file's dialect, from its first header, or from the first intact one."""
    head = source.read(0, HEAD_BYTES)
    found = detect(head, source.url)
    if found and (found is not TFRECORD or found.is_header(head)):
        return found
    for magic in (chunked.MAGIC, mxnet.MAGIC):
        if not found and _resembles(head, magic):
            return detect(magic + head[4:], source.url) or PADDLE
    if found and _inflates(source, whole_file_compression(found, head)):
        return found
    first = source.size
    for dialect in (PADDLE, mxnet.SAGEMAKER, TFRECORD):
        file = DamagedFile(stream, source.url, source.size, dialect, detected=True)
        first = file.next_intact(0, first)
    if not (found := detect(source.read(first, first + HEAD_BYTES), source.url) or found):
        cause = "it holds no intact RecordIO chunk, MXNet record or TFRecord"
        raise DataError(cause, path=source.url, remedy="Check that this is the right file")
    return found


def _inflates(source: storage.Input, compression: str) -> bool:
    """True if the file really decompresses: a damaged length can look like a zlib header."""
    with source.open() as stream, suppress(DamagedError):
        packed = ByteSource(stream, source.url, 0, source.size)
        return compression == "gzip" or any(inflate(packed, compression, slow_from=0))
    return False


def _copy_intact(
    file: DamagedFile,
    write: Callable[[bytes], object],
    on_chunk: Callable[[Chunk], object] = lambda chunk: None,
) -> SalvageReport:
    report, at = SalvageReport(file.dialect.name), 0
    while at < file.size:
        start, last, damage = at, None, None
        try:
            for chunk in file.chunks(at):
                on_chunk(chunk)
                at += chunk.size
                report.records += len(chunk.records)
                report.chunks += chunk.starts is None
                last = None if chunk.starts is None else int(chunk.starts[-1])
        except DamagedError as error:
            damage = error
        doubtful = damage and not file.dialect.checksummed and not _follows_a_record(file, at)
        if doubtful and last is not None:
            at, report.records = last, report.records - 1
            damage = corrupt("", at, "a record's length does not lead to the next record")
        for block in file.blocks(start, at):
            write(block)
        if damage:
            end, records = file.gap(at)
            if isinstance(damage, chunked.MiscountError):
                records = damage.held
            _add(report.lost, Loss(at, end - at, damage.cause, records))
            at = end
    return report


def _follows_a_record(file: DamagedFile, at: int) -> bool:
    """With no checksum, only the header that comes next vouches for a record's length."""
    return _resembles(file.read(at, 4), mxnet.MAGIC) or file.lands(at)


def _add(lost: list[Loss], loss: Loss) -> None:
    if lost and lost[-1].offset + lost[-1].size == loss.offset:
        last = lost.pop()
        known = last.records is not None and loss.records is not None
        records = (last.records or 0) + (loss.records or 0) if known else None
        loss = Loss(last.offset, last.size + loss.size, last.reason, records)
    lost.append(loss)


def _salvage_compressed(
    source: storage.Input, compression: str, out: storage.Sink
) -> SalvageReport:
    """Salvages what decompresses. All that follows a break in the stream is lost, size unknown."""
    with tempfile.TemporaryFile() as plain:
        if damage := _inflate_into(plain, source, compression, source.size):
            damage = _inflate_into(plain, source, compression, damage.offset) or damage
        size = plain.tell()
        deflater = zlib.compressobj(DEFLATE_LEVEL, wbits=WINDOW_BITS[compression])
        file = DamagedFile(plain, source.url, size, TFRECORD, detected=False)
        report = _copy_intact(file, lambda block: out.write(deflater.compress(block)))
    out.write(deflater.flush())
    if damage:
        report.lost.append(Loss(size, 0, f"at stored byte {damage.offset}, {damage.cause}", None))
    return report


def _inflate_into(
    plain: BinaryIO, source: storage.Input, compression: str, slow_from: int
) -> DamagedError | None:
    plain.seek(0)
    with source.open() as stream:
        try:
            packed = ByteSource(stream, source.url, 0, source.size)
            plain.writelines(inflate(packed, compression, slow_from))
        except DamagedError as damage:
            return damage
    return None
