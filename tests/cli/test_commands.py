"""The commands, as a shell sees them."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tensorfmt import cli, recordio
from tests.projects import COMMAND, TABLE, X_AND_Y


@pytest.fixture
def run(project, monkeypatch, capsys):
    project.write("a.csv", "0.5,1,7\nnan,3,2\n")
    project.set_spec(TABLE + X_AND_Y)
    monkeypatch.chdir(project.folder)

    def run(line, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["tensorfmt", *line.split()])
        with pytest.raises(SystemExit) as exit_:
            cli.main()
        out, err = capsys.readouterr()
        assert exit_.value.code == status, err
        return json.loads(out) if "--json" in line else err if status else out

    return run


@pytest.mark.parametrize("metadata", [{"dim": "time"}, {"slot": "7", "dim": "3"}])
def test_inspect_takes_another_programs_metadata(run, metadata):
    schema = pa.schema([pa.field("x", pa.int64(), metadata=metadata)])
    pq.write_table(pa.table({"x": [1]}, schema), "other.parquet")
    assert "int64" in run("inspect other.parquet")


def test_a_datasets_life(run, project):
    assert "no version is published yet" in run("plan dataset.toml")
    assert not project.out.exists()
    first = project.build().version
    assert run("plan dataset.toml --json")["action"] == "nothing"
    assert run("build dataset.toml --json")["status"] == "unchanged"
    assert run("inspect out --json")["fields"][1] == {
        "name": "y",
        "type": "int32",
        "nullable": False,
        "slot": "index",
        "dim": 10,
    }
    assert "float32[2]" in run("inspect out")
    assert run("head out --json") == [{"x": [0.5, 1], "y": 7}, {"x": ["nan", 3], "y": 2}]
    assert run(f"head out/{first}/train/records/part-00000.recordio -n 1").split() == [
        "0",
        "x",
        "[0.5",
        "1.0]",
        "y",
        "7",
    ]
    assert run("inspect out/*/train/batches/* --json")["rows"] == 2
    assert run("validate out --json") == {"valid": True, "files": 4, "rows": 2, "problems": []}
    assert run("convert out x.npy --column x --json")["rows"] == 2
    project.write("b.csv", "1,1,1\n")
    assert "new inputs: b.csv" in run("plan dataset.toml")
    project.build()
    assert run("rollback out") == f"{first} is the current version\n"
    assert [each["status"] for each in run("versions out --json")] == ["current", "rolled back"]
    assert "rolled back" in run("prune out --keep-days 0")
    assert run("versions out").count("\n") == 2


def test_validate_finds_damage_and_strays(run, project):
    project.build()
    batches = project.version / "train/batches/part-00000.slots"
    header_chunk = 20 + int.from_bytes(batches.read_bytes()[12:16], "little")
    batches.write_bytes(batches.read_bytes()[:header_chunk])
    assert "not the recorded" in run(f"validate {batches}", 1)
    (project.version / "train/records/extra.recordio").touch()
    assert [os.path.basename(p["path"]) for p in run("validate out --json", 1)["problems"]] == [
        batches.name,
        "extra.recordio",
    ]


def test_convert_never_guesses_rounds_or_overwrites(run, project):
    project.write("t.csv", "9,1,2,0.1,2")
    assert "rml-csv, rml-csv-raw, csv" in run("convert t.csv t.npy", 2)
    run("convert t.csv t.npy --from rml-csv")
    assert "--overwrite" in run("convert t.csv t.npy --from rml-csv", 2)
    assert "0.1" in run("convert t.npy t.slots", 1)
    run("convert t.npy t.hex --cast float32")
    assert run("head t.hex --dtype float32 --shape 1,2 --json") == [
        {"tensor": [float(np.float32(0.1)), 2]}
    ]
    assert run("inspect t.hex --dtype float32 --shape 1,2 --json")["rows"] == 1
    assert "line 1" in run("validate a.csv --from csv --no-header --dtype int8", 1)


def test_salvage_says_what_was_lost(run, project):
    with recordio.Writer("a.recordio", compression="none", chunk_bytes=10) as out:
        out.write_many([b"0123456789"] * 3)
    content = (project.folder / "a.recordio").read_bytes()
    project.write("a.recordio", content[:60] + b"?" + content[61:])
    assert "byte 34" in run("validate a.recordio", 1)
    assert "bytes 34 to 68, 1 records" in run("salvage a.recordio b.recordio")
    assert run("validate b.recordio --json")["rows"] == 2


def test_the_datas_text_cannot_drive_the_terminal(run, project):
    project.write("evil.csv", "\x1b[2Jname\n\x1b]0;title\x07\n")
    assert "\x1b" not in run("head evil.csv --from csv --header") + run(
        "inspect evil.csv --from csv --header"
    )


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("build absent.toml", 2, "absent.toml: no such file"),
        ("build a.csv", 2, "not TOML"),
        ("build dataset.toml --var x", 2, "NAME=VALUE"),
        ("build dataset.toml --workers 0", 2, "--workers"),
        ("serve dataset.toml --cron never", 2, "is not a schedule"),
        ("inspect absent", 1, "no file matches"),
        ("versions .", 1, "no dataset is published here"),
    ],
)
def test_exit_statuses(run, line, status, words):
    assert words in run(line, status)


def test_looking_imports_no_prefect_and_help_no_libraries(project):
    project.write("a.csv", "1,2\n")
    project.build(TABLE)
    for command, unwanted in [
        ("inspect", "prefect"),
        ("head", "prefect"),
        ("validate", "prefect"),
        ("--help", "numpy"),
    ]:
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *COMMAND[1:], command, project.out],
            capture_output=True,
            text=True,
        )
        assert (done.returncode, f"| {unwanted}" in " ".join(done.stderr.split())) == (0, False)


def test_a_terminal_shows_a_bar_and_bad_data_no_traceback(project, prefect):
    project.write("a.csv", "1,2\n3,x\n")
    project.set_spec(TABLE + X_AND_Y)
    ours, theirs = pty.openpty()
    build = subprocess.Popen(
        [*COMMAND, "build", project.spec], stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    screen = b""
    with suppress(OSError):  # how Linux ends a terminal's input
        while text := os.read(ours, 4096):
            screen += text
    assert build.wait() == 1
    assert "━".encode() in screen
    assert b"a.csv, line 2, column 1: 'x' is not a number" in screen
    assert b"Traceback" not in screen


def test_head_shows_types_that_only_pass_through(run):
    times = pa.array([1], pa.timestamp("ns"))
    pq.write_table(
        pa.table({"at": times, "pair": pa.StructArray.from_arrays([times], ["at"])}), "a.parquet"
    )
    assert run("head a.parquet --json")[0]["at"] == "1970-01-01 00:00:00.000000001"


def test_reindex(run):
    with recordio.Writer("a.rec", dialect="mxnet") as out:
        out.write_many([bytes(24)] * 2)
    assert run("reindex a.rec --json")["records"] == 2
    assert "--overwrite" in run("reindex a.rec", 2)


def test_a_backfill_without_prefect(run, project):
    for day in (1, 2):
        project.write(f"2026-03-0{day}/a.csv", "1,2\n" * day)
    project.set_spec(TABLE.replace("*.csv", "{date}/*.csv"))
    days = run("backfill dataset.toml --from 2026-03-01 --to 2026-03-02 --no-prefect --json")
    assert [(day["date"], day["rows"]) for day in days] == [("2026-03-01", 1), ("2026-03-02", 2)]
    run("backfill dataset.toml --from 2026-03-01 --to 2026-03-01 --no-prefect")
    assert project.manifest["rows_written"] == 2
    late = "backfill dataset.toml --from 2026-03-02 --to 2026-03-04 --no-prefect"
    assert "stopped at 2026-03-03" in run(late, 1)
    assert "Swap them" in run("backfill dataset.toml --from 2026-03-02 --to 2026-03-01", 2)


def test_plan_lists_what_is_left_out(run, project):
    project.write("in/a.csv", "1,2\n")
    project.write("in/_temporary/0/a.csv", "1,2\n")
    project.set_spec(TABLE.replace("*.csv", "in"))
    assert f"left out  {project.folder}/in/_temporary/0/a.csv" in run("plan dataset.toml")


def test_a_build_without_prefect_imports_none_and_can_be_repeated_elsewhere(run, project):
    program = "import sys; sys.modules['prefect'] = None; from tensorfmt.cli import main; main()"
    command = [sys.executable, "-c", program, "build", "dataset.toml", "--no-prefect", "--json"]
    first = json.loads(subprocess.check_output(command))
    again = run("build dataset.toml --like out --output again --no-prefect --json")
    assert again["content_digest"] == first["content_digest"]
