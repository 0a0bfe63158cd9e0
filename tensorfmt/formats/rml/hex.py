"""rml's hex dumps: a line for each value, with all its bytes, the most significant first.

They are written in lower case, and every line ends with LF. Reading also takes upper case, and
skips blanks (space, tab, CR, LF) anywhere, even inside a value.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.tensors.preparing import tensor_format
from tensorfmt.formats.tensors.reading import RawOptions, TensorReader
from tensorfmt.formats.tensors.values import Flaws, ValueBlock
from tensorfmt.formats.tensors.writing import flat_chunks
from tensorfmt.formats.text import hexadecimal, scan
from tensorfmt.formats.text.numbers import BLANKS
from tensorfmt.limits import MAX_NUMBER_BYTES
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.settings import Settings


class HexReader(TensorReader):
    def most_values(self) -> int:
        return self.source.size // (2 * self.dtype.itemsize)

    def runs(self, offset: int, size: int) -> Iterator[ValueBlock]:
        url, width = self.source.url, 2 * self.dtype.itemsize
        cut = partial(hexadecimal.whole_values_end, width=width)
        with self.source.open_unpacked(offset) as stream:
            for piece in scan.cut_pieces(stream, cut, "value", MAX_NUMBER_BYTES, url, size):
                count, spare = divmod(hexadecimal.count_digits(piece.text), width)
                if spare:
                    name = columns.dtype_name(self.dtype)
                    raise DataError(
                        f"the last value has {spare} digits, but {name} has {width}",
                        path=url,
                        place=f"byte {piece.offset}",
                        remedy="Check the dtype, or copy the file again",
                    )
                yield ValueBlock(piece.offset, count, partial(_decode, piece))


def _decode(piece: scan.TextBlock, out: Array) -> Flaws | None:
    if hexadecimal.decode(piece.text, out):
        return None
    places = np.flatnonzero(~np.isin(piece.text, list(BLANKS))).reshape(len(out), -1)
    digits = piece.text[places]

    def describe(index: int) -> tuple[str, str, str]:
        text = digits[index].tobytes().decode(errors="replace")
        cause = f"(byte {piece.offset + int(places[index, 0])}): {excerpt(text)} is not hex"
        return text, cause, "Write each value with 0-9 and a-f alone, and without 0x"

    return Flaws(np.flatnonzero(~np.isin(digits, list(hexadecimal.DIGITS)).all(axis=1)), describe)


def write(target: Target, rows: Rows, options: Settings) -> None:
    for text in map_ahead(hexadecimal.encode, flat_chunks(rows), cores()):
        target.sink.write(text.data)


FORMAT = tensor_format(HexReader, RawOptions, write)
