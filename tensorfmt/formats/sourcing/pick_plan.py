"""Picks that a file's reader cannot make alone, because they need more than its own columns."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from tensorfmt.formats.blocks import Block, Pick
from tensorfmt.formats.picks import Picker, is_scalar

# Makes a column from what the reader gave.
Maker: TypeAlias = Callable[[pa.RecordBatch], pa.Array]


class PickPlan:
    """What a file's reader is ``asked`` for, and how the ``late`` picks are then made from that.

    A pick is late if it needs a folder's key, a struct's member, or a type wider than the file's.
    """

    def __init__(self, url: str) -> None:
        self.asked: list[Pick] = []
        self.late: dict[int, tuple[Pick, Sequence[tuple[str, Maker]]]] = {}
        self._url = url
        self._order: list[int | None] = []  # for each pick, its place among the asked
        self._owners: dict[str, str] = {}  # for each pick that is only a part, the whole's name

    def add(self, pick: Pick) -> None:
        self._order.append(len(self.asked))
        self.asked.append(pick)

    def add_late(self, pick: Pick, parts: Sequence[tuple[str, Maker]]) -> None:
        chosen = (0,) if is_scalar(pick) else (range(len(parts)),)
        self.late[len(self._order)] = pick._replace(columns=chosen), parts
        self._order.append(None)

    def ask(self, pick: Pick, owner: str) -> Maker:
        place = len(self.asked)
        self.asked.append(pick._replace(name=f"{owner} (part {place})"))
        self._owners[self.asked[-1].name] = owner
        return lambda batch: batch.column(place)

    def finish(self, block: Block) -> Block:
        if not self.late:
            return block
        arrays, fields, bad_rows = [], [], list(block.bad_rows)
        filled = [(self._owners.get(name, name), rows) for name, rows in block.filled.items()]
        for number, place in enumerate(self._order):
            batch = block.batch
            if place is None:
                pick, parts = self.late[number]
                made = pa.record_batch([make(batch) for _, make in parts], [n for n, _ in parts])
                picked = Picker(made.schema, [pick], self._url)(Block(made))
                batch, place = picked.batch, 0
                bad_rows += picked.bad_rows
                filled += picked.filled.items()
            arrays.append(batch.column(place))
            fields.append(batch.field(place))
        gaps = {n: np.concatenate([at for m, at in filled if m == n]) for n, _ in filled if n}
        batch = pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))
        return dataclasses.replace(block, batch=batch, bad_rows=bad_rows, filled=gaps)
