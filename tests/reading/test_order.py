"""How well a seed mixes, and what states it accepts."""

from collections import Counter
from random import Random

import numpy as np
import pytest

import tensorfmt
from tensorfmt.reading.dealing import WaitingRecords
from tensorfmt.reading.shuffling import shuffled
from tensorfmt.recordio import Records
from tests.projects import Project

ROWS, CLASSES = 16_000, 1000
CHUNK = 64 * 8  # 250 chunks of 4 classes, and a window of 64 of them


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sorted"))
    tensorfmt.write_tensor(project.folder / "n.npy", np.arange(ROWS))
    source = '[[source]]\npaths = "n.npy"\nformat = "npy"\nname = "n"'
    project.build(f"{source}\n[shards]\nchunk = {CHUNK}\nsize = 16384")
    return tensorfmt.open_dataset(project.out)


def order(data, size=256, **options):
    return np.concatenate([batch["n"] for batch in data.batches(size, **options)])


def test_sorted_rows_are_mixed_from_the_start_and_each_chunk_is_read_once(data, monkeypatch):
    tables, read = [], data.chunks.read
    monkeypatch.setattr(data.chunks, "read", lambda t, stop: tables.append(t) or read(t, stop))
    rows = order(data, seed=0, window=64 * CHUNK)
    assert sorted(rows) == list(range(ROWS))
    assert len(set(rows[: ROWS // 5] * CLASSES // ROWS)) > 700
    assert len(set(rows[ROWS // 2 :][:256] // 64)) > 130
    assert len(set(rows[:256] * 14 // ROWS)) == 14  # as days that are stored one after another
    assert sum(map(len, tables)) == len(data.chunks.table())


@pytest.mark.parametrize("window", [1, 3 * CHUNK, 16 * CHUNK, 200 * CHUNK, "1GiB"])
def test_ranks_read_stretches_of_one_order(data, window):
    whole = order(data, seed=2, window=window)
    assert sorted(whole) == list(range(ROWS))
    middle = order(data, 999, seed=2, window=window, rank=5, world_size=16)
    assert (middle == whole[5000:6000]).all()


def test_a_seed_keeps_its_order(data):
    """Saved states rely on it. If it must change, raise ``epoch._SHUFFLE``."""
    assert order(data, seed=1, window=16 * CHUNK)[::4000].tolist() == [7541, 10614, 14125, 2045]


def test_a_state_of_the_first_shuffle_is_refused_and_an_unshuffled_one_resumes(data):
    def saved(seed):
        place = {"version": data.version, "split": "train", "seed": seed, "epoch": 0}
        return {"order": place | {"window": 64 << 20}, "jobs": [[256, 1, 1, "error", 3]]}

    assert (order(data, state=saved(None)) == np.arange(768, ROWS)).all()
    with pytest.raises(tensorfmt.UsageError, match="another order"):
        data.batches(256, seed=1, state=saved(1))


def test_records_of_any_size_come_back_in_their_blocks():
    random, waiting, expected = Random(0), WaitingRecords(range(2, 30), 0), {}
    for block in range(30):
        sizes = random.choices([0, 1, 8188, 8189, 20_000], k=random.randint(1, 12))
        items = [random.randbytes(size) for size in sizes]
        piles = np.array(random.choices(range(5), k=len(items)))
        waiting.add([Records.of(items[:3]), Records.of(items[3:])], piles, block)
        for item, pile in zip(items, piles.tolist(), strict=True):
            expected.setdefault(block + pile, []).append(item)
        wanted = expected.get(block, []) if block >= 2 else []
        assert waiting.take(block, len(wanted)).to_list() == wanted


def test_every_order_is_equally_likely():
    seeds = map(np.random.SeedSequence, range(6000))
    counts = Counter(tuple(shuffled(np.arange(3), seed)) for seed in seeds)
    assert len(counts) == 6
    assert all(900 < count < 1100 for count in counts.values())
