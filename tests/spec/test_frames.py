"""Cutting series into overlapping samples."""

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt.spec.field import Field
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.framing import Framer
from tests.projects import NAMED_TABLE

FRAMES = "{ frames = { length = 3, stride = 2 } }"
TABLE = f"""{NAMED_TABLE}
    [fields]
    x = {{ columns = ["a", "b"], dtype = "int32", transform = [{FRAMES}] }}
    label = {{ columns = "a", dtype = "int32" }}
"""


def write_series(project, name, values):
    project.write(name, "a,b\n" + "".join(f"{n},{n}0\n" for n in values))


def test_a_tables_rows_make_frames_that_stay_in_their_file(project):
    write_series(project, "a.csv", range(1, 7))
    write_series(project, "b.csv", [7, 8, "x", 9, 10, 11])
    project.build(TABLE + "[errors]\nmax_rows = 1")
    frames = [[[n, 10 * n] for n in range(last - 2, last + 1)] for last in (3, 5, 11)]
    assert project.read()["x"].tolist() == frames
    assert project.samples()["label"] == [3, 5, 11]
    assert (project.manifest["rows_filtered"], project.manifest["rows_rejected"]) == (3, 1)
    served = tensorfmt.open_transforms(project.out)([[n, 10 * n] for n in range(1, 7)])
    assert served["x"].tolist() == frames[:2]


def test_overlapping_frames_never_lie_in_two_splits(project):
    for file in range(12):
        write_series(project, f"{file}.csv", range(file * 1000, file * 1000 + 401))
    more = '[split]\nratios = { train = 0.5, test = 0.5 }\n[shards]\nsize = "2KiB"'
    assert project.build(TABLE + more).rows == 12 * 200
    train, test = (set(project.read(split)["label"] // 1000) for split in ("train", "test"))
    assert not train & test


def test_each_files_tensor_is_cut_after_fitting_and_shuffles_frame_by_frame(project):
    project.folder.mkdir()
    np.save(project.folder / "run.npy", np.arange(202.0).reshape(101, 2))
    np.save(project.folder / "walk.npy", np.zeros((4, 2)))
    spec = f"""[[source]]
        paths = "*.npy"
        format = "npy"
        name = "x"
        per_file = true
        shape = [-1, 2]
        [fields]
        x = {{ transform = ["minmax", {FRAMES}], shape = [6] }}
        kind = {{ from_path = '(\\w+)' }}
    """
    project.build(spec)
    assert project.samples()["kind"] == ["run"] * 50 + ["walk"]
    assert project.samples()["x"][1] == [4 / 200, 5 / 201, 6 / 200, 7 / 201, 8 / 200, 9 / 201]
    project.build(spec + "[shuffle]\nseed = 0")
    assert (np.diff(project.read()["x"][:, 0]) < 0).sum() > 15
    np.save(project.folder / "walk.npy", np.zeros((2, 2)))
    assert "walk.npy, row 1, column x: the series has 2 steps" in project.refuse()


@pytest.mark.parametrize("seed", range(20))
def test_frames_do_not_depend_on_where_batches_end(seed):
    rng = np.random.default_rng(seed)
    length, stride = rng.integers(1, 7, 2).tolist()
    field = Field.parse({"transform": {"frames": {"length": length, "stride": stride}}})
    plan = FieldPlan(name="x", source=0, columns=(0,), positions=(), settings=field)
    framer, rows = Framer([plan], {"x": pa.array([], "int64")}), np.arange(80)
    series, good = np.sort(rng.integers(0, 3, 80)), rng.random(80) > 0.05
    found = []
    for part in np.split(rows, np.sort(rng.integers(0, 80, 12))):
        cuts = framer.cut(
            {"x": pa.array(part)}, np.flatnonzero(good[part]), series[part, None], part
        )
        found += [frame for cut in cuts for frame in cut.columns["x"].to_pylist()]
    runs = np.split(rows[good], np.flatnonzero(np.diff((rows + 100 * series)[good]) != 1) + 1)
    expected = [
        run[start : start + length].tolist()
        for run in runs
        for start in range(0, len(run) - length + 1, stride)
    ]
    assert found == expected
    assert framer.rows_in_no_frame == good.sum() - len({n for frame in expected for n in frame})
