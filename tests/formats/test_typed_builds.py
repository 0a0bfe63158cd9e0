"""Typed data in builds, and in the builds that follow them."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt.formats.convert import open_rows
from tensorfmt.reading.dataset import files_of

PARQUET = '[[source]]\npaths = "d"\nformat = "parquet"\n'


def put(project, name, **values):
    tensorfmt.convert(values, project.folder / "d" / name)


def built(project, spec):
    rows = open_rows(files_of(project.build(spec).output, None))
    return pa.Table.from_batches(rows.batches, rows.schema)


def test_folders_are_chosen_by_name_and_never_by_position(project):
    for label in "01":
        project.write(f"d/label={label}/a.csv", "5,6\n")
    source = '[[source]]\npaths = "d"\nformat = "csv"\nheader = false\n'
    spec = source + '[fields]\nx = {columns = "0:", dtype = "int8"}\nlast = {columns = -1}\n'
    spec += 'label = {dtype = "int8"}\n'
    assert built(project, spec).to_pydict() == {
        "x": [[5, 6]] * 2,
        "last": ["6"] * 2,
        "label": [0, 1],
    }
    (project.folder / "d/label=1").rename(project.folder / "d/label=2")
    assert built(project, spec)["label"].to_pylist() == [0, 2]
    assert built(project, source).column_names == ["0", "1", "label"]
    with pytest.raises(tensorfmt.Error, match="column 2"):
        project.build(source + "[fields]\nx = {columns = 2}")


def test_times_decimals_members_and_lists_are_built_and_served(project):
    rows = {
        "when": [datetime.datetime(1970, 1, 1, 0, 0, 1)],
        "day": [datetime.date(1970, 1, 3)],
        "price": [Decimal("1.25")],
        "image": [{"bytes": b"png", "path": None}],
        "ids": [[1, None]],
        "emb": [[1.0, 2.0]],
    }
    put(project, "a.parquet", **rows)
    spec = PARQUET + (
        '[fields]\nwhen = {}\nday = {}\nprice = {dtype = "float32"}\n'
        'photo = {columns = "image.bytes"}\nids = {missing = -1}\nemb = {shape = [2]}\n'
    )
    table = built(project, spec)
    expected = {
        "when": 10**6,
        "day": 2,
        "price": 1.25,
        "photo": b"png",
        "ids": [1, -1],
        "emb": [1, 2],
    }
    assert table.to_pylist() == [expected]
    assert tensorfmt.open_transforms(project.folder / "out").arrow(rows).to_pylist() == [expected]
    with pytest.raises(tensorfmt.UsageError, match="Give the field a dtype"):
        project.build(PARQUET + "[fields.price]")
    with pytest.raises(tensorfmt.UsageError, match="Choose one of its members"):
        project.build(PARQUET + "[fields.image]")


@pytest.mark.parametrize("late", ["a", "c"])
def test_a_late_shard_widens_the_field(project, late):
    put(project, "b.parquet", n=np.array([1], np.int32), v=[1.5])
    assert built(project, PARQUET)["n"].type == pa.int32()
    put(project, f"{late}.parquet", n=[2**40], v=[None])
    assert built(project, PARQUET).sort_by("n").to_pydict() == {"n": [1, 2**40], "v": [1.5, None]}


def test_files_give_their_names_below_the_root(project):
    for name in ("cat/a.png", "dog/a.png"):
        project.write(f"d/{name}", "the same")
    project.write("d/dog/empty", "")
    spec = '[[source]]\npaths = "d"\nformat = "files"\n'
    assert built(project, spec)["bytes"].to_pylist() == [b"the same", b"the same", b""]
    (project.folder / "d/cat/a.png").rename(project.folder / "d/cat/b.png")
    assert built(project, spec)["path"].to_pylist() == ["cat/b.png", "dog/a.png", "dog/empty"]
