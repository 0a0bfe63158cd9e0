"""Whole lines of JSON to tokens: one for each value, with its kind, its place and its node.

A node is a path of keys, such as ``user.tags`` or the items of that list. Node 0 is the line's own
object. A line that is not one valid object leaves a single token of the kind ``BAD``.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns, limits
from tensorfmt.columns import Array
from tensorfmt.errors import DataError
from tensorfmt.formats.jsonl.scalars import KINDS
from tensorfmt.formats.jsonl.tokenizer import (
    MAX_DEPTH,
    NAME_AT,
    NAME_BYTES,
    NAME_END,
    NODES,
    PARENT,
    Paths,
    Tape,
    tokenize,
)
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.kernels.stretches import SLACK, starts_of


class Values(NamedTuple):
    """One node's tokens. Value ``k`` is ``text[befores[k] + 1 : bounds[k + 1]]``."""

    kinds: Array
    befores: Array
    bounds: Array
    owners: Array  # for each value, the number of the parent node's value that holds it


class Tokens:
    def __init__(self, text: Array, url: str, is_utf8: bool = False) -> None:
        self.text, text = text, text if is_utf8 else _valid_lines(text)
        most = len(text) // 2 + 2 * MAX_DEPTH
        nodes, starts, ends, lines = columns.empty((4, most), np.int32)
        tape = Tape(nodes, columns.empty(most), starts, ends)
        room = min(len(text), limits.MAX_FEATURES) + 1
        paths = Paths(
            columns.empty((room + 1, NAME_END + 1), np.int32),
            np.zeros(2 << room.bit_length(), np.int32),
            columns.empty(len(text) + SLACK),
            np.zeros(2, np.int64),
        )
        stack = np.empty(MAX_DEPTH, np.int64)
        count, rows, self.line_count = tokenize(text, tape, paths, stack, lines)
        if paths.used[NODES] > room:
            raise too_many_keys(url)
        self.lines = lines[:rows].astype(np.int64)  # how many lie before each row
        self._tape, self._paths = Tape(*(part[:count] for part in tape)), paths
        self._notes = paths.notes[: paths.used[NODES]]
        self.counts = np.zeros((len(self._notes), len(KINDS)), np.int64)  # by node and kind
        _count(self._tape, self.counts)

    def paths(self) -> list[tuple[int, int, str | None]]:
        """Each node that has values, after its parent: its number, its parent and its key.

        The items of a list have no key.
        """
        nodes = np.flatnonzero(self.counts[1:].any(axis=1)) + 1
        notes = self._notes[nodes][:, [PARENT, NAME_AT, NAME_END]].tolist()
        names = self._paths.names[: self._paths.used[NAME_BYTES]].tobytes()
        return [
            (node, parent, None if start < 0 else names[start:end].decode())
            for node, (parent, start, end) in zip(nodes.tolist(), notes, strict=True)
        ]

    def by_node(self) -> list[Values]:
        edges, count = starts_of(self.counts.sum(axis=1)), len(self._tape.kinds)
        kinds = columns.empty(count)
        befores, bounds, owners = columns.empty((3, count + 1), np.int32)
        parents = np.ascontiguousarray(self._notes[:, PARENT])
        _sort(self._tape, parents, edges, edges.copy(), Values(kinds, befores, bounds, owners))
        kinds, befores, bounds = map(read_only, (kinds, befores, bounds))
        spans = zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
        return [Values(kinds[a:b], befores[a:b], bounds[a : b + 1], owners[a:b]) for a, b in spans]


def too_many_keys(url: str) -> DataError:
    cause = f"there are more than {limits.MAX_FEATURES:,} different keys"
    return DataError(cause, path=url, remedy="Write keys that are data as a list of pairs instead")


def _valid_lines(text: Array) -> Array:
    """The text, in which each line that is not UTF-8 has been made invalid JSON as well."""
    if not len(text) or text.max() < 128:
        return text
    try:
        columns.from_text_buffers(np.array([0, len(text)]), text, pa.string()).validate(full=True)
    except pa.ArrowInvalid:
        copy, start = text.copy(), 0
        for line in text.tobytes().split(b"\n"):
            try:
                line.decode()
            except UnicodeDecodeError:
                copy[start] = 0xFF
            start += len(line) + 1
        return read_only(copy)
    return text


@bare_kernel
def _count(tape: Tape, counts: Array) -> None:
    for token in range(len(tape.nodes)):
        counts[np.uint64(tape.nodes[token]), tape.kinds[token]] += 1


@bare_kernel
def _sort(tape: Tape, parents: Array, edges: Array, places: Array, out: Values) -> None:
    """A value's owner is the latest value of its node's parent."""
    for token in range(len(tape.nodes)):
        node = np.uint64(tape.nodes[token])
        place, parent = np.uint64(places[node]), np.uint64(parents[node])
        out.kinds[place], out.befores[place] = tape.kinds[token], tape.starts[token] - 1
        out.bounds[place + np.uint64(1)] = tape.ends[token]
        out.owners[place] = places[parent] - edges[parent] - 1
        places[node] += 1
