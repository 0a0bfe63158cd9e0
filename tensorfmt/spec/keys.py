"""Keys of splits and lookups, as text that is equal where the keys are."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import text_array
from tensorfmt.columns.nesting import gaps_as_empty
from tensorfmt.formats.text.numbers import parse_strings

_BETWEEN_PARTS = b"\xff"  # no UTF-8 text holds it


def is_number(type_: pa.DataType) -> bool:
    return any(
        is_(type_) for is_ in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    )


def can_be_key(type_: pa.DataType) -> bool:
    others = (pa.types.is_boolean, pa.types.is_temporal, pa.types.is_null)
    return is_number(type_) or columns.is_text(type_) or any(is_(type_) for is_ in others)


def key_text(parts: Sequence[pa.Array], as_numbers: Sequence[bool]) -> pa.Array:
    """One key for each row. A gap is empty text. As numbers, 7, 07 and 7.0 are all 7."""
    texts = []
    for part, as_number in zip(parts, as_numbers, strict=True):
        text = part if columns.is_text(part.type) else part.cast(pa.string())
        text = gaps_as_empty(text)
        if (as_number or is_number(part.type)) and not pa.types.is_integer(part.type):
            text = _normalize_numbers(text)
        texts.append(text.view(pa.binary()))
    if len(texts) == 1:
        return texts[0]
    return pc.binary_join_element_wise(*texts, text_array([_BETWEEN_PARTS], pa.binary())[0])


def _normalize_numbers(text: pa.Array) -> pa.Array:
    """Each number in its shortest spelling. Other text stays as it is."""
    integers = parse_strings(text, np.dtype(np.int64))
    spelled = columns.from_numpy(integers.values).cast(pa.string()).view(text.type)
    if not len(integers.bad) and not len(integers.empty):
        return spelled
    is_other = np.zeros(len(text), bool)
    is_other[integers.bad] = is_other[integers.empty] = True
    others = text.filter(columns.from_numpy(is_other))
    floats = parse_strings(others, np.dtype(np.float64))
    is_float = np.abs(floats.values) < 2.0**53  # beyond, rounding would merge different ids
    is_float[floats.bad] = is_float[floats.empty] = False
    as_floats = columns.from_numpy(floats.values).cast(pa.string()).view(text.type)
    others = pc.if_else(columns.from_numpy(is_float), as_floats, others)
    return pc.replace_with_mask(spelled, columns.from_numpy(is_other), others)
