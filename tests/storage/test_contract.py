"""One suite over a local folder, S3 and GCS."""

import gzip
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import s3fs

import tensorfmt
from tensorfmt import storage
from tensorfmt.storage import failures, ranges, uploads

LARGE = np.random.default_rng(0).bytes(2 * uploads.PART_BYTES + 12345)


def names(matches):
    return [match.name for match in matches]


def test_large_files_go_in_parts_and_come_in_ranges(anywhere, monkeypatch):
    monkeypatch.setattr(ranges, "RANGE_BYTES", 3 << 20)
    with storage.create(url := f"{anywhere}/a/large") as sink:
        for start in range(0, len(LARGE), 3_000_001):
            sink.write(LARGE[start : start + 3_000_001])
        assert not storage.exists(url)
    source = storage.open_input(url)
    assert (
        source.read(5, 9) + source.read(source.size - 2, source.size + 9) == LARGE[5:9] + LARGE[-2:]
    )
    with source.open(7) as stream:
        assert stream.read() == LARGE[7:]
        stream.seek(100)
        assert stream.read(3) == LARGE[100:103]


@pytest.mark.parametrize("size", [0, 10, len(LARGE)])
def test_a_failed_write_leaves_what_was_there(anywhere, size):
    storage.write_bytes(url := f"{anywhere}/file", b"old")
    with pytest.raises(KeyboardInterrupt), storage.create(url) as sink:
        sink.write(LARGE[:size])
        raise KeyboardInterrupt
    del sink
    assert storage.read_bytes(url) == b"old"
    assert [file.url for file in storage.list_files(anywhere)] == [url]


def test_listings_and_fingerprints_are_never_stale(anywhere):
    storage.write_bytes(url := f"{anywhere}/file", b"one")
    (first,) = storage.list_files(anywhere)
    assert first == storage.stat(url)
    storage.write_bytes(url, b"two")
    storage.write_bytes(f"{anywhere}/new", b"")
    second, new = storage.list_files(anywhere)
    assert (second.fingerprint != first.fingerprint, new.size) == (True, 0)


def test_patterns(anywhere):
    for name in [
        "d/b-2.csv",
        "d/b-10.csv",
        "d/B.csv",
        "d/.hidden.csv",
        "d/_SUCCESS",
        "d/e/c.csv",
        "d2/x.csv",
    ]:
        storage.write_bytes(f"{anywhere}/{name}", b"1")
    assert names(storage.find("d/*.csv", anywhere)) == ["B.csv", "b-10.csv", "b-2.csv"]
    assert names(storage.find("d", anywhere)) == ["B.csv", "b-10.csv", "b-2.csv", "e/c.csv"]
    assert names(storage.find("**/[cx].csv", anywhere)) == ["d/e/c.csv", "d2/x.csv"]
    assert names(storage.find("*/?.csv", anywhere, [f"{anywhere}/d"])) == ["d2/x.csv"]
    assert [m.wildcards for m in storage.find("d/[!B]-*.csv", anywhere)] == [
        ("b", "10"),
        ("b", "2"),
    ]
    assert storage.find("../d/B.csv", f"{anywhere}/d2")[0].file.url == f"{anywhere}/d/B.csv"
    with pytest.raises(tensorfmt.NotFoundError, match="no file matches"):
        storage.find("d/*.tsv", anywhere)


def test_links_moves_and_removals(anywhere):
    storage.write_bytes(f"{anywhere}/a/x", b"1")
    storage.link(f"{anywhere}/a/x", f"{anywhere}/a/deep/y")
    storage.move_folder(f"{anywhere}/a", f"{anywhere}/b")
    storage.remove(f"{anywhere}/b/x")
    storage.remove(f"{anywhere}/b/x")
    assert [file.url for file in storage.list_files(anywhere)] == [f"{anywhere}/b/deep/y"]
    with pytest.raises(tensorfmt.NotFoundError):
        storage.link(f"{anywhere}/b/x", f"{anywhere}/c")


@pytest.mark.parametrize("anywhere", ["local", "s3"], indirect=True)
def test_no_update_is_lost(anywhere):
    def add():
        for _ in range(5):
            storage.update(f"{anywhere}/count", lambda old: (old or b"") + b"+", f"{anywhere}/lock")

    threads = [threading.Thread(target=add) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert storage.read_bytes(f"{anywhere}/count") == b"+" * 15


def test_a_missing_bucket_gets_a_plain_message(s3, gcs):
    for bucket in (s3, gcs):
        with pytest.raises(tensorfmt.NotFoundError, match="bucket"):
            storage.find(f"{bucket}-absent/*.csv")
    with pytest.raises(tensorfmt.NotFoundError, match="bucket does not exist"):
        storage.write_bytes(f"{s3}-absent/x", b"1")


def test_a_refusal_gets_a_plain_message(s3):
    denial = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:PutObject",
        "Resource": f"arn:aws:s3:::{s3[5:]}/*",
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [denial]})
    s3fs.S3FileSystem().call_s3("put_bucket_policy", Bucket=s3[5:], Policy=policy)
    with pytest.raises(tensorfmt.StorageError, match="permission denied"):
        storage.write_bytes(f"{s3}/x", b"1")


def test_a_missing_extra_gets_a_plain_message():
    program = "import sys; sys.modules['s3fs'] = None; from tensorfmt.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "inspect", "s3://b/k"], capture_output=True, text=True
    )
    assert (done.returncode, "[s3]" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@b/k", "s3://key:hun/ter2@b/k", "https://h/k?X-Amz-Signature=hunter2"]
)
def test_credentials_in_a_url_are_refused_unrepeated(url):
    with pytest.raises(tensorfmt.UsageError, match="credentials") as caught:
        storage.normalize(url)
    assert "ter2" not in str(caught.value)


def test_only_failures_that_may_pass_are_retried(monkeypatch):
    monkeypatch.setattr(failures, "RETRY_DELAYS", (0, 0))
    for failure, tries, kind in [
        (ConnectionResetError(), 3, tensorfmt.TransientError),
        (PermissionError(), 1, storage.DeniedError),
    ]:
        calls = []

        def request(failure=failure, calls=calls):
            calls.append(1)
            raise failure

        with pytest.raises(tensorfmt.Error) as caught, failures.explained("s3://b/k", "read"):
            failures.retry(request)
        assert (len(calls), type(caught.value)) == (tries, kind)


def test_a_local_file_is_synced_before_it_appears(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, (tmp_path / "f").exists()))
    )
    storage.write_bytes(str(tmp_path / "quick"), b"1", durable=False)
    storage.write_bytes(str(tmp_path / "f"), b"1")
    assert synced == [((tmp_path / "f").stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_cut_gzip_is_an_error(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1,2\n" * 100)[:-5])
    with (
        pytest.raises(tensorfmt.DataError, match="gzip"),
        storage.open_input(tmp_path / "a.gz").open_unpacked() as stream,
    ):
        stream.read()
