"""A file's text in blocks of whole lines, whether those end in LF, CRLF or a lone CR."""

import re
from collections.abc import Iterator

import numpy as np

from tensorfmt import limits, storage
from tensorfmt.columns import Array
from tensorfmt.formats.text import scan
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.parallel import cached

_CR = ord("\r")
_SAMPLE_BYTES = 64 << 10


def end_in_cr(sample: bytes, quote: bytes = b"") -> bool:
    """Whether CRs end these lines, and no LF does except at the very end."""
    if b"\r" not in sample.removesuffix(b"\r\n"):
        return False
    if quote:
        sample = re.sub(b"%b[^%b]*%b" % ((re.escape(quote),) * 3), b"", sample)
    content = sample.rstrip(b"\r\n")
    return b"\n" not in content and b"\r" in (content if b"\n" in sample else sample)


def after_last_cr_or_lf(text: Array) -> int:
    """A CR at the very end does not count, as it may be half of a CRLF."""
    return scan.after_last(b"\r\n", text[:-1] if len(text) and text[-1] == _CR else text)


class LineBlocks:
    """Where a file's lines end in lone CRs, those become LFs. Among LFs, a CR stays as it is."""

    def __init__(self, source: storage.Input) -> None:
        self._source = source

    @cached
    def _cr_ends_lines(self) -> bool:
        if not self._source.compressed:
            return end_in_cr(self._source.read(0, _SAMPLE_BYTES))
        with self._source.open_unpacked() as stream:
            return end_in_cr(stream.read(_SAMPLE_BYTES))

    def read(self, offset: int, size: int) -> Iterator[scan.TextBlock]:
        source, longest, has_crs = self._source, limits.MAX_LINE_BYTES, self._cr_ends_lines
        size = size if source.compressed else min(size, source.size + 1)
        with source.open_unpacked(offset) as stream:
            if not has_crs:
                yield from scan.read_pieces(stream, b"\n", longest, source.url, size)
                return
            pieces = scan.cut_pieces(stream, after_last_cr_or_lf, "line", longest, source.url, size)
            for text, at in pieces:
                lone = (text == _CR) & np.append(text[1:] != scan.NEWLINE, True)
                yield scan.TextBlock(read_only(np.where(lone, np.uint8(scan.NEWLINE), text)), at)
