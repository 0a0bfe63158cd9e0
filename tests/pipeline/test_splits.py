"""Splits and the global shuffle."""

import shutil
import struct

import numpy as np
import xxhash

from tensorfmt.pipeline.shuffling import shuffle
from tests.projects import NAMED_TABLE

FIELDS = '[fields.n]\ndtype = "int64"\nslot = "index"\ndim = 100000\n'
SMALL = '[shards]\nsize = "16KiB"\n'
RATIOS = "[split]\nratios = { train = 0.8, test = 0.2 }\n"


def write_counting(project, files, rows):
    for number in range(files):
        lines = (f"{n},u{n % 97}\n" for n in range(number * rows, (number + 1) * rows))
        project.write(f"{number}.csv", "n,user\n" + "".join(lines))


def test_a_rows_split_follows_the_documented_rule(project):
    write_counting(project, files=2, rows=3000)
    project.build(NAMED_TABLE + FIELDS + SMALL + RATIOS + "seed = 5")

    def is_test(n):
        key = struct.pack("<QQ", xxhash.xxh3_64_intdigest(b"%d.csv" % (n // 3000)), n % 3000)
        return xxhash.xxh3_64_intdigest(key, 5) < 2**64 // 5

    test = project.samples("test")["n"]
    assert test == [n for n in range(6000) if is_test(n)]
    assert project.samples("train")["n"] == [n for n in range(6000) if not is_test(n)]
    write_counting(project, files=3, rows=3000)
    project.build(NAMED_TABLE + FIELDS + RATIOS + "seed = 5")
    assert project.samples("test")["n"][: len(test)] == test


def test_a_group_stays_together(project):
    write_counting(project, files=2, rows=500)
    project.build(NAMED_TABLE + FIELDS + RATIOS + 'by = "user"')
    users = {u for u in range(97) if xxhash.xxh3_64_intdigest(b"u%d" % u) < 2**64 // 5}
    assert project.samples("test")["n"] == [n for n in range(1000) if n % 97 in users]


def test_files_decide_the_split(project):
    write_counting(project, files=3, rows=2)
    spec = NAMED_TABLE + FIELDS + '[split]\nfiles = { train = ["0.csv", "2*"], test = "1.*" }'
    project.build(spec)
    assert (project.samples("train")["n"], project.samples("test")["n"]) == ([0, 1, 4, 5], [2, 3])
    assert (
        project.manifest["splits"]["test"]["records"][0]["path"]
        == "test/records/part-00000.recordio"
    )
    write_counting(project, files=4, rows=2)
    assert "3.csv: it is in no split" in project.refuse()


def test_an_empty_split_is_an_error(project):
    write_counting(project, files=1, rows=1)
    assert "has no rows" in project.refuse(NAMED_TABLE + FIELDS + RATIOS)


def test_the_shuffle_is_uniform_across_shards(project, monkeypatch):
    monkeypatch.setattr(shuffle, "STAGED_BYTES", 1000)
    write_counting(project, files=4, rows=5000)
    project.build(NAMED_TABLE + FIELDS + SMALL + "[shuffle]\nseed = 1")
    order = project.read()["n"]
    assert sorted(order) == list(range(20000))
    shards = project.manifest["splits"]["train"]["records"]
    assert len(shards) >= 15
    assert max(shard["rows"] for shard in shards) * 12 < 1.15 * (16 << 10)
    # Ten parts of the input against ten of the output: chi-squared with 81 degrees of freedom.
    cells = np.histogram2d(np.arange(20000), order, 10)[0]
    assert 45 < ((cells - 200) ** 2 / 200).sum() < 130
    assert np.count_nonzero(np.abs(np.diff(order)) == 1) < 12
    assert not (project.out / ".work/staging").exists()

    project.build(NAMED_TABLE + FIELDS + "[shuffle]\nseed = 1", workers=1)
    assert project.read()["n"].tolist() == order.tolist()
    project.build(NAMED_TABLE + FIELDS + "[shuffle]\nseed = 2")
    assert np.count_nonzero(project.read()["n"] == order) < 12


def test_shuffling_keeps_splits_and_rejected_rows(project):
    write_counting(project, files=2, rows=2000)
    project.write("2.csv", "n,user\nbad,u1\n")
    spec = NAMED_TABLE + FIELDS + SMALL + RATIOS + "[errors]\nmax_rows = 1\n"
    project.build(spec)
    test = project.samples("test")["n"]
    project.build(spec + "[shuffle]\nseed = 0")
    assert test == sorted(shuffled := project.samples("test")["n"]) != shuffled
    assert [row["text"] for row in project.rejected()] == ["bad"]


def test_a_shuffled_build_is_staged_again_only_when_needed(project):
    write_counting(project, files=3, rows=1000)
    spec = NAMED_TABLE + FIELDS + SMALL + "[shuffle]\nseed = 0\n[batches]\n"
    first = project.build(spec + "size = 8")
    assert project.build(spec + "size = 16").reused_units == first.units
    project.write("1.csv", "n,user\n5,u\n" + "6,u\n" * 999)
    changed = project.build()
    shutil.rmtree(project.out)
    assert project.build().content_digest == changed.content_digest
