"""The kernel that checks lines of JSON and notes their tokens. ``tokens`` explains the terms."""

from typing import NamedTuple

import numpy as np

from tensorfmt import limits
from tensorfmt.columns import Array
from tensorfmt.formats.jsonl.scalars import (
    BAD,
    LIST,
    NULL,
    OBJECT,
    QUOTE,
    read_number_or_word,
    read_string,
)
from tensorfmt.formats.text.escapes import unescape
from tensorfmt.formats.text.looking import byte_at
from tensorfmt.kernels.intrinsics import Int, load_word
from tensorfmt.kernels.jit import bare_inline, bare_kernel

MAX_DEPTH = limits.MAX_RANK  # objects and lists within each other
_LF, _CR, _TAB, _SPACE, _COMMA, _COLON, _SQUARE, _CURLY = b"\n\r\t ,:[{"
_BLANKS = 1 << _SPACE | 1 << _TAB | 1 << _CR
_TO_CLOSING = 2  # from either opening bracket to its closing one
# What is noted for each node. Keys mostly come in one order, so a node remembers which key came
# FIRST in it and which came NEXT after it, and that key's bytes are compared before any search.
PARENT, _ITEMS, _FIRST, _NEXT, _SEEN_IN, _KEY_AT, _KEY_SIZE, NAME_AT, NAME_END = range(9)
NODES, NAME_BYTES = range(2)


class Tape(NamedTuple):
    """The tokens in the order of the text. A string's quotes are outside its start and end."""

    nodes: Array
    kinds: Array
    starts: Array
    ends: Array


class Paths(NamedTuple):
    notes: Array  # a row for each node
    table: Array  # the nodes by the hash of their parent and name; 0 where there is none
    names: Array  # the keys without their escapes
    used: Array  # how many nodes there are, and how many bytes of names


@bare_inline
def _skip_blanks(text: Array, at: int) -> int:
    while byte_at(text, at) <= _SPACE and _BLANKS >> byte_at(text, at) & 1:
        at += 1
    return at


@bare_inline
def _same(text: Array, at: int, other: int, size: int) -> bool:
    """Whether ``size`` bytes equal the earlier ones at ``other``. Near the end, it says no."""
    if at + size + 8 > len(text):
        return False
    while size > 8 and load_word(text, at) == load_word(text, other):
        at, other, size = at + 8, other + 8, size - 8
    differing = load_word(text, at) ^ load_word(text, other)
    return bool(size <= 8 and differing << np.uint64(64 - 8 * size) == 0)


@bare_inline
def _new_node(paths: Paths, parent: int) -> int:
    """Gives 0 if there is no room, and then counts one node too many."""
    node: int = min(paths.used[NODES], len(paths.notes) - 1)
    paths.used[NODES] = node + 1
    for note in range(paths.notes.shape[1]):
        paths.notes[node, note] = 0
    paths.notes[node, PARENT] = parent
    paths.notes[node, _SEEN_IN] = paths.notes[node, NAME_AT] = -1
    return node if node < len(paths.notes) - 1 else 0


@bare_inline
def _find_key(text: Array, at: int, parent: int, paths: Paths) -> tuple[int, int]:
    """The node of the key that starts at ``at``, or 0 if the key is bad, and where it ends."""
    notes, table, names = paths.notes, paths.table, paths.names
    end, kind = read_string(text, at)
    if kind == BAD:
        return 0, end
    name = Int(paths.used[NAME_BYTES])
    size, slot = unescape(text, at, end, names, name, False) - name, parent
    for letter in range(name, name + size):
        slot = (slot ^ names[letter]) * 0x1000193 & 0xFFFFFFFF
    slot ^= slot >> 15
    while table[slot & len(table) - 1]:
        node = Int(table[slot & len(table) - 1])
        other, same = notes[node, NAME_AT], 0
        if notes[node, PARENT] == parent and notes[node, NAME_END] - other == size:
            while same < size and names[other + same] == names[name + same]:
                same += 1
            if same == size:
                return node, end + 1
        slot += 1
    node = _new_node(paths, parent)
    if node:
        table[slot & len(table) - 1] = node
        notes[node, _KEY_AT], notes[node, _KEY_SIZE] = at, end + 1 - at
        notes[node, NAME_AT], notes[node, NAME_END] = name, name + size
        paths.used[NAME_BYTES] = name + size
    return node, end + 1


@bare_inline
def _read_line(
    text: Array, at: int, tape: Tape, count: int, paths: Paths, stack: Array
) -> tuple[int, int]:
    """Append an object's tokens. Gives where it stopped, and their new count or else -1."""
    notes = paths.notes
    node = depth = Int(0)
    # The innermost open object or list: its node, its start and its closing bracket.
    parent = opened_at = closing = Int(0)
    hint = Int(_FIRST)  # which note of `node` predicts the next key
    while True:
        if closing == _CURLY + _TO_CLOSING:
            if byte_at(text, at) != QUOTE:
                return at, -1
            guess = Int(notes[np.uint64(node), np.uint64(hint)])
            size = notes[np.uint64(guess), _KEY_SIZE]
            if guess and _same(text, at + 1, notes[np.uint64(guess), _KEY_AT], size):
                at += 1 + size
            else:
                guess, at = _find_key(text, at + 1, parent, paths)
                notes[node, hint] = guess
            node, at = guess, _skip_blanks(text, at)
            if (
                not node
                or byte_at(text, at) != _COLON
                or notes[np.uint64(node), _SEEN_IN] == opened_at
            ):
                return at, -1
            notes[np.uint64(node), _SEEN_IN] = opened_at
            at = _skip_blanks(text, at + 1)
        token, byte = np.uint64(count), byte_at(text, at)
        tape.nodes[token], count = node, count + 1
        if (byte == _CURLY) | (byte == _SQUARE):
            if depth == len(stack):
                return at, -1
            tape.kinds[token], tape.starts[token] = OBJECT if byte == _CURLY else LIST, at
            stack[depth], depth = token, depth + 1
            parent, opened_at, closing, hint = node, at, byte + _TO_CLOSING, _FIRST
            at = _skip_blanks(text, at + 1)
            if byte_at(text, at) != closing:
                if byte == _SQUARE:
                    if not notes[parent, _ITEMS]:
                        notes[parent, _ITEMS] = _new_node(paths, parent)
                    node = Int(notes[parent, _ITEMS])
                    if not node:
                        return at, -1
                continue
        else:
            quoted = byte == QUOTE
            end, kind = read_string(text, at + 1) if quoted else read_number_or_word(text, at)
            if kind == BAD:
                return at, -1
            tape.kinds[token], tape.ends[token] = kind, end
            tape.starts[token] = end if kind == NULL else at + quoted
            at = _skip_blanks(text, end + quoted)
        while byte_at(text, at) == closing:
            depth, node = depth - 1, parent
            tape.ends[stack[depth]] = at + 1
            at = _skip_blanks(text, at + 1)
            if depth == 0:
                return at, count if byte_at(text, at) == _LF else -1
            parent, opened_at = tape.nodes[stack[depth - 1]], tape.starts[stack[depth - 1]]
            closing = byte_at(text, opened_at) + _TO_CLOSING
        if byte_at(text, at) != _COMMA:
            return at, -1
        at, hint = _skip_blanks(text, at + 1), _NEXT


@bare_kernel
def tokenize(
    text: Array, tape: Tape, paths: Paths, stack: Array, lines: Array
) -> tuple[int, int, int]:
    """Gives the numbers of tokens, rows and lines."""
    at = count = rows = line = Int(0)
    _new_node(paths, at)  # the root
    while at < len(text):
        start = at = _skip_blanks(text, at)
        if text[at] != _LF:
            new_count = -1
            if text[at] == _CURLY:
                at, new_count = _read_line(text, at, tape, count, paths, stack)
            if new_count < 0:
                while text[at] != _LF:
                    at += 1
                tape.nodes[count], tape.kinds[count] = 0, BAD
                tape.starts[count], tape.ends[count] = start, at
                new_count = count + 1
            lines[rows] = line
            count, rows = new_count, rows + 1
        at, line = at + 1, line + 1
    return count, rows, line
