"""Runs of a tensor's values, which end anywhere, decoded and cut into whole rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.formats.base import SeekPoint

_MOST_FLAWS_IN_A_BLOCK = 1000  # a message takes time to make, and often the first is enough


class Flaws(NamedTuple):
    """Values that could not be read."""

    indices: Array  # rising, within their run
    describe: Callable[[int], tuple[str, str, str]]  # text, what follows "value N ", remedy


class ValueBlock(NamedTuple):
    """Consecutive values, counted but not yet decoded."""

    offset: int  # where `runs` could start with them
    length: int
    fill: Callable[[Array], Flaws | None]  # decodes them; may be called late and in any thread


class Flaw(NamedTuple):
    row: int  # in the file
    describe: Callable[[], tuple[str, str, str]]  # text, cause, remedy


Decoded: TypeAlias = tuple[Array, Iterator[Flaw]]


def decode(index: int, run: ValueBlock, out: Array, width: int) -> Decoded:
    """The values from ``index`` on, and the first flaw in each row of ``width`` of them."""
    flaws = run.fill(out)
    if out.dtype == np.bool_ and flaws is None:
        flaws = _non_bools(out.view(np.uint8))
    columns.clear_padding(out)
    return out, iter(()) if flaws is None else _first_flaws(flaws, index, width)


def _first_flaws(flaws: Flaws, index: int, width: int) -> Iterator[Flaw]:
    def describe(position: int) -> tuple[str, str, str]:
        text, cause, remedy = flaws.describe(position)
        return text, f"value {index + position + 1} {cause}", remedy

    rows, firsts = np.unique((index + flaws.indices) // width, return_index=True)
    for row, position in zip(rows.tolist(), flaws.indices[firsts].tolist(), strict=True):
        yield Flaw(row, partial(describe, position))


def _non_bools(stored: Array) -> Flaws | None:
    def describe(index: int) -> tuple[str, str, str]:
        text = str(stored[index])
        return text, f"is the byte {text}, but a bool is 0 or 1", "Read the file as uint8"

    return Flaws(np.flatnonzero(stored > 1), describe) if stored.max(initial=0) > 1 else None


def join(parts: Sequence[Array], dtype: DType) -> Array:
    if len(parts) == 1:
        return parts[0]
    joined = columns.empty(sum(map(len, parts)), dtype)
    if parts:  # as bytes, which keeps the padding of long doubles
        np.concatenate([part.view(np.uint8) for part in parts], out=joined.view(np.uint8))
    return joined


def whole_rows(
    decoded: Iterable[Decoded], start: SeekPoint, width: int
) -> Iterator[tuple[Array, list[BadRow]]]:
    """Rows of ``width`` values, and the bad ones. ``start.extra`` values are skipped first."""
    row, held = start.row, -start.extra
    parts: list[Array] = []
    flaws: dict[int, Flaw] = {}
    for part, found in decoded:
        parts.append(part[max(-held, 0) :])
        held += len(part)
        for flaw in found:
            if flaw.row >= row:
                flaws.setdefault(flaw.row, flaw)
        if held >= width:
            values, (rows, held) = join(parts, part.dtype), divmod(held, width)
            parts = [values[-held:].copy()] if held else []
            due = [flaws.pop(at) for at in list(flaws) if at < row + rows]
            yield from _with_bad_rows(values[: rows * width].reshape(rows, width), row, due)
            row += rows


def _with_bad_rows(
    rows: Array, row: int, flaws: list[Flaw]
) -> Iterator[tuple[Array, list[BadRow]]]:
    first = row
    for at in range(0, max(len(flaws), 1), _MOST_FLAWS_IN_A_BLOCK):
        more = at + _MOST_FLAWS_IN_A_BLOCK
        end = flaws[more].row if more < len(flaws) else row + len(rows)
        bad_rows = [BadRow(flaw.row - first, "", *flaw.describe()) for flaw in flaws[at:more]]
        yield rows[first - row : end - row], bad_rows
        first = end
