"""A new file with a finer time unit does not rescale a field unasked."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt

SOURCE = '[[source]]\npaths = "*.parquet"\nformat = "parquet"\n'


@pytest.mark.parametrize("fields", ["", '[fields.c]\ncolumns = ["t"]\nper_column = true'])
def test_a_finer_unit_stops_the_build_until_it_is_stored_alike_or_forced(project, fields):
    def write(name, count, unit):
        pq.write_table(
            pa.table({"t": pa.array([count], pa.timestamp(unit))}), project.folder / name
        )

    project.set_spec(SOURCE + fields)
    write("a.parquet", 1, "ms")
    project.build()
    write("b.parquet", 2000, "us")
    assert "would count us, not ms" in project.refuse(kind=tensorfmt.UsageError)
    write("b.parquet", 2, "ms")
    project.build()
    assert list(project.samples().values()) == [[1, 2]]
    write("b.parquet", 2000, "us")
    project.build(force=True)
    assert list(project.samples().values()) == [[1000, 2000]]
