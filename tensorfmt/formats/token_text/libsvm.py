"""libsvm text, also known as svmlight, and libffm.

    line    = label [qid] feature* ["#" comment]    blanks between; a line of none is no row
    qid     = "qid:" integer
    feature = index ":" value                       libffm: field ":" index ":" value

Nothing in a file says whether indices start at 0 or at 1. Columns hold ids from 0.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import excerpt
from tensorfmt.formats.base import Format
from tensorfmt.formats.slot_specs import one_a_row
from tensorfmt.formats.text.tokens import Tokens, cut_at_colon, parse_spans, select
from tensorfmt.formats.token_text import libsvm_writing
from tensorfmt.formats.token_text.reading import (
    TokenReader,
    no_number,
    number_dtype,
    token_bad_rows,
)
from tensorfmt.kernels.runs import starts_of
from tensorfmt.parallel import cached
from tensorfmt.settings import Settings

_QID = np.frombuffer(b"qid:", np.uint8)
_INT64 = np.dtype(np.int64)
_HEAD_BYTES = 16 << 10


class ReadOptions(Settings):
    base: int = pydantic.Field(ge=0, le=1)
    dim: int | None = pydantic.Field(None, ge=1, lt=2**63 - 1)
    dtype: str = "float64"
    label_dtype: str = "float64"


class _Variant(NamedTuple):
    """What the first row, and the first feature, have. Every other must have the same."""

    qid: bool
    fields: bool


def _have_qid(tokens: Tokens) -> Array:
    second = tokens.spans[np.minimum(tokens.offsets[:-1] + 1, len(tokens.spans) - 1), 0] + 1
    heads = tokens.text.take(second[:, None] + np.arange(len(_QID)), mode="clip")
    found: Array = (np.diff(tokens.offsets) > 1) & (heads == _QID).all(axis=1)
    return found


def _features(tokens: Tokens, have_qid: Array) -> tuple[Array, Array]:
    """Their spans, and each row's offset among them."""
    firsts, is_feature = tokens.offsets[:-1], np.ones(len(tokens.spans), bool)
    is_feature[firsts] = is_feature[firsts[have_qid] + 1] = False
    return select(tokens.spans, is_feature), tokens.offsets - starts_of(1 + have_qid)


class LibsvmReader(TokenReader[ReadOptions]):
    comments = True

    @cached
    def _variant(self) -> _Variant:
        qid = None
        for tokens in self._tokens(_HEAD_BYTES):
            if len(tokens.lines):
                have_qid = _have_qid(tokens)
                qid = bool(have_qid[0]) if qid is None else qid
                for span in _features(tokens, have_qid)[0][:1]:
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
            pa.field("label", label, False),
            pa.field("qid", pa.int64(), False),
            pa.field("features", columns.sparse_type(pa.int64(), value), False, slot),
            pa.field("fields", pa.list_(pa.int64()), False),
        ]
        return pa.schema(compress(fields, (True, self._variant.qid, True, self._variant.fields)))

    def details(self) -> dict[str, Any]:
        return {"variant": "libffm" if self._variant.fields else "libsvm"}

    def _parse(self, tokens: Tokens) -> tuple[Sequence[pa.Array], Sequence[BadRow]]:
        bad_rows: list[BadRow] = []
        each_row = np.arange(len(tokens.offsets))

        def parse(spans: Array, offsets: Array, dtype: DType, column: str) -> pa.Array:
            values, bad = parse_spans(tokens.text, spans, dtype)
            bad_rows.extend(token_bad_rows(tokens, spans, offsets, bad, column, no_number(dtype)))
            return columns.from_numpy(values)

        firsts, have_qid = tokens.offsets[:-1], _have_qid(tokens)
        bad_rows += self._qid_bad_rows(have_qid)
        label_dtype = number_dtype(self.options.label_dtype)
        arrays = [parse(select(tokens.spans, firsts), each_row, label_dtype, "label")]
        if self._variant.qid:
            _, qids = cut_at_colon(tokens.text, select(tokens.spans, firsts + have_qid))
            arrays.append(parse(qids, each_row, _INT64, "qid"))
        spans, offsets = _features(tokens, have_qid)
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

    def _qid_bad_rows(self, have_qid: Array) -> Iterator[BadRow]:
        cause = f"this row has {'no' if self._variant.qid else 'a'} qid, unlike the first"
        for row in np.flatnonzero(have_qid != self._variant.qid).tolist():
            yield BadRow(row, "qid", "", cause, "Give every row a qid, or none")

    def _no_feature(self, text: bytes) -> tuple[str, str]:
        form = "field:index:value" if self._variant.fields else "index:value"
        return f"{excerpt(text)} is not {form}", "Correct the line"

    def _outside(self, text: bytes) -> tuple[str, str]:
        base, dim = self.options.base, self.options.dim
        reach = f"{base} to {base + dim - 1}" if dim else f"{base} or more"
        return f"the index {excerpt(text)} is not {reach}", "Correct base, dim or the line"


FORMAT = Format(LibsvmReader, ReadOptions, libsvm_writing.write, libsvm_writing.WriteOptions)
