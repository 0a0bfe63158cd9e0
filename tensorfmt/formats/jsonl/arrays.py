"""A block's tokens as Arrow arrays of given types, and the rows that do not fit them."""

import json
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import take_or_null
from tensorfmt.errors import excerpt
from tensorfmt.formats.jsonl.scalars import BAD, BOOL, ESCAPED_TEXT, LIST, NULL, OBJECT
from tensorfmt.formats.jsonl.shapes import member_name
from tensorfmt.formats.jsonl.tokenizer import MAX_DEPTH
from tensorfmt.formats.jsonl.tokens import Tokens
from tensorfmt.formats.text import numbers
from tensorfmt.formats.text.escapes import unescape
from tensorfmt.kernels.intrinsics import Int
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.kernels.stretches import SLACK, copy_bytes

_FORMS = {LIST: "a list", OBJECT: "an object"}
_ONE_OBJECT = "Write one JSON object on each line"


def _validity(valid: Array | None) -> pa.Buffer | None:
    return None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))


def _masked(values: pa.Array, valid: Array | None) -> pa.Array:
    """A flat array that has no nulls yet, with nulls."""
    if valid is None:
        return values
    return pa.Array.from_buffers(
        values.type, len(values), [_validity(valid), *values.buffers()[1:]]
    )


class Arrays:
    def __init__(self, tokens: Tokens, as_text: Collection[str]) -> None:
        self._text, self._counts, self._values = tokens.text, tokens.counts, tokens.by_node()
        self._as_text = as_text
        paths = tokens.paths()
        self._nodes = {(parent, key): node for node, parent, key in paths}
        self._parents = {node: parent for node, parent, _ in paths}
        self.bad_rows = [
            BadRow(row, "", line.decode(errors="replace"), *explain_line(line))
            for row in np.flatnonzero(self._values[0].kinds == BAD).tolist()
            for line in [self._token(0, row).strip()]
        ]

    def member(self, parent: int, key: str, type_: pa.DataType, name: str) -> pa.Array:
        """The value under ``key`` in each of the parent node's values; null where it has none."""
        size, node = len(self._values[parent].kinds), self._nodes.get((parent, key))
        if node is None:
            return pa.nulls(size, type_)
        values, owners = self._array(node, type_, name), self._values[node].owners
        if len(values) == size:
            return values
        order = np.full(size, -1, np.int32)
        order[owners] = np.arange(len(owners))
        return take_or_null(values, order, order >= 0)

    def _array(self, node: int, type_: pa.DataType, name: str) -> pa.Array:
        """One entry for each of the node's values."""
        values, size = self._values[node], len(self._values[node].kinds)
        valid = self._fitting(node, type_, name)
        if pa.types.is_struct(type_):
            members = [self.member(node, f.name, f.type, member_name(name, f.name)) for f in type_]
            return pa.Array.from_buffers(type_, size, [_validity(valid)], children=members)
        if pa.types.is_list(type_):
            items, offsets = pa.nulls(0, type_.value_type), np.zeros(size + 1, np.int32)
            if inner := self._nodes.get((node, None)):
                items = self._array(inner, type_.value_type, name)
                offsets[:] = self._values[inner].owners.searchsorted(
                    np.arange(size + 1, dtype="i4")
                )
            buffers = [_validity(valid), pa.py_buffer(offsets)]
            return pa.Array.from_buffers(type_, size, buffers, children=[items])
        if pa.types.is_null(type_):
            return pa.nulls(size)
        if pa.types.is_string(type_):
            offsets = columns.empty(size + 1, np.int32)
            data = columns.empty(int((values.bounds[1:] - values.befores).sum()) + SLACK)
            _copy_texts(self._text, values.kinds, values.befores, values.bounds, offsets, data)
            return _masked(columns.from_text_buffers(offsets, data[: offsets[-1]], type_), valid)
        return _masked(self._numbers(node, type_, name), valid)

    def _fitting(self, node: int, type_: pa.DataType, name: str) -> Array | None:
        """Which values are not null, unless all. Those of another form than the type are bad."""
        kinds, counts = self._values[node].kinds, self._counts[node]
        form = OBJECT if pa.types.is_struct(type_) else LIST if pa.types.is_list(type_) else None
        scalars_end = NULL if name in self._as_text else LIST
        if (counts[form] if form else counts[:scalars_end].sum()) == len(kinds):
            return None
        valid: Array = kinds == form if form else kinds < scalars_end
        for index in np.flatnonzero(~valid & (kinds != NULL)).tolist():
            text, usual = self._token(node, index), _FORMS.get(form or 0, "a single value")
            cause = f"{excerpt(text)} is not {usual}, as most values of this key are"
            remedy = f"Correct the value, or set `as_text = {json.dumps([name])}` to keep its JSON"
            self._reject(node, index, name, cause, remedy)
        return valid

    def _numbers(self, node: int, type_: pa.DataType, name: str) -> pa.Array:
        kinds, befores, bounds, _ = self._values[node]
        dtype, _ = columns.fixed_layout(type_) or (np.dtype(float), ())
        if self._counts[node, BOOL]:
            return columns.from_numpy(self._text.take(befores + 1) == ord("t"))
        parsed = numbers.parse_cells(self._text, bounds, dtype, befores=befores)
        for index in parsed.bad[kinds[parsed.bad] < LIST].tolist():
            self._reject(node, index, name, *numbers.explain(self._token(node, index), dtype))
        return columns.from_numpy(parsed.values.reshape(-1))

    def _token(self, node: int, index: int) -> bytes:
        values = self._values[node]
        return self._text[values.befores[index] + 1 : values.bounds[index + 1]].tobytes()

    def _reject(self, node: int, index: int, name: str, cause: str, remedy: str) -> None:
        text = self._token(node, index).decode(errors="replace")
        while node:
            node, index = self._parents[node], int(self._values[node].owners[index])
        self.bad_rows.append(BadRow(index, name, text, cause, remedy))


@bare_kernel
def _copy_texts(
    text: Array, kinds: Array, befores: Array, bounds: Array, offsets: Array, data: Array
) -> None:
    size = offsets[0] = Int(0)
    for index in range(len(kinds)):
        start, end = Int(befores[index]) + 1, Int(bounds[index + 1])
        if kinds[index] == ESCAPED_TEXT:
            size = unescape(text, start, end, data, size, False)
        else:
            size = copy_bytes(text, start, end, data, size)
        offsets[index + 1] = size


def explain_line(line: bytes) -> tuple[str, str]:
    """The cause and the remedy for a line that is not a row."""
    shown, repeated = excerpt(line), list[str]()

    def note_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        repeated.extend(key for key, n in Counter(key for key, _ in pairs).items() if n > 1)
        return dict(pairs)

    try:
        value = json.loads(line.decode(), object_pairs_hook=note_repeats, parse_int=len)
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeDecodeError:
        return f"{shown} is not UTF-8", "Save the file as UTF-8"
    except UnicodeEncodeError:
        return f"{shown} holds half of a surrogate pair", r"Correct or remove that \u escape"
    except json.JSONDecodeError as failure:
        where = f"{failure.msg.removesuffix(' at')} at character {failure.pos + 1}"
        spread = line.startswith(b"[") or line == b"{"
        remedy = _ONE_OBJECT if spread or failure.msg == "Extra data" else "Correct the line"
        return f"{shown} is not valid JSON ({where})", remedy
    except RecursionError:
        value = {}
    if not isinstance(value, dict):
        return f"{shown} is not a JSON object", _ONE_OBJECT
    if repeated:
        return f"{shown} has the key {excerpt(repeated[0])} twice", "Remove or rename one"
    return f"{shown} is nested more than {MAX_DEPTH} deep", "Store it in a simpler shape"
