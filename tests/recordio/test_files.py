import gc
import os
import pickle

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt.recordio import Reader, Records, Writer
from tests.recordio.files import KINDS, flipped, some_records, written


def test_every_way_of_writing_gives_the_same_file(tmp_path):
    items = [*some_records(70_000, 100), *some_records(20, 500_000), b"", b""]
    expected = written(tmp_path / "a", items)
    chunked = pa.chunked_array([items[:7], [], items[7:]], pa.binary())
    for given in (iter(items), pa.array(items, pa.large_binary()), chunked, Records.of(items)):
        assert written(tmp_path / "a", given) == expected
    with Writer(tmp_path / "a", "none") as out:
        out.write(items[0])
        out.write_many(items[1:9])
        for item in items[9:]:
            out.write(item)
    assert (tmp_path / "a").read_bytes() == expected
    assert Reader(tmp_path / "a").read_arrow().to_pylist() == items


def test_a_buffer_is_copied_when_it_is_written(tmp_path):
    def refilled(buffer):
        for buffer[0] in b"ab":
            yield buffer

    with Writer(tmp_path / "a") as out:
        out.write_many(refilled(bytearray(1)))
        out.write_many([np.array([1], "<u2"), memoryview(b"c")])
    assert list(Reader(tmp_path / "a")) == [b"a", b"b", b"\1\0", b"c"]


def test_an_exception_leaves_the_old_file_and_nothing_else(tmp_path):
    old = written(tmp_path / "a", [b"old"])
    with pytest.raises(KeyError), Writer(tmp_path / "a") as out:
        out.write_many([bytes(1 << 20)] * 9)
        raise KeyError
    assert os.listdir(tmp_path) == ["a"]
    assert (tmp_path / "a").read_bytes() == old


def test_a_dropped_writer_leaves_nothing(tmp_path):
    Writer(tmp_path / "a").write_many([bytes(1 << 20)] * 9)
    gc.collect()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("bad", [[b"a", "text"], b"ab", pa.array([b"a", None]), pa.array([1])])
def test_a_failed_bulk_write_can_never_be_published(bad, tmp_path):
    out = Writer(tmp_path / "a")
    with pytest.raises(tensorfmt.Error):
        out.write_many(bad)
    with pytest.raises(tensorfmt.UsageError, match="given up"):
        out.close()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "options",
    [
        {"dialect": "padle"},
        {"dialect": "fluid", "compression": "gzip"},
        {"chunk_bytes": 0},
        {"chunk_records": -1},
        {"overwrite": False},
    ],
)
def test_bad_options_are_refused_at_once(options, tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(tensorfmt.UsageError):
        Writer(tmp_path / "a", **options)
    assert os.listdir(tmp_path) == ["a"]


def test_closed_handles_refuse_work(tmp_path):
    with Writer(tmp_path / "a") as out:
        out.write_many([b"a", b"b"])
    out.close()
    with Reader(tmp_path / "a") as reader:
        assert reader.read() == b"a"
    for use in (lambda: out.write(b""), lambda: out.write_many([]), reader.read, lambda: reader[0]):
        with pytest.raises(tensorfmt.UsageError, match="closed"):
            use()


@pytest.mark.parametrize("kind", KINDS)
def test_records_by_number_and_by_range(kind, tmp_path):
    items = some_records(40, 150_000)
    for name, part in (("a-1", items[:30]), ("a-2", []), ("b", items[30:])):
        written(tmp_path / name, part, *kind, chunk_bytes=300_000)
    reader = Reader(f"{tmp_path}/a-*,{tmp_path}/b")
    for number in (0, 17, 3, 31, 29, 30, -1, -40, np.int64(5)):
        assert reader[number] == items[number]
    assert len(reader) == 40
    for part in np.s_[:, 5:35, 28:, -3:, :-38, 9:9, 50:, 1:99:7, 32:27:-2]:
        assert reader[part] == items[part]
    assert reader.read_arrow(29, 32).to_pylist() == items[29:32]
    for number in (40, -41):
        with pytest.raises(IndexError):
            reader[number]
    assert pickle.loads(pickle.dumps(reader))[33] == items[33]


def test_read_gives_none_only_at_the_true_end(tmp_path):
    data = written(tmp_path / "a", [b"", b"b", b"c"], chunk_records=2)
    reader = Reader(tmp_path / "a")
    assert [reader.read() for _ in range(5)] == [b"", b"b", b"c", None, None]
    (tmp_path / "a").write_bytes(data[:-1])
    reader = Reader(tmp_path / "a")
    assert [reader.read(), reader.read(), reader[1]] == [b"", b"b", b"b"]
    for _ in range(3):
        with pytest.raises(tensorfmt.DamagedError):
            reader.read()


def test_a_wrong_count_never_shifts_the_numbers(tmp_path):
    data = written(tmp_path / "a", some_records(9), chunk_records=3)
    (tmp_path / "a").write_bytes(flipped(data, 16))
    with pytest.raises(tensorfmt.DamagedError):
        Reader(tmp_path / "a")[7]


def test_a_file_replaced_under_a_reader_is_noticed(tmp_path):
    written(tmp_path / "a", [b"", b""])
    reader = Reader(tmp_path / "a")
    assert len(reader) == 2
    written(tmp_path / "a", [b"four"])
    with pytest.raises(tensorfmt.StorageError, match="changed"):
        reader[1]


def test_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "!", "a,b", "*"):
        written(tmp_path / name, [name.encode()])
    assert list(Reader(tmp_path / "a,b")) == list(Reader(["a,b"])) == [b"a,b"]
    assert list(Reader(r"[!a],[^a!],\*,a")) == [b"!", b"a", b"*", b"*", b"a"]
    for paths in ("a,", "", [], "a,b", "a, a", "a["):
        with pytest.raises(tensorfmt.NotFoundError):
            Reader(paths)


def test_each_piece_has_its_own_scheme(tmp_path):
    written(tmp_path / "a", [b"disk"])
    with Writer(f"memory://{tmp_path.name}/b") as out:
        out.write(b"memory")
    assert list(Reader(f"memory://{tmp_path.name}/*,{tmp_path}/a")) == [b"memory", b"disk"]
