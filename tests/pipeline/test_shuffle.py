"""However a shuffle is staged, it gives one order, and its requests grow with its size."""

import numpy as np
import pytest
import xxhash

from tensorfmt import storage
from tensorfmt.pipeline import stages
from tensorfmt.pipeline.shuffling import regrouping, shuffle
from tests.projects import TABLE

FIXED = '[fields.n]\ncolumns = 0\ndtype = "int32"\n'
RAGGED = FIXED + "[fields.text]\ncolumns = 0\n"


def build(project, rows, fields=FIXED, size=400, **options):
    project.write("a.csv", "".join(f"{row}\n" for row in range(rows)))
    return project.build(f"{TABLE}{fields}[shuffle]\nseed = 5\n[shards]\nsize = {size}", **options)


def key_order(rows):
    file = xxhash.xxh3_64_intdigest(b"a.csv", 1)
    return sorted(
        range(rows), key=lambda r: xxhash.xxh3_64_intdigest(np.array([file, r], "<u8"), 5)
    )


@pytest.mark.parametrize("fields", [FIXED, RAGGED])
@pytest.mark.parametrize(
    ("held", "piece", "buckets"), [(1 << 26, 1, 256), (4000, 200, 16), (3000, 900, 2)]
)
def test_any_number_of_regroupings_gives_the_order_of_the_keys(
    project, monkeypatch, fields, held, piece, buckets
):
    monkeypatch.setattr(regrouping, "HELD_BYTES", held)
    monkeypatch.setattr(regrouping, "LEAST_PIECE_BYTES", piece)
    monkeypatch.setattr(regrouping, "LEAST_LOCAL_PIECE_BYTES", piece)
    monkeypatch.setattr(shuffle, "MOST_BUCKETS", buckets)
    monkeypatch.setattr(shuffle, "PORTION_BYTES", 500)
    build(project, 1500, fields, size=1000)
    assert project.samples()["n"] == key_order(1500)


def test_requests_grow_with_the_shards_and_not_with_their_square(project, monkeypatch, tmp_path):
    reads, real = [], storage.Input.read_into
    monkeypatch.setattr(
        storage.Input, "read_into", lambda s, *at: reads.append(s.url) or real(s, *at)
    )
    for shards in (10, 80):
        reads.clear()
        files = build(project, 50 * shards, output=tmp_path / str(shards)).files
        assert files >= shards
        assert sum("/staging/" in url for url in reads) <= 4 * files


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:300] + bytes(8) + b[308:], None])
def test_staged_files_that_were_harmed_are_made_again(project, monkeypatch, damage):
    with monkeypatch.context() as patch:
        patch.setattr(shuffle, "mix", lambda job, mix: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            build(project, 600)
    (staged,) = (project.out / ".work/staging").iterdir()
    staged.write_bytes(damage(staged.read_bytes())) if damage else staged.unlink()
    project.build()
    assert project.samples()["n"] == key_order(600)


def test_a_staged_row_takes_eight_bytes_more_than_its_record(project, monkeypatch):
    sizes, real = [], stages.publish

    def publish(*arguments):
        sizes.extend(path.stat().st_size for path in (project.out / ".work/staging").iterdir())
        return real(*arguments)

    monkeypatch.setattr(stages, "publish", publish)
    build(project, 50_000, size=1 << 20)
    assert 16 < sum(sizes) / 50_000 < 16.1
