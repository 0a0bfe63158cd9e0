"""A schema as plain JSON, and types as text for people. The JSON is a list of fields:

name        text, unique in the list
dtype       a number type's name, "string" or "binary"
shape       of one value: [] for a scalar, -1 for a varying axis, [n] for n text cells
sparse_ids  optional: the value is (id, value) pairs, with ids of this integer type
lists       optional: how many levels of list surround the value
nullable    optional: true if the whole field can be null
slot, dim   optional: the Paddle slot that the field fills

Optional keys are written only where they apply. An unknown key is refused, since it may change
the layout of a record.
"""

import math
from typing import Any, NamedTuple

import pyarrow as pa

from tensorfmt import columns, limits
from tensorfmt.errors import DataError, excerpt

TEXT_TYPES = {"string": pa.string(), "binary": pa.binary()}
_INTEGERS = [name for name in columns.DTYPE_NAMES if "int" in name]
_KEYS = {
    "name": str,
    "dtype": str,
    "shape": list,
    "sparse_ids": str,
    "lists": int,
    "nullable": bool,
    "slot": str,
    "dim": int,
}


class TypeParts(NamedTuple):
    """A type of ``tensorfmt.columns``, taken apart."""

    dtype: str
    shape: columns.Shape = ()
    sparse_ids: str = ""
    lists: int = 0

    def type(self) -> pa.DataType:
        if text := TEXT_TYPES.get(self.dtype):
            type_ = pa.list_(text, *self.shape) if self.shape else text
        else:
            type_ = columns.type_of(columns.dtype_named(self.dtype), self.shape)
        if self.sparse_ids:
            type_ = columns.sparse_type(TypeParts(self.sparse_ids).type(), type_)
        for _ in range(self.lists):
            type_ = pa.list_(type_)
        return type_

    def flaw(self) -> str:
        """Why no record can hold such a value; empty if one can."""
        if self.dtype not in (*columns.DTYPE_NAMES, *TEXT_TYPES):
            return f"there is no dtype {excerpt(self.dtype)}"
        if len(self.shape) > limits.MAX_RANK:
            return f"the shape has more than {limits.MAX_RANK} axes"
        if any(type(size) is not int or size < -1 for size in self.shape):
            return "an axis is neither a size nor -1"
        if not 0 <= self.lists <= limits.MAX_NESTING:
            return f"lists nest from 0 to {limits.MAX_NESTING} deep"
        is_text = self.dtype in TEXT_TYPES
        if is_text and (len(self.shape) > 1 or min(self.shape, default=1) < 1):
            return "text cells have one axis, of a fixed size above 0"
        if self.sparse_ids and (self.sparse_ids not in _INTEGERS or is_text or self.shape):
            return "sparse values are single numbers with integer ids"
        item_bytes = 4 if is_text else columns.dtype_named(self.dtype).itemsize
        if item_bytes * math.prod(max(size, 1) for size in self.shape) > limits.MAX_RECORD_BYTES:
            return f"one value would take more than {limits.MAX_RECORD_BYTES} bytes"
        return ""


def parts_of(type_: pa.DataType) -> TypeParts | None:
    """None for a type that ``tensorfmt.columns`` has no place for."""
    if layout := columns.fixed_layout(type_):
        return TypeParts(columns.dtype_name(layout[0]), layout[1])
    if isinstance(type_, columns.VaryingTensor):
        return TypeParts(columns.dtype_name(type_.dtype), type_.shape)
    if columns.is_text(type_):
        return TypeParts(str(type_))
    if pa.types.is_fixed_size_list(type_) and columns.is_text(type_.value_type):
        return TypeParts(str(type_.value_type), (type_.list_size,))
    if columns.is_sparse(type_):
        ids, values = (columns.fixed_layout(part.type) for part in type_.value_type)
        if not (ids and values) or ids[1] or values[1] or ids[0].kind not in "iu":
            return None
        return TypeParts(columns.dtype_name(values[0]), sparse_ids=ids[0].name)
    if pa.types.is_list(type_) and (item := parts_of(type_.value_type)):
        return item._replace(lists=item.lists + 1)
    return None


def describe(type_: pa.DataType) -> str:
    """Such as ``float32[28, 28]``, ``list<int64>`` or ``sparse<int32, float32>``."""
    form = parts_of(type_)
    if form is None:
        return str(type_)
    text = form.dtype + (str(list(form.shape)) if form.shape else "")
    if form.sparse_ids:
        text = f"sparse<{form.sparse_ids}, {text}>"
    return "list<" * form.lists + text + ">" * form.lists


def dim_of(field: pa.Field) -> int | None:
    """The ``dim`` in a field's metadata, if that is a number. Other programs write there too."""
    dim = (field.metadata or {}).get(b"dim", b"")
    return int(dim) if dim.isdigit() else None


def slot_of(field: pa.Field) -> dict[str, Any]:
    """The keys ``slot`` and ``dim``, where a field's metadata have them."""
    kind = (field.metadata or {}).get(b"slot")
    stated = {"slot": None if kind is None else kind.decode(errors="replace"), "dim": dim_of(field)}
    return {key: value for key, value in stated.items() if value is not None}


def describe_slot(field: pa.Field) -> str:
    """Such as ``index, dim 1,000``."""
    stated = slot_of(field)
    return str(stated.get("slot", "")) + (f", dim {stated['dim']:,}" if "dim" in stated else "")


def storable_forms(schema: pa.Schema) -> list[TypeParts]:
    """Each field's form, or a ``DataError`` if the schema cannot be that of records."""
    if not schema.names or len(set(schema.names)) < len(schema):
        raise DataError(
            "a sample needs at least one column, and no two of one name",
            remedy="Choose the columns to keep",
        )
    forms = []
    for field in schema:
        form = parts_of(field.type)
        if form is None or form.flaw():
            raise DataError(
                form.flaw() if form else f"a sample cannot hold values of type {field.type}",
                place=f"column {field.name!r}",
                remedy="Leave the column out, or write arrow or parquet",
            )
        forms.append(form)
    return forms


def to_json(schema: pa.Schema) -> list[dict[str, Any]]:
    entries = []
    for field, form in zip(schema, storable_forms(schema), strict=True):
        entry = {"name": field.name, "dtype": form.dtype, "shape": list(form.shape)}
        optional = {"sparse_ids": form.sparse_ids, "lists": form.lists, "nullable": field.nullable}
        entry |= {key: value for key, value in optional.items() if value}
        entries.append(entry | slot_of(field))
    return entries


def from_json(entries: object, url: str = "") -> pa.Schema:
    """The inverse of ``to_json``, for parsed JSON from the file ``url``."""
    place = "schema"
    try:
        if not isinstance(entries, list) or not entries:
            raise ValueError("not a list of fields")
        fields: dict[str, pa.Field] = {}
        for number, entry in enumerate(entries, 1):
            place = f"schema field {number}"
            field = _field(entry)
            if fields.setdefault(field.name, field) is not field:
                raise ValueError(f"the name {excerpt(field.name)} is taken")
    except ValueError as flaw:
        remedy = "Restore the file, or upgrade tensorfmt if a later release wrote it"
        raise DataError(str(flaw), path=url, place=place, remedy=remedy) from None
    return pa.schema(fields.values())


def _field(entry: object) -> pa.Field:
    if not isinstance(entry, dict) or not {"name", "dtype", "shape"} <= entry.keys():
        raise ValueError("not an object with a name, a dtype and a shape")
    for key, value in entry.items():
        if key not in _KEYS:
            raise ValueError(f"unknown key {excerpt(key)}")
        if type(value) is not _KEYS[key] or (key == "dim" and entry[key] < 0):
            raise ValueError(f"{key!r} cannot be {excerpt(str(value))}")
    shape = tuple(entry["shape"])
    form = TypeParts(entry["dtype"], shape, entry.get("sparse_ids", ""), entry.get("lists", 0))
    if flaw := form.flaw():
        raise ValueError(flaw)
    metadata = {key: str(entry[key]) for key in ("slot", "dim") if key in entry}
    return pa.field(entry["name"], form.type(), entry.get("nullable", False), metadata or None)
