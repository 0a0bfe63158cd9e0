"""What the formats with a row of tokens on each line share."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import UsageError
from tensorfmt.formats.base import BLOCK_BYTES, START, Block, OptionsT, Reader, SeekPoint, Survey
from tensorfmt.formats.text import numbers, scan
from tensorfmt.formats.text.lines import LineBlocks
from tensorfmt.formats.text.tokens import Tokens, padded_copy, tokenize
from tensorfmt.parallel import cached, map_ahead
from tensorfmt.slots.samples import Level

_MOST_CELLS = 1 << 22  # short lines must not make a block of many wide columns

Explanation = tuple[str, str]  # a cause and a remedy


def token_bad_rows(
    tokens: Tokens,
    spans: Array,
    offsets: Array,
    bad: Array,
    column: str,
    explain: Callable[[bytes], Explanation],
) -> list[BadRow]:
    """The rows that hold one of ``spans[bad]``. ``offsets`` says which spans each row has."""
    if not len(bad):
        return []
    rows, firsts = np.unique(np.searchsorted(offsets, bad, "right") - 1, return_index=True)
    texts = map(tokens.token, spans[bad[firsts]])
    return [
        BadRow(row, column, text.decode(errors="replace"), *explain(text))
        for row, text in zip(rows.tolist(), texts, strict=True)
    ]


def number_dtype(name: str) -> DType:
    dtype = columns.dtype_named(name)
    if dtype.kind == "c":
        raise UsageError(f"a token cannot be a {name}", remedy="Choose a real dtype")
    return dtype


def no_number(dtype: DType) -> Callable[[bytes], Explanation]:
    return lambda text: (
        numbers.explain(text, dtype) if text.strip() else ("a value is empty", "Correct the line")
    )


class TokenReader(Reader[OptionsT]):
    splittable = True
    expansion = 4.0
    comments: ClassVar[bool] = False  # also: blank lines are no rows

    @abstractmethod
    def _parse(self, tokens: Tokens) -> tuple[Sequence[pa.Array], Sequence[BadRow]]:
        """The columns of these rows, and at most one finding a row."""

    def _cells_in_a_row(self) -> int:
        return 1

    @cached
    def _lines(self) -> LineBlocks:
        return LineBlocks(self.source)

    def _texts(self, offset: int = 0, size: int = BLOCK_BYTES) -> Iterator[scan.TextBlock]:
        return self._lines.read(offset, size)

    def _tokens(self, size: int = BLOCK_BYTES) -> Iterator[Tokens]:
        """Of the whole file."""
        return (tokenize(padded_copy(text), self.comments)[0] for text, _ in self._texts(0, size))

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        schema, cells = self.schema, self._cells_in_a_row()

        def parse(tokens: Tokens) -> Block:
            arrays, bad_rows = self._parse(tokens)
            return Block(pa.RecordBatch.from_arrays(arrays, schema=schema), bad_rows, tokens.lines)

        def prepare(text: Array) -> tuple[Iterable[Block], int]:
            tokens, lines = tokenize(text, self.comments)
            blocks = list(in_blocks(tokens, cells))
            return [parse(blocks[0])] if len(blocks) == 1 else map(parse, blocks), lines

        texts = (padded_copy(text) for text, _ in self._texts(start.offset))
        threads = self.threads if self.source.size > BLOCK_BYTES // 4 else 1
        line = start.extra + 1
        for blocks, lines in map_ahead(prepare, texts, threads):
            for block in blocks:
                assert block.lines is not None
                yield Block(block.batch, block.bad_rows, block.lines + line)
            line += lines

    def _count(self, text: Array) -> tuple[int, int]:
        """Its rows and its lines."""
        if self.comments:
            tokens, lines = tokenize(padded_copy(text), True)
            return len(tokens.lines), lines
        return scan.count(text, scan.NEWLINE, scan.NEWLINE)

    def survey(self, step: int) -> Survey:
        seek_points, row, line = [START], 0, 0
        for text, offset in self._texts(0, min(max(step, 1), BLOCK_BYTES)):
            rows, lines = self._count(text)
            is_due = offset - seek_points[-1].offset >= step and row > seek_points[-1].row
            if is_due and rows and not self.source.compressed:
                seek_points.append(SeekPoint(row, offset, line))
            row, line = row + rows, line + lines
        return Survey(row, seek_points)

    def estimate_rows(self) -> int:
        if self.source.compressed or self.source.size <= BLOCK_BYTES:
            return super().estimate_rows()
        sample = next(self._texts(0, BLOCK_BYTES // 8)).text
        return max(self._count(sample)[0] * self.source.size // len(sample), 1)


def in_blocks(tokens: Tokens, cells_in_a_row: int) -> Iterator[Tokens]:
    step = max(_MOST_CELLS // max(cells_in_a_row, 1), 1)
    if 0 < len(tokens.lines) <= step:
        return iter([tokens])
    return (tokens.rows(at, at + step) for at in range(0, len(tokens.lines), step))


def writing_bytes(column_count: int) -> int:
    """How much to write at a time: what stays in the cache, but more if there are many columns."""
    return min(max(column_count << 14, 1 << 20), 8 << 20)


def refuse_unless_flat(field: pa.Field, format_: str) -> None:
    """Tokens can spell a real number, a tensor of them or one list of them."""
    listed = pa.types.is_list(field.type)
    layout = columns.fixed_layout(field.type.value_type if listed else field.type)
    if not layout or layout[0].kind == "c" or 0 in layout[1] or (listed and layout[1]):
        cause = (
            f"{format_} holds real numbers, and tensors or plain lists of them, not {field.type}"
        )
        remedy = "Map text to ids with hash or vocab, flatten the field, or use the slots format"
        raise UsageError(cause, place=field.name, remedy=remedy)


def flat_numbers(column: pa.Array) -> tuple[Level, Array]:
    """How the values of such a column make rows, and the values."""
    nesting = Nesting(column)
    return nesting.levels[0] if nesting.levels else nesting.width, columns.to_numpy(nesting.items)
