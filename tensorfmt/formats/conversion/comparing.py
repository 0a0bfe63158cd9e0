"""Compares the rows that two readers give, by value."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tensorfmt.columns import Array, DType
from tensorfmt.columns.comparing import SHOWN_DIFFERENCES, Comparison, Side, compare
from tensorfmt.formats.base import Rows

# What readers call the columns of files that store no names. The group is the column's position.
_MADE_UP_NAME = re.compile(r"tensor|values|(?:tensor_|slot|arr_)?(\d+)")
# Arrow can neither filter nor compare all of these.
_RARE_LAYOUT = re.compile(r"_union<|_view\b|run_end_encoded<")


def side_of(rows: Rows, gaps: Sequence[str] = (), separator: str | None = None) -> Side:
    """``gaps`` and ``separator`` say how a text table spells a null and a list."""
    names = (_MADE_UP_NAME.fullmatch(name) for name in rows.schema.names)
    made_up = all(name and (name[1] or "0") == str(n) for n, name in enumerate(names))
    if any(_RARE_LAYOUT.search(str(type_)) for type_ in rows.schema.types):
        rows = _in_plain_layouts(rows)
    return Side(rows.schema, rows.batches, not made_up, gaps, separator)


def _in_plain_layouts(rows: Rows) -> Rows:
    from tensorfmt.formats.arrow.retyping import retyped_batch
    from tensorfmt.formats.arrow.stand_ins import for_parquet

    schema = pa.schema(
        field.with_type(for_parquet(field.type)) if _RARE_LAYOUT.search(str(field.type)) else field
        for field in rows.schema
    )
    return Rows(schema, (retyped_batch(batch, schema) for batch in rows.batches))


def compare_rows(
    first: Rows | Side,
    second: Rows | Side,
    shown: int = SHOWN_DIFFERENCES,
    stop_early: bool = False,
) -> Comparison:
    """Lists the first ``shown`` differences, and counts all unless it is to ``stop_early``."""
    first, second = (side_of(each) if isinstance(each, Rows) else each for each in (first, second))
    return compare(first, second, _parse, shown, stop_early)


def _parse(texts: pa.Array, dtype: DType) -> tuple[Array, Array]:
    from tensorfmt.formats.text.numbers import parse_strings

    parsed, unreadable = parse_strings(texts, dtype), np.zeros(len(texts), bool)
    unreadable[parsed.bad] = unreadable[parsed.empty] = True
    return parsed.values, unreadable
