"""A column of each kind of Arrow type, with nulls, and of each way to nest them."""

import ctypes
import datetime
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns

TEXTS = ["a", None, "", "longer than the twelve bytes of a view"]
BYTES = [b"\xff", None, b"", bytes(40)]
LISTS = [[1, None], None, [], [3]]
DECIMALS = [Decimal("1.50"), None, Decimal("-0.01"), Decimal(0)]


def type_with_format(code):
    """pyarrow has no function that makes the intervals of months, or of days and time."""
    schema = (ctypes.c_char_p * 9)()
    pa.int32()._export_to_c(ctypes.addressof(schema))
    schema[0] = code
    return pa.DataType._import_from_c(ctypes.addressof(schema))


def counts(type_):
    return pa.array([0, None, 5, 86_399], f"int{type_.bit_width}").view(type_)


def union(mode):
    codes = pa.array([5, 7, 7, 5], pa.int8())
    members = [pa.array([1, None, 3, 4]), pa.array(TEXTS)]
    if mode == "sparse":
        return pa.UnionArray.from_sparse(codes, members, ["x", "x"], [5, 7])
    places = pa.array([0, 0, 3, 1], pa.int32())
    return pa.UnionArray.from_dense(codes, places, members, ["n", "s"], [5, 7])


def coded(values, index="int8", ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array([3, None, 0, 3], index), values, ordered=ordered)


def tensors(**how):
    storage = pa.array([range(6), None, [None] * 6, range(6)], pa.list_(pa.int8(), 6))
    return pa.fixed_shape_tensor(pa.int8(), (2, 3), **how).wrap_array(storage)


NAMES = pa.array(["z", "unused", "b", "a"])
COLUMNS = {
    "null": pa.nulls(4),
    "bool": pa.array([True, None, False, True]),
    "uint64": pa.array([2**64 - 1, None, 0, 1], pa.uint64()),
    "float16": pa.array(np.array([1, 2, 3, 4], np.float16)),
    **{str(t): pa.array(TEXTS, t) for t in (pa.string(), pa.large_string(), pa.string_view())},
    **{str(t): pa.array(BYTES, t) for t in (pa.binary(), pa.large_binary(), pa.binary_view())},
    "fixed binary": pa.array([b"ab", None, b"cd", b"ef"], pa.binary(2)),
    **{
        str(type_): counts(type_)
        for type_ in (
            *(pa.date32(), pa.time32("s"), pa.time32("ms"), pa.time64("ns"), pa.duration("s")),
            *(pa.timestamp("s"), pa.timestamp("s", "Asia/Tokyo"), pa.timestamp("ns", "+02:00")),
        )
    },
    "date64": pa.array([datetime.date(2020, 1, 2), None] * 2, pa.date64()),
    "date64 with a time": counts(pa.date64()),
    "time past a day": pa.array([86_400, None, 0, 1], pa.int32()).view(pa.time32("s")),
    "interval": pa.array([(1, -2, 3), None] * 2, pa.month_day_nano_interval()),
    **{
        f"decimal{bits}": pa.array(DECIMALS, getattr(pa, f"decimal{bits}")(5, 2))
        for bits in (32, 64, 128, 256)
    },
    "decimal of hundreds": pa.array([Decimal("1e2"), None] * 2, pa.decimal128(5, -2)),
    "decimal past its precision": pa.array([10**9] * 4, pa.decimal128(10)).view(pa.decimal128(2)),
    **{
        make.__name__: pa.array(LISTS, make(pa.int8()))
        for make in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    },
    "fixed list": pa.array([[1, None], None, [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
    "fixed list of nothing": pa.array([[], None, [], []], pa.list_(pa.int8(), 0)),
    "struct": pa.StructArray.from_arrays([pa.array(TEXTS), pa.array(LISTS)], ["a", "a"]),
    "struct of nothing": pa.array([{}, None, {}, {}], pa.struct([])),
    "map": pa.array([{"k": 1}, None, {}, {"n": None}], pa.map_(pa.string(), pa.int8(), True)),
    "sparse union": union("sparse"),
    "dense union": union("dense"),
    "runs": pc.run_end_encode(pa.array(["a", "a", None, "b"]), run_end_type=pa.int16()),
    "runs of lists": pa.RunEndEncodedArray.from_arrays([1, 4], pa.array(LISTS[:2])),
    "dictionary": coded(NAMES),
    "ordered dictionary": coded(NAMES.cast(pa.large_string()), "uint16", True),
    "dictionary of views": coded(NAMES.cast(pa.string_view()), "uint32"),
    "dictionary of numbers": coded(pa.array([4, 3, 2, 1])),
    "dictionary of lists": coded(pa.array(LISTS)),
    "tensor": tensors(),
    "permuted tensor": tensors(permutation=(1, 0), dim_names=("h", "w")),
    "tensor of nothing": columns.from_numpy(np.zeros((4, 2, 0), np.float32)),
    "complex": columns.from_numpy(np.ones((4, 2), np.complex64)),
    "uuid": pa.array([uuid.UUID(int=1).bytes, None] * 2, pa.uuid()),
    "json": pa.array(["{}", None, "1", "[]"], pa.json_()),
    "bool8": pa.bool8().wrap_array(pa.array([1, None, 0, 1], pa.int8())),
    "opaque": pa.opaque(pa.int64(), "point", "geo").wrap_array(pa.array([1, None, 2, 3])),
}

NESTINGS = {
    "alone": lambda column: column,
    "in lists": lambda column: pa.ListArray.from_arrays([0, 1, None, 1, 4], column),
    "in structs": lambda column: pa.StructArray.from_arrays(
        [column], ["m"], mask=pa.array([False, False, True, False])
    ),
    "in maps": lambda column: pa.MapArray.from_arrays([0, 1, 1, 3, 4], NAMES, column),
}
