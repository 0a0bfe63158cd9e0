"""The dialects by name, and how their files are told apart."""

from tensorfmt.errors import UsageError, suggest
from tensorfmt.recordio import chunked, mxnet
from tensorfmt.recordio.dialect import HEAD_BYTES, Dialect
from tensorfmt.recordio.elasticdl import ELASTICDL
from tensorfmt.recordio.fluid import FLUID, OPENING
from tensorfmt.recordio.inflating import compression_of
from tensorfmt.recordio.mxnet import MXNET, SAGEMAKER
from tensorfmt.recordio.paddle import PADDLE
from tensorfmt.recordio.tfrecord import TFRECORD

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect for dialect in (PADDLE, FLUID, ELASTICDL, MXNET, SAGEMAKER, TFRECORD)
}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise UsageError(f"there is no dialect {name!r}", remedy=suggest(name, DIALECTS))
    return DIALECTS[name]


def dialect_of_chunk(head: bytes) -> chunked.Chunked:
    """Word 3 is a size of at least 4 for paddle, and a compressor for the others.

    An ElasticDL record whose length spells ``snap`` is over the size limit, so nothing overlaps.
    """
    word = int.from_bytes(head[12:16], "little")
    if word >= 4:
        return PADDLE
    snappy = word == 1 and head[chunked.HEADER.size :].startswith(OPENING)
    return FLUID if word == 0 or snappy else ELASTICDL


def detect(head: bytes, url: str = "") -> Dialect | None:
    """The dialect of a file that opens with ``head``, its first ``HEAD_BYTES`` bytes.

    SageMaker's files differ from MXNet's only in their name.
    """
    head = head[:HEAD_BYTES]
    if head.startswith(mxnet.MAGIC):
        return SAGEMAKER if url.lower().endswith(".pbr") else MXNET
    # A TFRecord of 0x01020304 bytes opens with the magic too, and zeros follow it.
    if head.startswith(chunked.MAGIC) and (any(head[4:8]) or not TFRECORD.is_header(head)):
        return dialect_of_chunk(head)
    return TFRECORD if TFRECORD.is_header(head) or compression_of(head) != "none" else None


def whole_file_compression(dialect: Dialect, head: bytes) -> str:
    packed = dialect.compresses_whole_file and not dialect.is_header(head)
    return compression_of(head) if packed else "none"
