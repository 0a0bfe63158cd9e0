"""The conversion and audit flows, and what reaches Prefect."""

import httpx
import numpy as np
import pytest

import tensorfmt
from tensorfmt.flows import build_dataset, convert_files, validate_dataset
from tests.projects import TABLE, X_AND_Y, dump_text, numbers


def test_files_are_converted_once(project):
    tensors = {name: numbers(5, seed=seed)[0] for seed, name in enumerate(["a", "b", "deep/c"])}
    for name, tensor in tensors.items():
        project.write(f"{name}.csv", dump_text(tensor))

    def convert(**options):
        counts = convert_files(project.folder, project.out, "npy", "rml-csv", **options)
        return counts["converted"], counts["skipped"]

    assert (convert(), convert()) == ((3, 0), (0, 3))
    assert all(np.array_equal(np.load(project.out / f"{n}.npy"), t) for n, t in tensors.items())
    project.write("a.csv", dump_text(tensors["b"]))
    (project.out / "b.npy").unlink()
    assert convert() == (2, 1)
    assert np.array_equal(np.load(project.out / "a.npy"), np.load(project.out / "b.npy"))
    assert convert(cast="float64") == (3, 0)

    project.write("d.csv", dump_text(tensors["b"]))
    mine = project.write("out/d.npy", "mine")
    with pytest.raises(tensorfmt.UsageError, match="no conversion wrote it"):
        convert()
    assert mine.read_text() == "mine"
    assert convert(overwrite=True)[0] > 0
    assert np.array_equal(np.load(mine), tensors["b"])


def test_two_sources_cannot_share_a_target(project):
    project.write("a.csv", "4,1,1,7")
    project.write("a.txt", "4,1,1,8")
    with pytest.raises(tensorfmt.UsageError, match=r"would both become a\.npy"):
        convert_files(project.folder, project.out, "npy", "rml-csv")


def test_the_audit_fails_its_run_on_damage(project):
    project.write_tables(files=1, rows=50)
    project.build(TABLE + X_AND_Y)
    assert validate_dataset(project.out) == 50
    (project.version / "train/batches/part-00000.slots").write_bytes(b"")
    state = validate_dataset(project.out, return_state=True)
    assert state.is_failed()
    assert "part-00000.slots: its size in bytes is 0" in state.message


def test_no_credential_reaches_prefect(project, prefect):
    source = {"paths": "s3://bucket/a.csv", "format": "csv", "header": False}
    for flow, arguments in [
        (build_dataset, ["s3://me:hunter2@bucket/dataset.toml"]),
        (
            build_dataset.with_options(name="renamed"),
            [{"output": "out", "source": [source | {"secret": "hunter2"}]}],
        ),
        (convert_files, ["a", "s3://me:hunter2@bucket/out", "npy"]),
    ]:
        with pytest.raises(tensorfmt.UsageError) as caught:
            flow(*arguments)
        assert "hunter2" not in str(caught.value)
    assert (
        "hunter2"
        not in httpx.post(f"{prefect}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).text
    )


def test_a_users_file_is_safe_after_a_failure_or_an_edit(project):
    def convert():
        return convert_files(project.folder, project.folder, "npy", "rml-csv")

    project.write("a.csv", "4,1,1,7")
    assert (convert()["converted"], convert()["skipped"]) == (1, 1)
    project.write("b.csv", "4,1,1,oops")
    with pytest.raises(tensorfmt.DataError):
        convert_files(project.folder / "b.csv", project.out, "npy", "rml-csv")
    project.write("b.csv", "4,1,1,8")
    for name, cause in [("b", "no conversion wrote it"), ("a", "changed after its conversion")]:
        convert_files(project.folder / "a.csv", project.out, "npy", "rml-csv")
        mine = project.write(f"out/{name}.npy", "mine")
        with pytest.raises(tensorfmt.UsageError, match=cause):
            convert_files(project.folder / f"{name}.csv", project.out, "npy", "rml-csv")
        assert mine.read_text() == "mine"
