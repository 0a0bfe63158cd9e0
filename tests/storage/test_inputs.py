"""What counts as an input: leftovers, open writers and content."""

import errno
import fcntl
import os
import threading

import pytest
import xxhash

import tensorfmt
from tensorfmt import storage
from tensorfmt.storage import writers

LEFTOVERS = """
    _temporary/0/_temporary/attempt_1/part-0.csv _SUCCESS _metadata _common_metadata _started_12
    _committed_12 _spark_metadata/0 _delta_log/0.json _tmp.-ext-10000/000000_0 __MACOSX/a.csv
    a.csv._COPYING_ a.csv.tmp A.TMP a.csv~ a.csv.~1~ #a.csv# ~$a.csv a.csv.bak a.csv.orig a.csv.swp
    a.csv.crdownload a.csv.part a.csv.download/a.csv a.csv_.gstmp a.csv.crc day_$folder$ Thumbs.db
    a.csv:Zone.Identifier t/_old/part-0.csv t/_part-1.csv t/x=1/_SUCCESS a.csv.1aB2c3D4
""".split()  # noqa: SIM905
DATA = """
    a.csv _train.csv _x7Qk.jpg _background_noise_/a.wav _temperature/a.csv _col=1/a.csv tmp/a.csv
    t/part-0.csv t/_tmp=1/part-0.csv a.tmp.csv a~b.csv train.orig part-00000 metadata
    b.csv.20270102 shard.0000000a
""".split()  # noqa: SIM905


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("1\n")


def found(pattern, folder, **options):
    return {match.name for match in storage.find(pattern, str(folder), **options)}


@pytest.mark.parametrize("pattern", [".", "**", "**/*"])
def test_leftovers_are_left_out_and_named(tmp_path, pattern):
    fill(tmp_path, set(LEFTOVERS + DATA) - {"_col=1/a.csv", "part-00000"})
    left_out = {}
    data = found(pattern, tmp_path, on_left_out=left_out.__setitem__)
    assert data == set(DATA) - {"_col=1/a.csv", "part-00000"}
    assert set(left_out) == {str(tmp_path / name) for name in LEFTOVERS}
    assert "download" in left_out[str(tmp_path / "a.csv.part")]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*.tmp", {"a.csv.tmp"}),
        ("a.csv*", {"a.csv"}),
        ("*.csv", {"a.csv", "_train.csv", "a.tmp.csv", "a~b.csv"}),
        ("t/*.csv", {"part-0.csv", "_part-1.csv"}),
        ("*/a.csv", {"_col=1/a.csv", "tmp/a.csv"}),
        ("*/_old/*", {"t/_old/part-0.csv"}),
        ("_temporary/0/_temporary", {"attempt_1/part-0.csv"}),
        ("_metadata", {"_metadata"}),
    ],
)
def test_a_pattern_gets_what_it_spells_out(tmp_path, pattern, names):
    fill(tmp_path, LEFTOVERS + DATA)
    assert found(pattern, tmp_path) == names


def test_nothing_is_left_out_silently(tmp_path, caplog):
    fill(tmp_path, ["0.part", "_SUCCESS"])
    with pytest.raises(tensorfmt.NotFoundError, match=r"leftovers, such as .*0\.part"):
        found(".", tmp_path)
    fill(tmp_path, ["a.csv"])
    assert found(".", tmp_path) == {"a.csv"}
    assert "0.part" in caplog.text and "more" not in caplog.text


@pytest.mark.skipif(not hasattr(fcntl, "F_SETLEASE"), reason="needs Linux")
def test_an_open_file_is_awaited_and_then_refused(tmp_path, monkeypatch):
    with open(path := str(tmp_path / "a.csv"), "wb", buffering=0) as writer:
        writer.write(b"1234")
        listed = [storage.stat(path)]
        with monkeypatch.context() as patch, pytest.raises(tensorfmt.DataError, match="still open"):
            patch.setattr(writers, "WAIT_SECONDS", 0.1)
            storage.require_closed(listed)
        threading.Timer(0.2, lambda: (writer.write(b"5\n"), writer.close())).start()
        assert [file.size for file in storage.require_closed(listed)] == [6]


def test_without_a_lease_a_file_must_have_been_quiet(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EACCES, "another user's file")

    fill(tmp_path, ["a.csv"])
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(writers, "WAIT_SECONDS", 0)
    monkeypatch.setattr(writers, "QUIET_SECONDS", 60)
    files = [storage.stat(str(tmp_path / "a.csv"))]
    with pytest.raises(tensorfmt.DataError, match="still open"):
        storage.require_closed(files)
    os.utime(files[0].url, (1, 1))
    assert storage.require_closed(files) == files


def test_the_digest_goes_by_content(anywhere):
    digests = []
    for content in (b"one" * 400_000, b"two" * 400_000, b"one" * 400_000):
        storage.write_bytes(url := f"{anywhere}/file", content)
        digests.append(storage.content_digest(storage.list_files(anywhere)[0]))
        assert digests[-1] == storage.content_digest(storage.stat(url))
    assert digests[0] == digests[2] != digests[1]
    if storage.is_local(anywhere):
        assert digests[0] == f"xxh3_128:{xxhash.xxh3_128_hexdigest(content)}"
