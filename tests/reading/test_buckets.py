"""The cache, small reads and outages, on a bucket whose requests are counted."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorfmt
from tensorfmt import storage
from tensorfmt.storage import access, failures
from tests.projects import Project
from tests.servers import point_at, wait_until
from tests.storage.quirks import Reply, answering

ROWS, WIDTH = 4000, 256  # four chunks


def built(folder, seed):
    x = np.random.default_rng(seed).standard_normal((ROWS, WIDTH), "f4")
    tensorfmt.write_tensor(folder / "x.npy", x)
    spec = '[[source]]\npaths = "x.npy"\nformat = "npy"\nname = "x"'
    Project(folder).build(spec)
    return x


class Bucket:
    """Serves a folder's files by range."""

    def __init__(self, folder):
        self.folder, self.sizes, self.refusals, self.is_down = folder, [], 0, False

    def __call__(self, request):
        if self.is_down:
            self.refusals += 1
            return None
        if not (path := self.folder / request.path.lstrip("/")).is_file():
            return Reply(404, {})
        data = path.read_bytes()
        if "Range" not in request.headers:
            self.sizes += [len(data)] * ("/train/" in request.path)
            return Reply(200, {"Content-Length": len(data), "ETag": "1"}, data)
        start, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        self.sizes.append(len(part := data[start : last + 1]))
        return Reply(206, {"Content-Range": f"bytes {start}-{last}/{len(data)}"}, part)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bucket")
    return folder, built(folder, 0)


@pytest.fixture
def x(stored):
    return stored[1]


@pytest.fixture
def bucket(stored, tmp_path, monkeypatch):
    shutil.copytree(stored[0] / "out", tmp_path / "bucket/out")
    with answering(served := Bucket(tmp_path)) as port:
        point_at(monkeypatch, "AWS_ENDPOINT_URL", port)
        served.open = lambda **options: tensorfmt.open_dataset("s3://bucket/out", **options)
        yield served


def epoch(data, **options):
    return np.concatenate([batch["x"] for batch in data.batches(500, **options)])


def entries(cache):
    return sorted(Path(cache, "tensorfmt-cache").glob("*-*"))


def held(cache):
    return sum(path.stat().st_size for path in entries(cache))


def test_each_chunk_is_downloaded_once(bucket, x, tmp_path):
    data = bucket.open(cache=tmp_path / "cache")
    assert (np.sort(epoch(data, seed=1), 0) == np.sort(x, 0)).all()
    assert x.nbytes < sum(bucket.sizes) < 1.01 * x.nbytes
    bucket.sizes.clear()
    for again in (data, pickle.loads(pickle.dumps(data)), bucket.open(cache=tmp_path / "cache")):
        assert (epoch(again) == x).all() and (again[77]["x"] == x[77]).all()
    assert bucket.sizes == []


def flip(path, other):
    path.write_bytes(bytes([(data := path.read_bytes())[0] ^ 1]) + data[1:])


@pytest.mark.parametrize(
    "damage",
    [
        flip,
        lambda path, other: path.write_bytes(path.read_bytes()[:-70]),
        lambda path, other: path.write_bytes(b""),
        lambda path, other: path.write_bytes(other),
        lambda path, other: shutil.rmtree(path.parent, ignore_errors=True),
    ],
)
def test_a_damaged_entry_is_replaced(bucket, x, tmp_path, damage):
    epoch(bucket.open(cache=tmp_path))
    sound = [path.read_bytes() for path in entries(tmp_path)]
    data = bucket.open(cache=tmp_path)
    for number, path in enumerate(entries(tmp_path)):
        damage(path, sound[number - 1])
    assert (epoch(data) == x).all()
    assert [path.read_bytes() for path in entries(tmp_path)] == sound


def test_readers_that_share_a_small_cache_stay_within_it(bucket, x, tmp_path):
    def read(_):
        assert (epoch(bucket.open(cache=tmp_path, cache_size="2.5MiB")) == x).all()
        return held(tmp_path)

    with ThreadPoolExecutor(3) as pool:
        assert all(1 << 20 < size <= 2.5 * 2**20 for size in pool.map(read, range(3)))
    bucket.sizes.clear()
    read(0)
    assert sum(size > 100_000 for size in bucket.sizes) == 2
    bucket.open(cache=tmp_path, cache_size="1.5MiB")
    assert held(tmp_path) <= 1.5 * 2**20


def test_another_dataset_takes_the_room_and_never_the_bytes(bucket, tmp_path):
    epoch(bucket.open(cache=tmp_path, cache_size="5MiB"))
    (mine := tmp_path / "tensorfmt-cache/notes.txt").write_text("kept")
    other = built(tmp_path / "other", 1)
    data = tensorfmt.open_dataset(tmp_path / "other/out", cache=tmp_path, cache_size="5MiB")
    assert (epoch(data) == other).all() and held(tmp_path) <= 5 << 20 and mine.exists()
    shutil.rmtree(tmp_path / "other/out")
    assert (epoch(data) == other).all()


def test_a_cache_that_fails_does_not_stop_the_reader(bucket, x, tmp_path, caplog):
    data = bucket.open(cache=tmp_path)
    (tmp_path / "tensorfmt-cache/incoming").mkdir()
    assert (epoch(data) == x).all() and "cannot add to the cache" in caplog.text


@pytest.mark.parametrize(
    "options",
    [{"cache_size": 9}, {"cache": "s3://b"}, {"cache": __file__}, {"patience": -1}],
    ids=str,
)
def test_wrong_options(stored, options):
    with pytest.raises(tensorfmt.UsageError):
        tensorfmt.open_dataset(stored[0] / "out", **options)


@pytest.mark.parametrize("cached", [False, True])
def test_a_random_read_fetches_only_its_frames(bucket, x, tmp_path, cached):
    options = {"cache": tmp_path} if cached else {}
    data, rows = bucket.open(**options), [0, 3999, 63, 1024, 2047, 3072]
    assert all((data[row]["x"] == x[row]).all() for row in rows)
    assert max(bucket.sizes) < 132_000
    bucket.sizes.clear()
    assert (bucket.open(**options)[rows[0]]["x"] == x[0]).all() and bool(bucket.sizes) != cached
    bucket.sizes.clear()
    assert all((data[row]["x"] == x[row]).all() for row in range(2048, 3072, 16))
    assert len(bucket.sizes) <= 3


def test_a_random_read_is_checked(bucket):
    (shard,) = bucket.folder.glob("bucket/out/*/train/records/*")
    shard.write_bytes((data := shard.read_bytes())[:500] + bytes([data[500] ^ 1]) + data[501:])
    with pytest.raises(tensorfmt.DamagedError, match="checksum"):
        bucket.open()[0]


@pytest.fixture
def quick_retries(monkeypatch):
    import s3fs

    monkeypatch.setattr(failures, "RETRY_DELAYS", ())
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")


def test_an_epoch_outlasts_an_outage(quick_retries, bucket, x, caplog):
    data = bucket.open()
    data[0]
    bucket.is_down = True
    with ThreadPoolExecutor(1) as pool:
        rows = pool.submit(epoch, data)
        wait_until(lambda: bucket.refusals > 8 or rows.done())
        bucket.is_down = False
        assert (rows.result() == x).all()
    assert len({record for record in caplog.records if "Trying again" in record.getMessage()}) == 1


def test_patience_ends_and_a_notebook_does_not_wait(quick_retries, bucket):
    hasty, patient = bucket.open(patience=0.1), bucket.open()
    bucket.is_down = True
    with pytest.raises(tensorfmt.TransientError):
        epoch(hasty)
    assert "float32[256]" in patient._repr_html_()


def test_a_dataset_keeps_the_stores_that_it_was_opened_with(stored, x, monkeypatch):
    def look_up(block):
        lookups.append(block)
        return {"key": "own", "secret": "hunter2", "endpoint_url": f"http://127.0.0.1:{port}"}

    lookups, (parent, name) = [], (stored[0].parent, stored[0].name)
    monkeypatch.setattr(access, "options_in_block", look_up)
    with answering(Bucket(parent)) as port:
        with storage.using({f"s3://{name}": {"block": "secret/own"}}):
            data = tensorfmt.open_dataset(f"s3://{name}/out", patience=0)
        pickled = pickle.dumps(data)
        assert b"hunter2" not in pickled
        for each in (data, pickle.loads(pickled)):
            assert (epoch(each) == x).all() and (each[77]["x"] == x[77]).all()
    assert len(lookups) == 2 and storage.stores_in_use() == {}
