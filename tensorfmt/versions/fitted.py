"""A version's fitted statistics and vocabularies, and the plans of the fields that use them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.transforms.step import FittedStep
from tensorfmt.versions.manifest import Entry, Version, read_entry

WAITING = "waiting:"  # before a vocabulary's name: its tokens that are still too rare for an id


def to_bytes(table: pa.Table) -> memoryview:
    """An Arrow file. It is measured first, since a growing buffer would take twice the memory."""
    table = table if all(c.num_chunks == 1 for c in table.columns) else table.combine_chunks()

    def write(sink: pa.NativeFile) -> int:
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        return int(sink.tell())

    content = np.empty(write(pa.MockOutputStream()), np.uint8)
    write(pa.FixedSizeBufferWriter(pa.py_buffer(content)))
    return content.data


def from_bytes(content: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_file(content).read_all()


def field_plans(version: Version) -> dict[str, FieldPlan]:
    """How the version's build made each field."""
    return {plan["name"]: FieldPlan.parse(plan) for plan in version.manifest.recipe["fields"]}


def load_state(step: FittedStep, folder: str, entry: Entry) -> Any:
    return step.load(from_bytes(read_entry(folder, entry)))


def pack(tables: Iterable[tuple[str, pa.Table]]) -> memoryview:
    """Several tables as one Arrow file: a column for each, whose one cell is that table's file."""
    cells = {}
    for name, table in tables:
        content = pa.py_buffer(to_bytes(table))
        del table
        ends = pa.py_buffer(np.array([0, len(content)], np.int64))
        cells[name] = pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, content])
    return to_bytes(pa.table(cells))


def unpack(content: bytes) -> dict[str, pa.Table]:
    cells = from_bytes(content)
    return {name: from_bytes(cells[name][0].as_buffer()) for name in cells.column_names}
