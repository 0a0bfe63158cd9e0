"""Only what changed is done again, and what is published stays whole."""

import json
import os
import shutil

import numpy as np
import pytest

import tensorfmt
from tensorfmt.pipeline.planning.forecast import forecast
from tensorfmt.pipeline.samples import unit_samples
from tensorfmt.spec.loading import load_spec
from tensorfmt.versions import catalog, history, pruning
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.leases import Lease
from tests.projects import NAMED_TABLE, TABLE, X_AND_Y, numbers, table_text

SPEC = TABLE + X_AND_Y + '[shards]\nsize = "32KiB"\n'


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that builds have parsed."""
    names, real = [], unit_samples.read_unit

    def read_unit(sources, unit):
        names.extend(span.input.name for span in unit.spans)
        return real(sources, unit)

    monkeypatch.setattr(unit_samples, "read_unit", read_unit)
    return names


def planned(project):
    return forecast(load_spec(project.spec))


def flip_a_byte(path):
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_one_file_of_a_hundred_redoes_one_unit(project, parsed, tmp_path):
    project.write_tables(files=100, rows=100)
    first = project.build(SPEC)
    assert 10 < first.units < 60
    assert (planned(project).action, project.build().status) == ("nothing", "unchanged")

    for name, change in [("050.csv", "changed"), ("020a.csv", "new")]:
        project.write(name, table_text(*numbers(100, seed=1000)))
        work = [each for each in planned(project).units if each.action != "reuse"]
        assert f"{name} is {change}" in [each.reason for each in work]
        parsed.clear()
        old, summary = project.version, project.build()
        assert summary.units - summary.reused_units == len(work) <= 2
        assert name in parsed
        assert len(set(parsed)) <= 9
        last = "train/records/part-00000.recordio"
        assert (old / last).samefile(project.version / last)
    assert project.build(output=tmp_path / "clean").content_digest == summary.content_digest


def test_a_new_batch_size_parses_nothing(project, parsed):
    project.write_tables(files=3, rows=600)
    project.build(SPEC)
    project.set_spec(SPEC.replace("size = 32\n", "size = 7\n"))
    assert {work.action for work in planned(project).units} == {"batches"}
    assert planned(project).reasons == ["the spec changed in: batches"]
    parsed.clear()
    assert project.build().status == "published"
    assert parsed == []


def test_a_refit_reads_only_changed_inputs_to_fit_and_plan_says_what_follows(project, parsed):
    project.write_tables(files=3, rows=600)
    spec = SPEC.replace('slot = "dense"', 'slot = "dense"\ntransform = ["standardize"]')
    project.build(spec)
    project.set_spec(spec.replace("size = 32\n", "size = 7\n"))
    assert {work.action for work in planned(project).units} == {"batches"}
    project.write("001.csv", table_text(*numbers(600, seed=9)))
    assert "fitted again" in planned(project).reasons[-1]
    parsed.clear()
    project.build()
    assert sorted(parsed) == ["000.csv", "001.csv", "001.csv", "002.csv"]
    assert len(list((project.out / ".work/observed").iterdir())) == 3


def test_an_edit_that_keeps_size_and_time_is_noticed(project):
    path = project.write("a.csv", "1,2\n")
    project.build(SPEC)
    status = path.stat()
    path.write_text("3,4\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    project.build()
    assert project.samples() == {"x": [[3]], "y": [4]}


@pytest.mark.parametrize(
    "path",
    [
        "train/records/part-00001.recordio",
        "train/batches/part-00000.slots",
        "train/index/part-00000.json",
    ],
)
@pytest.mark.parametrize("damage", [flip_a_byte, os.remove])
def test_a_damaged_file_is_restored(project, path, damage):
    project.write_tables(files=2, rows=600)
    project.build(SPEC)
    whole = project.visible()
    damage(project.version / path)
    assert project.build().status == "repaired"
    assert project.visible() == whole


def test_a_damaged_file_is_not_carried_into_a_new_version(project):
    x, _ = project.write_tables(files=2, rows=600)
    project.build(SPEC)
    flip_a_byte(project.version / "train/records/part-00000.recordio")
    project.write("002.csv", table_text(*numbers(600, seed=2)))
    assert project.build().reused_units == 1
    assert np.array_equal(project.read()["x"][:1200], x)


def test_a_repair_may_only_restore_the_recorded_bytes(project):
    project.write("a.csv", "1,2\n")
    project.write("noise.py", "import numpy\nnoise = lambda batch: numpy.random.random(len(batch))")
    project.build(TABLE + '[fields.x]\ncolumns = 0\ntransform = [{ function = "noise.py:noise" }]')
    flip_a_byte(project.version / "train/records/part-00000.recordio")
    assert "a published version never changes" in project.refuse()


@pytest.mark.parametrize("content", [b"", b"{", None])
def test_damaged_work_records_only_cost_time(project, content):
    project.write_tables(files=2, rows=600)
    project.build(SPEC)
    whole = project.visible()
    for path in (project.out / ".work").rglob("*"):
        if path.is_file() and path.stat().st_size:
            flip_a_byte(path) if content is None else path.write_bytes(content)
    assert project.build().reused_units == 0
    assert project.visible() == whole


def publish_three(project):
    project.set_spec(SPEC)
    published = []
    for rows in (1, 2, 3):
        project.write("a.csv", "1,2\n" * rows)
        published.append(project.build().version)
    return published


def statuses(project):
    return [each.status for each in catalog.list_versions(project.out)]


def test_rollback_holds_until_forced(project):
    first, second, third = publish_three(project)
    held = tensorfmt.open_dataset(project.out)
    assert catalog.rollback(project.out) == second
    assert statuses(project) == ["replaced", "current", "rolled back"]
    assert (len(held), len(tensorfmt.open_dataset(project.out))) == (3, 2)
    assert project.build().status == "rolled back"
    assert catalog.rollback(project.out) == first == project.version.name
    with pytest.raises(tensorfmt.UsageError, match="no earlier version"):
        catalog.rollback(project.out)
    assert project.build(force=True).status == "published"
    assert project.version.name == third
    assert catalog.rollback(project.out / second) == second
    assert catalog.rollback(project.out, first[:8]) == first
    actions = [
        json.loads(p.read_text())["action"] for p in sorted((project.out / "history").iterdir())
    ]
    assert actions == ["publish"] * 3 + ["rollback"] * 2 + ["publish"] + ["rollback"] * 2


def test_rollback_refuses_a_damaged_version(project):
    _, second, third = publish_three(project)
    flip_a_byte(project.out / second / "train/records/part-00000.recordio")
    with pytest.raises(tensorfmt.DataError, match="part-00000"):
        catalog.rollback(project.out)
    assert project.version.name == third


def test_prune_spares_what_is_current_recent_running_or_foreign(project):
    first, second, third = publish_three(project)
    foreign = [
        project.write(f"out/{name}", "mine")
        for name in ("notes.txt", f"{first}/notes.txt", "0123456789abcdef/x")
    ]
    assert pruning.prune(project.out) == []
    assert len(pruning.prune(project.out, keep_days=0, dry_run=True)) == 2
    with Lease(Layout(str(project.out)), second).beating():
        assert [each.version for each in pruning.prune(project.out, keep_days=0)] == [first]
    assert [each.version for each in pruning.prune(project.out, keep_days=0)] == [second]
    assert all(path.exists() for path in foreign)
    assert not (project.out / second).exists()
    assert [each.version for each in catalog.list_versions(project.out)] == [third]
    assert len(list((project.out / ".work/done").iterdir())) == 2
    assert planned(project).action == "nothing"


def test_a_version_can_be_copied_away_and_opened(project, tmp_path):
    publish_three(project)
    shutil.copytree(project.version, tmp_path / "copy")
    assert len(tensorfmt.open_dataset(tmp_path / "copy")) == 3


def test_max_drop_also_guards_a_version_that_is_already_built(project):
    project.write("a.csv", "1,2\n")
    project.build(SPEC + "[checks]\nmax_drop = 0.1")
    more = project.write("b.csv", "1,2\n" * 9)
    project.build()
    (project.version / "manifest.json").write_text("{")
    assert project.build().rows == 10
    more.unlink()
    assert "has 1 rows and the last version 10" in project.refuse()


def test_rollback_goes_to_the_version_that_was_current_before(project):
    project.write("a.csv", "1,2\n")
    ids = [project.build(f"{SPEC}[errors]\nmax_rows = {n}").version for n in (1, 2, 3, 2)]
    project.write("out/history/99999999T999999.999999Z-0123456789abcdef.json", "")
    assert catalog.rollback(project.out / "latest.json") == ids[2]
    (project.out / "latest.json").unlink()
    assert (project.build().status, project.version.name) == ("rolled back", ids[2])


def test_a_version_pruned_meanwhile_is_not_made_current(project):
    project.write("a.csv", "1,2\n")
    old = project.build(SPEC).version
    current = project.build(SPEC + "[errors]\nmax_rows = 1").version
    pruning.prune(project.out, keep_days=0)
    with pytest.raises(tensorfmt.DataError, match="pruned"):
        history.switch(Layout(str(project.out)), "publish", old)
    assert project.version.name == current


def test_prune_spares_what_it_cannot_read_or_date(project):
    publish_three(project)
    foreign = project.write("out/0123456789abcdef/manifest.json", "mine")
    shutil.rmtree(project.out / "history")
    assert pruning.prune(project.out) == []
    assert len(pruning.prune(project.out, keep_days=0)) == 2
    assert foreign.exists()


def test_plan_knows_what_a_shuffled_build_reuses(project):
    project.write_tables(files=2, rows=600)
    project.build(spec := "shuffle.seed = 1\n" + SPEC)
    for changed, action in [
        (spec.replace("size = 32\n", "size = 7\n"), "batches"),
        (spec + 'compression = "none"', "build"),
    ]:
        project.set_spec(changed)
        assert {work.action for work in planned(project).units} == {action}


def test_frozen_salts_count_in_the_version(project):
    fields = "[fields.id]\ntransform = [{ hash = 100000 }]\n"
    project.write("a.csv", "id,other\nx,y\n")
    ids = []
    for header in ("id,other", "other,id"):
        project.write("base.txt", f"{header}\nx,x\n")
        project.build(
            NAMED_TABLE.replace("*.csv", "base.txt") + fields,
            output=project.folder / "base",
            force=True,
        )
        project.build(f'frozen = "base"\n{NAMED_TABLE}{fields}', force=True)
        ids += project.samples()["id"]
        assert ids[-1] == tensorfmt.open_dataset(project.folder / "base")[0]["id"]
    assert ids[0] != ids[1]
