"""libsvm text, also known as svmlight, and libffm.

    line    = label [qid] feature* ["#" comment]    blanks between; a line of none is no row
    label   = number                                with `weights`: number [":" weight]
                                                    with `multilabel`: [number ("," number)*]
    qid     = "qid:" integer
    feature = index ":" value                       libffm: field ":" index ":" value

Nothing in a file says whether indices start at 0 or at 1. Columns hold ids from 0.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import excerpt
from tensorfmt.formats.base import Format
from tensorfmt.formats.text.numbers import parse_cells
from tensorfmt.formats.text.tokens import Tokens, cut_at_colon, parse_spans, select
from tensorfmt.formats.token_text import libsvm_writing
from tensorfmt.formats.token_text.reading import (
    Explanation,
    TokenReader,
    no_number,
    number_dtype,
    token_bad_rows,
)
from tensorfmt.kernels.stretches import gather, starts_of
from tensorfmt.parallel import cached
from tensorfmt.settings import Settings
from tensorfmt.slots.checks import one_a_row

_QID = np.frombuffer(b"qid:", np.uint8)
_INT64 = np.dtype(np.int64)
_FLOAT64 = np.dtype(np.float64)
_COMMA = ord(",")
_HEAD_BYTES = 16 << 10


class ReadOptions(Settings):
    base: libsvm_writing.Base
    dim: int | None = pydantic.Field(None, ge=1, lt=2**63 - 1)
    dtype: str = "float64"
    label_dtype: str = "float64"
    weights: bool = False
    multilabel: bool = False

    @pydantic.model_validator(mode="after")
    def _one_label_form(self) -> Self:
        if self.weights and self.multilabel:
            raise ValueError("rows with several labels have no weights. Remove one of the options")
        return self


class _Variant(NamedTuple):
    """What the first row, and the first feature, have. Every other must have the same."""

    qid: bool
    fields: bool


def _have_qid(tokens: Tokens, labelled: Array) -> Array:
    starts = tokens.spans[np.minimum(tokens.offsets[:-1] + labelled, len(tokens.spans) - 1), 0] + 1
    heads = tokens.text.take(starts[:, None] + np.arange(len(_QID)), mode="clip")
    found: Array = (np.diff(tokens.offsets) > labelled) & (heads == _QID).all(axis=1)
    return found


def _features(tokens: Tokens, labelled: Array, have_qid: Array) -> tuple[Array, Array]:
    """Their spans, and each row's offset among them."""
    firsts, is_feature = tokens.offsets[:-1], np.ones(len(tokens.spans), bool)
    is_feature[firsts[labelled]] = is_feature[(firsts + labelled)[have_qid]] = False
    others = starts_of(labelled.astype(np.int64) + have_qid)
    return select(tokens.spans, is_feature), tokens.offsets - others


def _parse_label_lists(
    text: Array, spans: Array, labelled: Array, dtype: DType
) -> tuple[pa.Array, Array]:
    """Each row's labels, and the rows in which one is bad."""
    # Each token is copied with the blank after it, which then becomes one more comma.
    edges, data = gather(text, spans[:, 0] + 1, (spans[:, 1] - spans[:, 0]) * labelled)
    data[edges[1:][labelled] - 1] = _COMMA
    commas = np.flatnonzero(data == _COMMA)
    values, empty, bad = parse_cells(data, np.append(-1, commas), dtype)
    offsets = np.searchsorted(commas, edges)
    rows = np.unique(np.searchsorted(offsets, np.append(empty, bad), "right") - 1)
    return columns.nest(offsets, columns.from_numpy(values.reshape(-1))), rows


class LibsvmReader(TokenReader[ReadOptions]):
    comments = True

    @cached
    def _variant(self) -> _Variant:
        qid = None
        for tokens in self._tokens(_HEAD_BYTES):
            if len(tokens.lines):
                labelled = self._have_labels(tokens)
                have_qid = _have_qid(tokens, labelled)
                qid = bool(have_qid[0]) if qid is None else qid
                for span in _features(tokens, labelled, have_qid)[0][:1]:
                    return _Variant(qid, tokens.token(span).count(b":") == 2)
        return _Variant(bool(qid), False)

    @cached
    def schema(self) -> pa.Schema:
        options = self.options
        label, value = (
            columns.type_of(number_dtype(n)) for n in (options.label_dtype, options.dtype)
        )
        slot = {"slot": "sparse-value", "dim": str(options.dim)} if options.dim else None
        fields = [
            pa.field("label", pa.list_(label) if options.multilabel else label, False),
            pa.field("weight", pa.float64(), False),
            pa.field("qid", pa.int64(), False),
            pa.field("features", columns.sparse_type(pa.int64(), value), False, slot),
            pa.field("fields", pa.list_(pa.int64()), False),
        ]
        present = (True, options.weights, self._variant.qid, True, self._variant.fields)
        return pa.schema(compress(fields, present))

    def details(self) -> dict[str, Any]:
        return {"variant": "libffm" if self._variant.fields else "libsvm"}

    def _parse(self, tokens: Tokens) -> tuple[Sequence[pa.Array], Sequence[BadRow]]:
        bad_rows: list[BadRow] = []
        each_row = np.arange(len(tokens.offsets))

        def parse(spans: Array, offsets: Array, dtype: DType, column: str) -> pa.Array:
            values, bad = parse_spans(tokens.text, spans, dtype)
            bad_rows.extend(token_bad_rows(tokens, spans, offsets, bad, column, no_number(dtype)))
            return columns.from_numpy(values)

        firsts, labelled = tokens.offsets[:-1], self._have_labels(tokens)
        have_qid = _have_qid(tokens, labelled)
        bad_rows += self._qid_bad_rows(have_qid)
        arrays = self._labels(tokens, labelled, bad_rows)
        if self._variant.qid:
            qid_tokens = firsts + (labelled & have_qid)
            _, qids = cut_at_colon(tokens.text, select(tokens.spans, qid_tokens))
            arrays.append(parse(qids, each_row, _INT64, "qid"))
        spans, offsets = _features(tokens, labelled, have_qid)
        indices, values = cut_at_colon(tokens.text, spans)
        if self._variant.fields:
            fields, (indices, values) = indices, cut_at_colon(tokens.text, values)
        broken = np.flatnonzero(values[:, 1] - values[:, 0] == 1)
        bad_rows += token_bad_rows(tokens, spans, offsets, broken, "features", self._no_feature)
        ids = columns.to_numpy(parse(indices, offsets, _INT64, "features")) - self.options.base
        most = self.options.dim or 2**63 - 1 - self.options.base
        outside = np.flatnonzero(ids.view(np.uint64) >= most)
        bad_rows += token_bad_rows(tokens, indices, offsets, outside, "features", self._outside)
        numbers = parse(values, offsets, number_dtype(self.options.dtype), "features")
        pairs = pa.StructArray.from_arrays([columns.from_numpy(ids), numbers], ["id", "value"])
        arrays.append(columns.nest(offsets, pairs))
        if self._variant.fields:
            arrays.append(columns.nest(offsets, parse(fields, offsets, _INT64, "fields")))
        return arrays, one_a_row(bad_rows)

    def _have_labels(self, tokens: Tokens) -> Array:
        """With several labels, a row may have none: its first token then holds a colon."""
        if not self.options.multilabel:
            return np.ones(len(tokens.lines), bool)
        firsts = select(tokens.spans, tokens.offsets[:-1])
        found: Array = cut_at_colon(tokens.text, firsts)[0][:, 1] == firsts[:, 1]
        return found

    def _labels(self, tokens: Tokens, labelled: Array, bad_rows: list[BadRow]) -> list[pa.Array]:
        """The label column, and any weights."""
        text, dtype = tokens.text, number_dtype(self.options.label_dtype)
        spans, each_row = select(tokens.spans, tokens.offsets[:-1]), np.arange(len(tokens.offsets))
        weights = []
        if self.options.weights:
            whole, (spans, after_colon) = spans, cut_at_colon(text, spans)
            values, bad = parse_spans(text, after_colon, _FLOAT64)
            unstated = spans[:, 1] == whole[:, 1]
            values[unstated], explain = 1, no_number(_FLOAT64)
            bad = bad[~unstated[bad]]
            bad_rows += token_bad_rows(tokens, after_colon, each_row, bad, "weight", explain)
            weights = [columns.from_numpy(values)]
        if self.options.multilabel:
            labels, bad = _parse_label_lists(text, spans, labelled, dtype)
        else:
            values, bad = parse_spans(text, spans, dtype)
            labels = columns.from_numpy(values)
        bad_rows += token_bad_rows(tokens, spans, each_row, bad, "label", self._no_label)
        return [labels, *weights]

    def _no_label(self, text: bytes) -> Explanation:
        shown = excerpt(text)
        if b":" in text:
            cause = f"{shown} is a label with a weight, or a feature in a row with no label"
            return cause, "Set `weights = true`, or `multilabel = true` if rows may have no label"
        if b"," in text and not self.options.multilabel:
            return f"{shown} is several labels", "Set `multilabel = true`"
        if b"," in text:
            cause = f"{shown} is not a list of {self.options.label_dtype} labels"
            return cause, "Correct the labels, or `label_dtype`"
        return no_number(number_dtype(self.options.label_dtype))(text)

    def _qid_bad_rows(self, have_qid: Array) -> Iterator[BadRow]:
        cause = f"this row has {'no' if self._variant.qid else 'a'} qid, unlike the first"
        for row in np.flatnonzero(have_qid != self._variant.qid).tolist():
            yield BadRow(row, "qid", "", cause, "Give every row a qid, or none")

    def _no_feature(self, text: bytes) -> Explanation:
        form = "field:index:value" if self._variant.fields else "index:value"
        return f"{excerpt(text)} is not {form}", "Correct the line"

    def _outside(self, text: bytes) -> Explanation:
        base, dim = self.options.base, self.options.dim
        reach = f"{base} to {base + dim - 1}" if dim else f"{base} or more"
        return f"the index {excerpt(text)} is not {reach}", "Correct base, dim or the line"


FORMAT = Format(
    LibsvmReader,
    ReadOptions,
    libsvm_writing.write,
    libsvm_writing.WriteOptions,
    joins_columns=True,
    floats_are_text=True,
)
