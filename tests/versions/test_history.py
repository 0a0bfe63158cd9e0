"""Which build ends up current does not depend on clocks, lost answers or a full disk."""

import datetime
import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tensorfmt import storage
from tensorfmt.pipeline import stages
from tensorfmt.pipeline.options import BuildOptions
from tensorfmt.pipeline.runner import Runner
from tensorfmt.spec.loading import load_spec
from tensorfmt.storage import local
from tensorfmt.versions import catalog, history, manifest, pruning
from tensorfmt.versions.layout import Layout
from tests.projects import TABLE


def build(project, value, **options):
    project.write("a.csv", f"{value}\n")
    return project.build(TABLE, **options)


def test_a_clock_that_is_ahead_does_not_hold_later_builds_back(project, monkeypatch):
    with monkeypatch.context() as patch:
        tomorrow = history.now() + datetime.timedelta(days=1)
        patch.setattr(history, "now", lambda: tomorrow)
        first = build(project, 1)
    assert [build(project, value).status for value in (2, 3)] == ["published"] * 2
    assert catalog.rollback(project.out, first.version) == project.version.name
    assert len(pruning.prune(project.out, keep_days=0)) == 2


def test_the_build_that_started_later_wins_even_if_it_ends_later(project, monkeypatch):
    project.write("a.csv", "1\n")
    project.write("b.txt", "2\n")
    waiting, real = (
        {name: threading.Event() for name in ("a", "b", "a goes", "b goes")},
        stages.publish,
    )

    def publish(job, plan, *rest):
        name = plan.inventory.sources[0][0].name[0]
        waiting[name].set()
        assert waiting[f"{name} goes"].wait(30)
        return real(job, plan, *rest)

    monkeypatch.setattr(stages, "publish", publish)
    with ThreadPoolExecutor() as pool:
        builds = {}
        for name, paths in [("a", "a.csv"), ("b", "b.txt")]:
            builds[name] = pool.submit(project.build, TABLE.replace("*.csv", paths))
            assert waiting[name].wait(30)
        for name in "ab":
            waiting[f"{name} goes"].set()
            assert builds[name].result().status == "published"
    assert project.samples() == {"0": ["2"]}


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_switch_whose_answer_is_lost_keeps_its_entry(project, monkeypatch, overtaken):
    first, _ = build(project, 1), build(project, 2)
    third, real = build(project, 3), storage.update

    def update_twice(url, change, lock):
        monkeypatch.setattr(storage, "update", real)
        real(url, change, lock)
        if overtaken:
            history.switch(Layout(str(project.out)), "rollback", first.version)
        real(url, change, lock)

    monkeypatch.setattr(storage, "update", update_twice)
    second = catalog.rollback(project.out)
    assert project.version.name == (first.version if overtaken else second)
    assert history.History(Layout(str(project.out))).was_rolled_back(third.version)
    assert project.build().status == "rolled back"


def test_prune_frees_a_disk_that_takes_no_byte(project, monkeypatch):
    old = [build(project, value).version for value in range(3)][:2]
    staged = project.write("out/.work/staging/x.arrows", "x")

    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(local._TemporaryFile, "__init__", refuse)
    assert [each.version for each in pruning.prune(project.out, keep_days=0)] == old
    assert not staged.exists()


def test_prune_clears_a_first_build_that_never_published(project):
    project.write("a.csv", "1\n")
    project.refuse(TABLE + "[checks]\nmin_rows = 2")
    pruning.prune(project.out)
    assert not list(project.out.rglob("*.recordio"))


KILLED = """
import os, sys
from tensorfmt import storage
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.leases import Lease

lease = Lease(Layout(sys.argv[1]), "0123456789abcdef")
with lease.beating(), storage.create(f"{sys.argv[1]}/x", scratch=lease.scratch):
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("value", [1, 2])
def test_a_good_build_clears_what_a_killed_one_left(project, value):
    build(project, 1)
    subprocess.run([sys.executable, "-c", KILLED, project.out])

    def leftovers():
        return [*project.out.glob(".work/running/*"), *project.out.glob(".work/tmp/*")]

    assert len(leftovers()) == 2
    build(project, value)
    assert leftovers() == []


def test_opening_compares_no_rejected_file_with_another(project, monkeypatch):
    for number in range(20):
        project.write(f"{number}.csv", "1\nx\n")
    fields = '[fields.n]\ncolumns = 0\ndtype = "int8"\n'
    project.build(TABLE + fields + "[errors]\nmax_rows = 20\n[shards]\nsize = 1")
    comparisons = []
    monkeypatch.setattr(manifest.Entry, "__eq__", lambda *pair: comparisons.append(pair))
    assert len(manifest.open_version(project.out).manifest.rejected) == 20
    assert comparisons == []


@pytest.mark.parametrize("newer_ends_first", [False, True])
def test_of_two_builds_that_planned_at_once_the_newer_data_wins(project, newer_ends_first):
    build(project, 1)
    drafts, options = [], BuildOptions()
    for name in ("b.csv", "c.csv"):
        project.write(name, "2\n")
        drafts.append(stages.prepare(loaded := load_spec(project.spec), options))
    drafts = drafts[::-1] if newer_ends_first else drafts
    slow = partial(stages.run_build, loaded, Runner(), options, drafts[1])
    stages.run_build(loaded, Runner(), options, drafts[0])
    assert slow().status == ("superseded" if newer_ends_first else "published")
    assert len(project.samples()["0"]) == 3


def test_a_rollback_holds_against_every_version_that_it_passes(project):
    first, *_ = (build(project, value) for value in (1, 2, 3))
    catalog.rollback(project.out, first.version)
    assert [build(project, value).status for value in (2, 3)] == ["rolled back"] * 2
