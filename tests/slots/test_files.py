from random import Random

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import DamagedError, DataError, Error, UsageError, columns, recordio, slots
from tensorfmt.formats.slots import SlotSpec
from tests.slots import plain
from tests.slots.plain import words


def served(provider, size):
    return list(iter(lambda: provider.getNextBatch(size), slots.END_MARKER))


def ids_in(provider, size=64):
    batches = [slots.decode_batch(provider.header, data) for data in served(provider, size)]
    return np.concatenate([batch.slots[0].ids for batch in batches]).tolist()


def numbered(path, ids, **options):
    rows = columns.batch_of({"id": pa.array(ids, pa.int32())})
    plain.write(path, [rows], [SlotSpec("id", "index", 10_000)], 10, **options)
    return path


def test_files_convert_back_byte_for_byte(tmp_path):
    random, first, second = Random(5), tmp_path / "a.slots", tmp_path / "b.slots"
    for _ in range(40):
        *_, rows, specs = plain.random_table(random, random.randint(0, 30))
        compression = random.choice(["none", "snappy", "gzip"]) if len(rows) else "snappy"
        plain.write(first, [rows], specs, random.randint(1, 9), compression=compression)
        reader = plain.reader_of(first, "slots")
        plain.write_as(second, "slots", reader.schema, reader.batches())
        assert second.read_bytes() == first.read_bytes()
        found = pa.Table.from_batches(reader.batches(), reader.schema)
        assert found.column_names == [f"slot{i}" for i in range(len(specs))]
        if found.schema.types[0] == rows.schema.types[0]:
            assert found[0].to_pylist() == rows[0].to_pylist()


def test_reading_starts_at_any_mark(tmp_path):
    reader = plain.reader_of(numbered(tmp_path / "a", range(95), chunk_bytes=100), "slots")
    rows, seek_points = reader.survey(1)
    assert rows == 95 and len(seek_points) == 5
    for mark in seek_points:
        ids = plain.joined(block.batch[0].to_pylist() for block in reader.blocks(mark))
        assert ids == list(range(mark.row, 95))


def test_slots_follow_from_options_metadata_and_types(tmp_path):
    x, path = columns.from_numpy(np.ones((2, 3), np.uint8)), tmp_path / "a"
    rows = pa.record_batch({"x": x, "y": [1, 2], "s": ["a", "b"], "w": [0.5, 1]})
    with pytest.raises(UsageError, match="needs a dim"):
        plain.write_as(path, "slots", rows.schema, [rows])
    plain.write_as(path, "slots", rows.schema, [rows], slots="y:index:3", size=1)
    assert plain.records_of(path)[0] == words(4, 0, 0, 3, 3, 3, 6, 1, 0, 1)
    assert len(plain.records_of(path)) == 3
    plain.write_as(path, "slots", rows.schema, [rows], slots="y:sparse:3,x:dense,s:none,w:none")
    assert plain.records_of(path)[0] == words(2, 0, 1, 3, 0, 3)
    gaps = pa.record_batch({"w": [0.5, None]})
    with pytest.raises(DataError, match=r"row 2, column w.*no nulls"):
        plain.write_as(path, "slots", gaps.schema, [gaps])


def test_cut_and_flipped_files_give_the_right_rows_or_an_error(tmp_path):
    path = numbered(tmp_path / "a", range(25))
    data, between_chunks = path.read_bytes(), plain.chunks_of(path)[1].offset
    cut = [data[:end] for end in range(len(data)) if end != between_chunks]
    flipped = [data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in range(len(data))]
    for variant in cut + flipped:
        path.write_bytes(variant)
        with pytest.raises(Error):
            list(plain.reader_of(path, "slots").batches())


def test_sub_sequences_must_be_in_all_batches_or_none(tmp_path):
    with recordio.Writer(tmp_path / "a") as out:
        flat = words(1, 1, 0, 1, 0)
        out.write_many([words(1, 1, 3, 1), flat, flat + words(1, 0)])
    with pytest.raises(DamagedError, match="some batches"):
        list(plain.reader_of(tmp_path / "a", "slots").batches())


def test_the_provider_serves_any_size_across_batches_and_files(tmp_path):
    random = Random(7)
    for _ in range(25):
        kinds, depths, values, rows, specs = plain.random_table(random, 23)
        for name, part in ("a", rows[:0]), ("b", rows[:9]), ("c", rows[9:]):
            plain.write(tmp_path / name, [part], specs, 4, chunk_bytes=200)
        provider = slots.SlotProvider(tmp_path / "a", str(tmp_path / "[bc]"))
        assert provider.getHeader() == plain.records_of(tmp_path / "a")[0]
        for size in 1, 5, 100:
            assert served(provider, size) == [
                plain.encode(kinds, depths, [slot[at : at + size] for slot in values])
                for at in range(0, 23, size)
            ]
            assert provider.getNextBatch(size) == slots.END_MARKER
            provider.reset()
        in_order = served(provider, 1)
        provider.shuffle(1)
        assert sorted(served(provider, 1)) == sorted(in_order)


def test_shuffling_is_seeded_and_reaches_past_its_window(tmp_path):
    files = [numbered(tmp_path / f"{i}", range(i, i + 1000), chunk_bytes=100) for i in (0, 1000)]
    provider = slots.SlotProvider(*files, window=1000)
    with pytest.raises(UsageError, match="seed"):
        provider.shuffle()
    provider.shuffle(3)
    first = ids_in(provider)
    assert sorted(first) == list(range(2000))
    assert max(first[:100]) - min(first[:100]) > 1000 and (np.diff(first) == 1).mean() < 0.05
    provider.reset()
    assert ids_in(provider, 7) == first
    provider.shuffle()
    assert ids_in(provider) != first
    other = slots.SlotProvider(*files, window=1000, seed=3)
    other.shuffle()
    assert ids_in(other) == first


def test_the_provider_never_takes_damage_for_the_end(tmp_path):
    path = numbered(tmp_path / "a", range(100), chunk_bytes=100)
    path.write_bytes(path.read_bytes()[:-3])
    provider = slots.SlotProvider(path)
    with pytest.raises(DamagedError):
        served(provider, 10)
    with pytest.raises(Error, match="earlier call failed"):
        provider.getNextBatch(10)


def test_the_provider_refuses_files_with_other_slots(tmp_path):
    rows = columns.batch_of({"x": pa.array([1.0])})
    plain.write(tmp_path / "b", [rows], [SlotSpec("x", "dense")], 1)
    with pytest.raises(DataError, match="slots differ"):
        slots.SlotProvider(numbered(tmp_path / "a", [1]), tmp_path / "b")
