import json
import multiprocessing
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorfmt
from tensorfmt.reading.epoch import Epoch, EpochOptions
from tensorfmt.reading.schedule import Division, Schedule
from tests.projects import NAMED_TABLE, Project

ROWS = 1001
WINDOW = "4KiB"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reader"))
    lines = (f"{n},{' '.join(map(str, range(n % 4)))},t{n}\n" for n in range(ROWS))
    project.write("a.csv", "n,seq,text\n" + "".join(lines))
    spec = f"""{NAMED_TABLE}
        [fields]
        n = {{ dtype = "int64" }}
        seq = {{ separator = " ", missing = "", dtype = "int32" }}
        text = {{}}
        [shards]
        size = "9KiB"
        chunk = 500
    """
    tensorfmt.build(project.set_spec(spec))
    dataset = tensorfmt.open_dataset(project.out)
    assert len(dataset.shards) == 5
    return dataset


def numbers_in(batches):
    return [batch["n"].tolist() for batch in batches]


def flat(lists):
    return [item for items in lists for item in items]


def test_indexing(data):
    assert len(data) == ROWS
    assert {k: np.asarray(v).tolist() for k, v in data[7].items()} == {
        "n": 7,
        "seq": [0, 1, 2],
        "text": "t7",
    }
    assert data[-1]["n"] == data[np.int64(1000)]["n"] == 1000
    positions = [900, 3, 900, -2, 4, 500]
    assert data[positions]["n"].tolist() == [900, 3, 900, 999, 4, 500]
    assert data[10:400:130]["text"].tolist() == ["t10", "t140", "t270"]
    assert data[[]]["n"].shape == (0,)
    assert [sample["n"] for sample in data] == list(range(ROWS))
    with pytest.raises(IndexError):
        data[ROWS]


def test_ragged_fields_and_a_choice_of_fields(data):
    chosen = tensorfmt.open_dataset(data.url, fields=["seq"])
    first = next(iter(chosen.batches(4)))
    assert list(first) == ["seq"]
    assert (first["seq"]["values"].tolist(), first["seq"]["offsets"].tolist()) == (
        [0, 0, 1, 0, 1, 2],
        [0, 0, 1, 3, 6],
    )
    padded = next(iter(chosen.batches(3, ragged="padded")))["seq"]
    assert (padded["values"].tolist(), padded["lengths"].tolist()) == (
        [[0, 0], [0, 0], [0, 1]],
        [0, 1, 2],
    )
    assert first["seq"]["values"].flags.writeable


def test_the_order_follows_seed_and_epoch_and_mixes_shards(data):
    def order(**options):
        return flat(numbers_in(data.batches(64, window=WINDOW, **options)))

    assert order() == list(range(ROWS))
    shuffled = order(seed=1)
    assert sorted(shuffled) == order()
    assert shuffled == order(seed=1) != order(seed=2)
    assert shuffled != order(seed=1, epoch=1)
    assert len({n // 201 for n in shuffled[:64]}) >= 3
    assert np.count_nonzero(np.diff(shuffled) == 1) < 30


@pytest.mark.parametrize(("world_size", "size"), [(4, 64), (8, 125), (4, 250), (3, 2), (7, 2000)])
def test_ranks_get_every_sample_once_in_equally_many_steps(data, world_size, size):
    epochs = [
        data.batches(size, seed=3, rank=r, world_size=world_size, window=WINDOW)
        for r in range(world_size)
    ]
    ranks = [numbers_in(epoch) for epoch in epochs]
    assert {len(batches) for batches in ranks} == {len(epochs[0])}
    assert sorted(flat(flat(ranks))) == list(range(ROWS))
    assert all(0 < len(batch) <= size for batch in flat(ranks))


def test_where_ranks_cannot_be_even_the_caller_chooses(data):
    with pytest.raises(tensorfmt.UsageError, match="drop"):
        data.batches(1, world_size=4)
    for uneven, total, distinct in [("drop", 1000, 1000), ("pad", 1004, ROWS)]:
        ranks = [
            flat(numbers_in(data.batches(1, rank=r, world_size=4, uneven=uneven))) for r in range(4)
        ]
        assert {len(seen) for seen in ranks} == {total // 4}
        assert len(set(flat(ranks))) == distinct


def test_every_position_resumes_exactly(data):
    options = {"seed": 1, "rank": 1, "world_size": 2, "window": WINDOW}
    epoch = data.batches(50, **options)
    states, batches = [epoch.state()], []
    for batch in epoch:
        batches.append(batch["n"].tolist())
        states.append(json.loads(json.dumps(epoch.state())))
    for taken, state in enumerate(states):
        resumed = data.batches(50, state=state, **options)
        assert (len(resumed), numbers_in(resumed)) == (len(batches) - taken, batches[taken:])
    with pytest.raises(tensorfmt.UsageError, match="seed is 1, but here it is 2"):
        data.batches(50, state=states[1], **options | {"seed": 2})


jobs = st.tuples(st.integers(2, 40), st.integers(1, 5), st.integers(1, 3), st.integers(0, 6))


@settings(max_examples=10)
@given(st.lists(jobs, max_size=3))
def test_an_epoch_survives_changes_of_world_size_and_workers(data, history):
    seen, state = [], None
    for size, world_size, workers, taken in [*history, (64, 1, 1, ROWS)]:
        for rank in range(world_size):
            options = EpochOptions(
                size=size,
                seed=1,
                rank=rank,
                world_size=world_size,
                workers=workers,
                uneven="drop",
                window=4096,
            )
            epoch = Epoch(data, options, state)
            queues = [numbers_in(epoch.of_worker(worker)) for worker in range(workers)]
            in_turn = [q[step] for step in range(len(epoch)) for q in queues if step < len(q)]
            seen += flat(in_turn[:taken])
        state = epoch.state(min(taken, len(epoch)))
    assert sorted(seen) == list(range(ROWS))


@settings(max_examples=300)
@given(st.integers(0, 40), st.integers(1, 6), st.integers(1, 9), st.sampled_from(["drop", "pad"]))
def test_schedules_cover_what_they_promise(total, size, world_size, uneven):
    schedule = Schedule([range(total)], Division(size, world_size, 1, uneven))
    steps = range(schedule.steps)
    ranks = [flat(schedule.positions(rank, steps)) for rank in range(world_size)]
    for rank, positions in enumerate(ranks):
        sizes = list(schedule.sizes(rank, steps))
        assert sum(sizes) == len(positions)
        assert all(0 < each <= size for each in sizes)
    left = flat(schedule.left_after(schedule.steps))
    assert set(flat(ranks)) | set(left) == set(range(total))
    assert len(left) < world_size if uneven == "drop" else not left


def fifth(dataset):
    return int(dataset[5]["n"])


def test_it_survives_pickling_and_fork(data):
    assert numbers_in(pickle.loads(pickle.dumps(data.batches(400, seed=1)))) == numbers_in(
        data.batches(400, seed=1)
    )
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(fifth, [data]) == 5


@pytest.mark.parametrize("damage", [lambda b: b[:-9] + b"?" + b[-8:], lambda b: b[:-100]])
def test_damage_is_an_error(project, damage):
    project.write("a.csv", "n\n" + "\n".join(map(str, range(500))))
    project.build(NAMED_TABLE)
    shard = Path(tensorfmt.open_dataset(project.out).shards[0])
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(tensorfmt.DamagedError, match="part-00000"):
        list(tensorfmt.open_dataset(project.out).batches(100))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (('"format_version": 1', '"format_version": 2'), "Upgrade tensorfmt"),
        (("train/records/", "../../"), "path"),
        (('"dtype": "string"', '"dtype": "binary"'), "content_digest"),
        (("{", "["), "not a whole manifest"),
    ],
)
def test_a_changed_manifest_is_refused(project, change, words):
    project.write("a.csv", "n\na\n")
    project.build(NAMED_TABLE)
    path = project.version / "manifest.json"
    path.write_text(path.read_text().replace(*change))
    with pytest.raises(tensorfmt.DataError, match=words):
        tensorfmt.open_dataset(project.out)
