"""Whether two columns hold the same values, row by row, whatever their types.

Numbers are equal if they are the same number: NaN equals NaN, and a float's -0.0 is not its 0.0.
Text equals the number that it reads as in that number's dtype. Lists and tensors are equal item
by item, and sparse values equal the tensor that they stand for. A null equals only a null.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.casts import cast, is_integer
from tensorfmt.errors import excerpt

# Gives the numbers that texts read as, and a mask of the texts that are no such number.
ParseNumbers = Callable[[pa.Array, DType], tuple[Array, Array]]

_SHOWN_ITEMS = 6


def are_identical(first: pa.Array, second: pa.Array) -> bool:
    """A quick test for columns of one type. False means only that a closer look is needed."""
    if first.type != second.type:
        return False
    if not _holds_floats(first.type):
        return bool(first.equals(second))
    if first.null_count or second.null_count or not columns.fixed_layout(first.type):
        return False
    if isinstance(first, pa.FixedShapeTensorArray) and any(
        column.storage.values.null_count for column in (first, second)
    ):
        return False
    # Arrow would take -0.0 for 0.0, and no NaN for another.
    ours, theirs = (pa.py_buffer(columns.to_numpy(c).ravel().view("u1")) for c in (first, second))
    return bool(ours.equals(theirs))


def _holds_floats(type_: pa.DataType) -> bool:
    type_ = getattr(type_, "storage_type", type_)
    if pa.types.is_dictionary(type_):
        return _holds_floats(type_.value_type)
    inner = (type_.field(n).type for n in range(type_.num_fields))
    return bool(pa.types.is_floating(type_) or any(map(_holds_floats, inner)))


@dataclass(frozen=True)
class Equality:
    parse: ParseNumbers

    def differing(self, first: pa.Array, second: pa.Array) -> Array:
        """A mask of the rows that differ. The columns are equally long."""
        if not len(first) or are_identical(first, second):
            return np.zeros(len(first), bool)
        first, second = _decoded(first), _decoded(second)
        if not (first.null_count or second.null_count):
            return self._differing_values(first, second)
        ours, theirs = (columns.to_numpy(column.is_valid()) for column in (first, second))
        differing: Array = ours != theirs
        both = columns.from_numpy(ours & theirs)
        differing[ours & theirs] = self.differing(first.filter(both), second.filter(both))
        return differing

    def locate(self, first: pa.Array, second: pa.Array) -> tuple[list[int], str, str]:
        """For one row that differs: the index of the first item that does, and both values."""
        first, second, index = _decoded(first), _decoded(second), []
        while (lists := _as_lists(first, second)) and not (first.null_count or second.null_count):
            (_, ours), (_, theirs) = lists
            if len(ours) != len(theirs) or not (found := self.differing(ours, theirs)).any():
                break
            index.append(at := int(found.argmax()))
            first, second = ours.slice(at, 1), theirs.slice(at, 1)
        return index, show(first), show(second)

    def _differing_values(self, first: pa.Array, second: pa.Array) -> Array:
        if _is_number(first.type) and _is_number(second.type):
            return _differing_numbers(columns.to_numpy(first), columns.to_numpy(second))
        if first.type == second.type and isinstance(first, pa.ExtensionArray):
            return self.differing(first.storage, second.storage)
        if columns.is_sparse(first.type) or columns.is_sparse(second.type):
            return self._differing_sparse(first, second)
        if lists := _as_lists(first, second):
            return self._differing_lists(*lists)
        if pa.types.is_struct(first.type) and pa.types.is_struct(second.type):
            differing = np.full(len(first), sorted(first.type.names) != sorted(second.type.names))
            for name in set(first.type.names) & set(second.type.names):
                differing |= self.differing(first.field(name), second.field(name))
            return differing
        if _is_number(second.type) or columns.is_text(first.type):
            first, second = second, first  # a number comes first, and text last
        if _is_number(first.type) and pa.types.is_decimal(second.type):
            second = second.cast(pa.string())
        if _is_number(first.type) and columns.is_text(second.type):
            return self._differing_from_text(columns.to_numpy(first), second)
        return _differing_others(first, second)

    def _differing_lists(
        self, first: tuple[Array, pa.Array], second: tuple[Array, pa.Array]
    ) -> Array:
        lengths = [np.diff(offsets) for offsets, _ in (first, second)]
        differing: Array = lengths[0] != lengths[1]
        items = [first[1], second[1]]
        if differing.any():
            kept = [columns.from_numpy((~differing).repeat(each)) for each in lengths]
            items = [each.filter(mask) for each, mask in zip(items, kept, strict=True)]
        ends = np.where(differing, 0, lengths[0]).cumsum()
        differing[ends.searchsorted(np.flatnonzero(self.differing(*items)), "right")] = True
        return differing

    def _differing_sparse(self, first: pa.Array, second: pa.Array) -> Array:
        if columns.is_sparse(first.type) and columns.is_sparse(second.type):
            as_stored = self._differing_lists(columns.unnest(first), columns.unnest(second))
            if not as_stored.any():
                return as_stored
        ours, theirs = _nonzeros(first), _nonzeros(second)
        if ours is None or theirs is None:
            return np.ones(len(first), bool)
        return self._differing_lists(ours, theirs)

    def _differing_from_text(self, numbers: Array, texts: pa.Array) -> Array:
        if numbers.dtype.kind == "c":
            return np.asarray(self._differing_from_text(numbers.real, texts) | (numbers.imag != 0))
        parsed, unreadable = self.parse(texts, numbers.dtype)
        differing: Array = unreadable | _differing_numbers(numbers, parsed)
        if is_integer(numbers.dtype):
            return differing
        # "0.1" can only be the nearest float, but "16777217" is not the float32 16777216.
        rounded = np.flatnonzero(np.abs(parsed) >= 2.0 ** columns.float_info(parsed.dtype).nmant)
        if len(rounded):
            large = texts.take(columns.from_numpy(rounded))
            whole = ~columns.to_numpy(pc.match_substring_regex(large, "[.eE]"))
            for dtype in map(np.dtype, ("int64", "uint64")):
                exact, unfit = self.parse(large, dtype)
                differing[rounded] |= whole & ~unfit & _differing_numbers(exact, numbers[rounded])
        return differing


def _decoded(column: pa.Array) -> pa.Array:
    """In the plainest type that holds the same values."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column, pa.FixedShapeTensorArray) and column.type.permutation:
        return columns.from_numpy(column.to_numpy_ndarray())
    if isinstance(column, pa.ExtensionArray) and not (
        _depth(column.type) or _is_number(column.type)
    ):
        return _decoded(column.storage)
    if column.type in (pa.large_string(), pa.string_view()):
        return column.cast(pa.string())
    if column.type in (pa.large_binary(), pa.binary_view()):
        return column.cast(pa.binary())
    if pa.types.is_timestamp(column.type) and column.type.tz:  # a zone may be unknown here
        return column.view(pa.timestamp(column.type.unit, "UTC"))
    if pa.types.is_large_list(column.type):
        return column.cast(pa.list_(column.type.value_field))
    if pa.types.is_map(column.type):
        return columns.nest(*columns.unnest(column))
    return column


def _is_number(type_: pa.DataType) -> bool:
    layout = columns.fixed_layout(type_)
    return layout is not None and not layout[1]


def _differing_numbers(first: Array, second: Array) -> Array:
    if "c" in (first.dtype.kind, second.dtype.kind):
        imaginary = [
            v.imag if v.dtype.kind == "c" else np.zeros(len(v), bool) for v in (first, second)
        ]
        return _differing_numbers(first.real, second.real) | _differing_numbers(*imaginary)
    if is_integer(second.dtype):
        first, second = second, first
    second, unfit = cast(second, first.dtype)
    differing: Array = first != second
    if not is_integer(first.dtype):
        with np.errstate(invalid="ignore"):
            differing |= np.signbit(first) != np.signbit(second)
            differing &= (first == first) | (second == second)
    return differing if unfit is None else differing | unfit


def _differing_others(first: pa.Array, second: pa.Array) -> Array:
    """Text, bytes, times and decimals. Arrow finds the type in which two can be compared."""
    if columns.is_text(second.type) and not columns.is_text(first.type):
        try:
            second = second.cast(first.type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if pa.types.is_temporal(first.type) or pa.types.is_decimal(first.type):
                first = first.cast(pa.string())
    try:
        return np.array(columns.to_numpy(pc.not_equal(first, second)))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return np.ones(len(first), bool)  # things of different kinds, such as a time and a number


def _depth(type_: pa.DataType) -> int:
    """How many indices lead to an item."""
    if isinstance(type_, pa.FixedShapeTensorType | columns.VaryingTensor):
        return len(type_.shape)
    is_list = type(type_) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return 1 + _depth(type_.value_type) if is_list else 0


def _as_lists(
    first: pa.Array, second: pa.Array
) -> tuple[tuple[Array, pa.Array], tuple[Array, pa.Array]] | None:
    """Both columns' offsets and items along their first axis, or None if neither has one.

    Formats that store no shape write a tensor flat, and a single value as a list of one.
    """
    depths = _depth(first.type), _depth(second.type)
    if not any(depths) or columns.is_sparse(first.type) or columns.is_sparse(second.type):
        return None
    flat = min(depths) <= 1
    return _first_axis(first, flat), _first_axis(second, flat)


def _first_axis(column: pa.Array, flat: bool) -> tuple[Array, pa.Array]:
    type_, steps = column.type, np.arange(len(column) + 1)
    if isinstance(type_, columns.VaryingTensor):
        offsets, items = columns.unnest(column.storage.field("data"))
        if flat:
            return offsets, items
        shapes = np.tile(type_.shape, (len(column), 1))
        sizes = columns.to_numpy(columns.cells(column.storage.field("sizes")))
        shapes[:, np.equal(type_.shape, -1)] = sizes.reshape(len(column), -1)
        return _split_axes(items, shapes)
    if isinstance(type_, pa.FixedShapeTensorType):
        items = columns.cells(column.storage)
        if flat:
            return steps * type_.storage_type.list_size, items
        return _split_axes(items, np.tile(type_.shape, (len(column), 1)))
    if pa.types.is_fixed_size_list(type_):
        return steps * type_.list_size, columns.cells(column)
    if not pa.types.is_list(type_):
        return steps, column
    offsets, items = columns.unnest(column)
    if flat and isinstance(items.type, pa.FixedShapeTensorType):
        inner, items = _first_axis(items, flat)
        offsets = inner[offsets]
    return offsets, items


def _split_axes(items: pa.Array, shapes: Array) -> tuple[Array, pa.Array]:
    """Tensors of these shapes, one for each row, as nested lists."""
    for axis in reversed(range(shapes.shape[1])):
        offsets = np.append(0, shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1)).cumsum())
        items = columns.nest(offsets, items) if axis else items
    return offsets, items


def _nonzeros(column: pa.Array) -> tuple[Array, pa.Array] | None:
    """Each row's (id, value) pairs in the order of the ids, without zeros. None for no numbers."""
    offsets, items = _first_axis(column, flat=True)
    rows = np.arange(len(column)).repeat(np.diff(offsets))
    if columns.is_sparse(column.type):
        ids, items = columns.to_numpy(items.field("id")), items.field("value")
    else:
        ids = np.arange(len(items)) - offsets[rows]
    if not _is_number(items.type) or items.null_count:
        return None
    values = columns.to_numpy(items)
    kept = np.flatnonzero(values != 0)
    kept = kept[np.lexsort((ids[kept], rows[kept]))]
    parts = [columns.from_numpy(ids[kept]), columns.from_numpy(values[kept])]
    pairs = pa.StructArray.from_arrays(parts, ["id", "value"])
    return rows[kept].searchsorted(np.arange(len(column) + 1)), pairs


def show(value: pa.Array) -> str:
    """A column of one row, in a few words. A float has the digits that tell it from any other."""
    type_ = value.type
    if value.null_count:
        return "null"
    if _is_number(type_):
        number = columns.to_numpy(value)[0]
        # As a float32, 0.1 would look the same as the float64 0.1 that it differs from.
        return str(number if number.dtype.char == "g" else number.item())
    if columns.is_text(type_):
        return excerpt(value.view(pa.binary())[0].as_py(), 80)
    if pa.types.is_struct(type_):
        return ":".join(show(_decoded(member)) for member in value.flatten())
    if not _depth(type_):
        return str(value[0])
    items = _first_axis(value, flat=False)[1]
    shown = [show(_decoded(items.slice(n, 1))) for n in range(min(len(items), _SHOWN_ITEMS))]
    rest = [f"... {len(items):,} in all"] * (len(items) > _SHOWN_ITEMS)
    text = f"[{', '.join(shown + rest)}]"
    return text if len(text) <= 120 else f"[{len(items):,} items]"
