"""What a conversion tells its caller beyond the result: notes, and remedies in its own terms."""

import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt.errors import Error
from tensorfmt.formats.casts import has_text_form
from tensorfmt.formats.sourcing.choosing import Choice
from tensorfmt.formats.sourcing.opening import SourceReader

_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_ROWS_SEEN, _COLUMNS_SEEN = 100, 200


def notes_on(first: pa.RecordBatch, reader: SourceReader, choice: Choice) -> list[str]:
    """``first`` is the first batch that is written."""
    notes = [
        f"the {kind} {name!r} is left out. Name it in `columns=[...]` to keep it"
        for name in choice.left_out(reader)
        for kind in ["folders' key" if name in reader.folder_keys else "row index"]
    ]
    if reader.format.tensors and not choice.names and reader.added.names:
        every = [*reader.schema.names, *reader.added.names]
        notes.append(f"the folders' keys are left out. Keep them with `columns={every}`")
    if reader.format.text_cells and "row_names" in reader.details():
        notes.append("the rows' names are left out. Keep them with `read={'row_names': 'name'}`")
    if reader.format.text_cells and not (choice.target and choice.target.text_cells):
        seen = first[:_ROWS_SEEN].select(range(min(first.num_columns, _COLUMNS_SEEN)))
        names = [
            field.name
            for field, column in zip(seen.schema, seen.columns, strict=True)
            if not choice.cast_of(field)[0] and _holds_numbers(column)
        ]
        if names:
            others = f" and {len(names) - 1:,} more" if names[1:] else ""
            notes.append(
                f"the numbers in {names[0]!r}{others} are written as text. Give each a type with "
                f"`cast={ {names[0]: 'float32'} }`, or all with `cast='float32'`"
            )
    return notes


def _holds_numbers(column: pa.Array) -> bool:
    is_text = column.type == pa.string()
    return bool(is_text and pc.all(pc.match_substring_regex(column, _NUMBER)).as_py())


def on_refusal(failure: Error, schema: pa.Schema) -> str:
    """The remedy for a column that a writer refuses. A cast or a member may get past it."""
    for field in schema:
        if failure.place in (f"column {field.name!r}", f"column {field.name}"):
            type_ = field.type
            if has_text_form(type_):
                dtype = "int64" if pa.types.is_temporal(type_) else "float64"
                return f"Give it a type with `cast={ {field.name: dtype} }`, or leave it out"
            if pa.types.is_struct(type_) and type_.num_fields:
                return f"Choose its members, as in `columns={[f'{field.name}.{type_.names[0]}']}`"
    return failure.remedy
