"""How a file that was just written is read back, and how its columns line up with the source's.

Many formats store no names or types, or arrange columns in a way of their own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting, keep_nulls
from tensorfmt.formats.schema import TypeParts, parts_of

Columns = Callable[[pa.RecordBatch], dict[str, pa.Array]]


class ReadBack(NamedTuple):
    read: Mapping[str, Any]
    expected: Columns | None = None  # from the source's rows
    found: Columns | None = None  # from the file's, under the same names


def _named(names: Sequence[str], stored: Sequence[str] | None = None) -> Columns:
    """A column that is null in every row may have left no trace in the file."""

    def chosen(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        present = dict(zip(batch.schema.names, batch.columns, strict=True))
        pairs = zip(names, stored or names, strict=True)
        return {name: present.get(key, pa.nulls(len(batch))) for name, key in pairs}

    return chosen


def _parts(schema: pa.Schema, name: str | int) -> TypeParts:
    parts = parts_of(schema.field(name).type)
    assert parts, "the writer would have refused it"
    return parts


def _is_raw(schema: pa.Schema) -> bool:
    return bool(schema.names == ["record"] and schema.types == [pa.binary()])


def _rml(schema: pa.Schema, options: Any) -> ReadBack:
    parts = _parts(schema, 0)
    return ReadBack({"dtype": parts.dtype, "shape": (-1, *parts.shape)})


def _arrow(schema: pa.Schema, options: Any) -> ReadBack:
    """Unions, runs and views are compared in a plain form."""
    from tensorfmt.formats.arrow.retyping import retyped
    from tensorfmt.formats.arrow.stand_ins import for_parquet_keeping_invalid

    if all(map(parts_of, schema.types)):
        return ReadBack({})

    def plain(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        return {
            f"{name} ({number + 1})": retyped(column, for_parquet_keeping_invalid(column.type))
            for number, (name, column) in enumerate(zip(batch.schema.names, batch, strict=True))
        }

    return ReadBack({}, plain, plain)


def _csv(schema: pa.Schema, options: Any) -> ReadBack:
    read = {"header": options.header, "delimiter": options.delimiter or ",", "multiline": True}
    if options.formulas != "escape":
        return ReadBack(read)

    def unescaped(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        import pyarrow.compute as pc

        def plain(column: pa.Array) -> pa.Array:
            is_text = column.type == pa.string()
            return (
                pc.replace_substring_regex(column, r"^'([-=+@\t\r])", r"\1") if is_text else column
            )

        pairs = zip(batch.schema.names, batch.columns, strict=True)
        return {name.removeprefix("'"): plain(column) for name, column in pairs}

    return ReadBack(read, unescaped, unescaped)


def _jsonl(schema: pa.Schema, options: Any) -> ReadBack:
    named = _named(schema.names)
    return ReadBack({}, named, named)


def _slots(schema: pa.Schema, options: Any) -> ReadBack:
    from tensorfmt.formats.slot_specs import specs_for

    names = [spec.name for spec in specs_for(schema, options.slots, tensors_are_dense=True)]

    def unwrapped(name: str, column: pa.Array) -> pa.Array:
        """Beside a sequence, every other slot is stored as a sequence of one."""
        found, given = parts_of(column.type), _parts(schema, name)
        for _ in range(found.lists - given.lists if found else 0):
            offsets, items = columns.unnest(column)
            column = items if (np.diff(offsets) == 1).all() else column
        return column

    def found(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        return {name: unwrapped(name, column) for name, column in zip(names, batch, strict=False)}

    return ReadBack({}, _named(names), found)


def _multislot(schema: pa.Schema, options: Any) -> ReadBack:
    from tensorfmt.formats.framed import value_offsets
    from tensorfmt.formats.slot_specs import specs_for
    from tensorfmt.formats.token_text.slot_text import padded

    dtypes = {}
    for spec in specs_for(schema, options.slots, tensors_are_dense=False):
        ids = "uint64" if _parts(schema, spec.name).dtype == "uint64" else "int64"
        dtypes[spec.name] = "float32" if spec.kind == "dense" else ids

    def filled(name: str, column: pa.Array) -> pa.Array:
        padding = options.padding
        if (padding := padding.get(name) if isinstance(padding, dict) else padding) is None:
            return column
        nesting = Nesting(column)
        values = columns.to_numpy(nesting.items).astype(dtypes[name])
        offsets, values = padded(value_offsets(nesting), values, padding)
        return columns.nest(offsets, columns.from_numpy(values))

    stored = [f"slot{number}" for number in range(len(dtypes))]
    return ReadBack(
        {"slots": ",".join(map(":".join, zip(stored, dtypes.values(), strict=True)))},
        lambda batch: {name: filled(name, batch[name]) for name in dtypes},
        _named(list(dtypes), stored),
    )


def _paddlerec(schema: pa.Schema, options: Any) -> ReadBack:
    slots = ",".join(f"{name}:{_parts(schema, name).dtype}" for name in schema.names)
    return ReadBack({"slots": slots, "order": options.order})


def _libsvm(schema: pa.Schema, options: Any) -> ReadBack:
    from tensorfmt.formats.token_text.libsvm_writing import roles_of

    names = roles_of(schema)
    label, features = (_parts(schema, name).dtype for name in names[:2])
    read = {"base": options.base, "label_dtype": label, "dtype": features}
    return ReadBack(read, _named(names), _named(names, ["label", "features", "qid"][: len(names)]))


def _mxnet(schema: pa.Schema, options: Any) -> ReadBack:
    from tensorfmt.formats.mxnet.writing import roles_of

    if _is_raw(schema):
        return ReadBack({"raw": True})
    label, ids, payload = roles_of(schema, options.label)
    places = {label: "label", payload: "payload"} | {name: name for name in ids}
    stored = {name: place for name, place in places.items() if name is not None}
    read: dict[str, Any] = {"layout": "plain", "labels": -1}
    if payload is not None and (dtype := _parts(schema, payload).dtype) in columns.DTYPE_NAMES:
        read["dtype"] = dtype
    return ReadBack(read, _named(list(stored)), _named(list(stored), list(stored.values())))


def _tfrecord(schema: pa.Schema, options: Any) -> ReadBack:
    from tensorfmt.formats.features.tfrecord import flattened

    if _is_raw(schema):
        return ReadBack({"raw": True})
    named = _named(flattened(columns.no_rows(schema)).schema.names)
    return ReadBack({"kindless": "empty"}, lambda batch: named(flattened(batch)), named)


def _sagemaker(schema: pa.Schema, options: Any) -> ReadBack:
    from tensorfmt.formats.features.sagemaker_writing import STRINGS, USUAL_KEY, places_of

    if _is_raw(schema):
        return ReadBack({"raw": True})
    strings = [f for f in schema if f.name in STRINGS and f.type == pa.string()]
    entries = places_of([field for field in schema if field not in strings], options.label)
    places = {place.removesuffix(f".{USUAL_KEY}"): fields for place, fields in entries}
    places |= {field.name: [field] for field in strings}

    def joined(batch: pa.RecordBatch, fields: Sequence[pa.Field]) -> pa.Array:
        if len(fields) == 1:
            return batch[fields[0].name]
        arrays = [columns.to_numpy(batch[field.name]).astype("float64") for field in fields]
        tables = [each.reshape(len(each), np.prod(each.shape[1:], dtype=int)) for each in arrays]
        return columns.from_numpy(np.hstack(tables))

    def as_given(column: pa.Array, field: pa.Field) -> pa.Array:
        if not columns.is_sparse(column.type) or columns.is_sparse(field.type):
            return column
        offsets, pairs = columns.unnest(column)  # the ids of a sparse slot, each with a value of 1
        return keep_nulls(columns.nest(offsets, pairs.field("id")), column)

    named = _named(list(places))
    return ReadBack(
        {},
        lambda batch: {place: joined(batch, fields) for place, fields in places.items()},
        lambda batch: {n: as_given(column, places[n][0]) for n, column in named(batch).items()},
    )


# Any other format stores all that its reader needs, or takes the same options in both directions.
READ_BACKS: dict[str, Callable[[pa.Schema, Any], ReadBack]] = {
    **dict.fromkeys(("rml-csv", "rml-csv-raw", "rml-bin", "rml-hex"), _rml),
    **dict.fromkeys(("arrow", "parquet"), _arrow),
    "csv": _csv,
    "jsonl": _jsonl,
    "slots": _slots,
    "multislot": _multislot,
    "paddlerec": _paddlerec,
    "libsvm": _libsvm,
    "mxnet": _mxnet,
    "tfrecord": _tfrecord,
    "sagemaker": _sagemaker,
}
