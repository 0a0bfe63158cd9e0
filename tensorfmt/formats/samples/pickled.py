"""Paddle v2's samples, one pickle a record, as columns.

A pickle states its own types, so the schema is the one that holds every sample of the file.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns, limits
from tensorfmt.columns.casts import cast
from tensorfmt.errors import DataError
from tensorfmt.formats.schema import TEXT_TYPES, TypeParts, describe

_UNKNOWN = ""  # the dtype of an empty list's items
_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_PYTHON_TYPES |= {str: "string", bytes: "binary"}


def _fields(sample: Any) -> dict[str, Any]:
    if isinstance(sample, dict):
        return {k.decode() if isinstance(k, bytes) else str(k): v for k, v in sample.items()}
    values = sample if isinstance(sample, tuple | list) else [sample]
    return {f"field_{position}": value for position, value in enumerate(values)}


def _is_pair(item: Any) -> bool:
    return (
        isinstance(item, tuple)
        and len(item) == 2
        and isinstance(item[0], int | np.integer)
        and isinstance(item[1], float | np.floating)
    )


def _type_of(value: Any, depth: int = 0) -> TypeParts:
    if type(value) is int and value >= 1 << 63:
        return TypeParts("uint64")
    if dtype := _PYTHON_TYPES.get(type(value)):
        return TypeParts(dtype)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        return TypeParts(columns.dtype_name(value.dtype), value.shape)
    if not isinstance(value, list | tuple):
        raise ValueError(f"no column holds a {getattr(value, 'dtype', type(value).__name__)} here")
    if depth >= limits.MAX_NESTING:
        raise ValueError(f"lists nest more than {limits.MAX_NESTING} deep")
    if value and all(map(_is_pair, value)):
        return TypeParts(_common_type([pair[1] for pair in value], depth).dtype, sparse_ids="int64")
    item = _common_type(value, depth)
    return item._replace(lists=item.lists + 1)


def _common_type(items: Any, depth: int) -> TypeParts:
    if set(map(type, items)) == {float}:
        return TypeParts("float64")
    return reduce(
        _merge, dict.fromkeys(_type_of(item, depth + 1) for item in items), TypeParts(_UNKNOWN)
    )


def _merge(one: TypeParts, other: TypeParts) -> TypeParts:
    for vague, known in ((one, other), (other, one)):
        if vague.dtype == _UNKNOWN and vague.lists <= known.lists + bool(known.sparse_ids):
            return known
    alike = one._replace(dtype=other.dtype, shape=other.shape) == other
    texts = {one.dtype, other.dtype} & {*TEXT_TYPES, _UNKNOWN}
    if not alike or len(one.shape) != len(other.shape) or (texts and one.dtype != other.dtype):
        names = (describe(_settled(parts).type()) for parts in (one, other))
        raise ValueError("one column cannot hold both {} and {}".format(*names))
    if {one.dtype, other.dtype} == {"int64", "uint64"}:
        one = one._replace(dtype="uint64")
    elif one.dtype != other.dtype:
        one = one._replace(dtype=columns.dtype_name(np.promote_types(one.dtype, other.dtype)))
    sizes = zip(one.shape, other.shape, strict=True)
    return one._replace(shape=tuple(size if size == same else -1 for size, same in sizes))


def _settled(parts: TypeParts) -> TypeParts:
    return parts._replace(dtype=parts.dtype or "int64")


def _numbers(values: Any, dtype: str) -> bytes:
    given = np.asarray(values)
    if isinstance(values, list | tuple) and given.tolist() != list(values):
        # NumPy rounded an integer among floats, or there is a NaN: look at each alone.
        return b"".join(_numbers(value, dtype) for value in values)
    if given.dtype.kind == "O":
        raise ValueError("an integer has more than 64 bits")
    stored, changed = cast(given.reshape(-1), np.dtype(dtype))
    if changed is not None:
        raise ValueError(f"{dtype} cannot hold {given.reshape(-1)[changed][0]}")
    return stored.tobytes()


def _words(*counts: int) -> bytes:
    return np.array(counts, "<u4").tobytes()


def _pack(value: Any, parts: TypeParts) -> bytes:
    if parts.lists:
        item = parts._replace(lists=parts.lists - 1)
        if item == TypeParts(parts.dtype) and parts.dtype not in TEXT_TYPES:
            return _words(len(value)) + _numbers(value, parts.dtype)
        return _words(len(value)) + b"".join(_pack(part, item) for part in value)
    if parts.sparse_ids:
        ids, values = [pair[0] for pair in value], [pair[1] for pair in value]
        return _words(len(value)) + _numbers(ids, parts.sparse_ids) + _numbers(values, parts.dtype)
    if parts.dtype in TEXT_TYPES:
        text: bytes = value.encode() if isinstance(value, str) else value
        return _words(len(text)) + text
    varying = [value.shape[axis] for axis, size in enumerate(parts.shape) if size == -1]
    return _words(*varying) + _numbers(value, parts.dtype)


class PickledLayout:
    """The columns that hold all of ``samples``."""

    def __init__(self, samples: Iterable[Any], url: str) -> None:
        self._url, self._nullable = url, set[str]()
        types: dict[str, TypeParts] = {}
        for number, sample in enumerate(samples):
            with self._explained(number):
                fields = _fields(sample)
                types = types if number else dict.fromkeys(fields, TypeParts(_UNKNOWN))
                if fields.keys() != types.keys():
                    raise ValueError("its fields are not those of the first sample")
                for name, value in fields.items():
                    if value is None:
                        self._nullable.add(name)
                    else:
                        types[name] = _merge(types[name], _type_of(value))
        if not types:
            cause = "the file has no sample to take the columns from"
            raise DataError(cause, path=url, remedy="Leave the file out")
        self._types = {name: _settled(parts) for name, parts in types.items()}
        self.schema = pa.schema(
            pa.field(name, parts.type(), name in self._nullable)
            for name, parts in self._types.items()
        )

    def record(self, sample: Any, number: int) -> bytes:
        """The sample in the layout of ``tensorfmt.formats.samples``."""
        fields, stored = _fields(sample), []
        with self._explained(number):
            for name, parts in self._types.items():
                present = fields[name] is not None
                stored.append(bytes([present]) if name in self._nullable else b"")
                stored.append(_pack(fields[name], parts) if present else b"")
        return b"".join(stored)

    @contextmanager
    def _explained(self, number: int) -> Iterator[None]:
        try:
            yield
        except ValueError as flaw:
            remedy = "Read the records as bytes, without `pickled`"
            place = f"record {number + 1}"
            raise DataError(str(flaw), path=self._url, place=place, remedy=remedy) from None
