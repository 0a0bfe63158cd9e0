"""The members of struct columns, as columns named like ``image.bytes``."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc


class Member(NamedTuple):
    field: pa.Field  # with its full name
    column: int
    path: tuple[int, ...]  # its position in each struct, outermost first

    def of(self, column: pa.Array) -> pa.Array:
        """Its values, which are null where a struct around them is."""
        for position in self.path:
            member = column.field(position)
            # pyarrow aborts where it would have to add nulls to these two.
            is_fragile = isinstance(member.type, pa.UnionType | pa.RunEndEncodedType)
            column = member if is_fragile else pc.struct_field(column, [position])
        return column


def members_of(schema: pa.Schema) -> list[Member]:
    """All but those whose name a column has."""

    def inside(outer: Member) -> Iterator[Member]:
        for position, field in enumerate(outer.field.type):
            name, nullable = f"{outer.field.name}.{field.name}", outer.field.nullable
            field = field.with_name(name).with_nullable(nullable or field.nullable)
            yield (member := Member(field, outer.column, (*outer.path, position)))
            if pa.types.is_struct(field.type):
                yield from inside(member)

    structs = [Member(f, n, ()) for n, f in enumerate(schema) if pa.types.is_struct(f.type)]
    taken = set(schema.names) if structs else set()
    return [member for s in structs for member in inside(s) if member.field.name not in taken]


def with_members(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with a further column for each member."""
    for member in members_of(batch.schema):
        batch = batch.append_column(member.field, member.of(batch.column(member.column)))
    return batch
