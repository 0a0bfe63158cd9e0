import threading
import time
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt.formats.arrow import stand_ins
from tensorfmt.formats.arrow.lending import lending
from tensorfmt.formats.arrow.nested import viewed
from tests.formats.arrow.every_type import COLUMNS, NESTINGS, type_with_format
from tests.formats.files import read, reader, write
from tests.formats.random_columns import FORMS, random_batch


def stream(path, *batches):
    with pa.ipc.new_stream(path, batches[0].schema) as out:
        for batch in batches:
            out.write_batch(batch)
    return path


def by_both_ways(folder, *batches):
    """What the batches become in an Arrow file, directly and by way of Parquet."""
    source = stream(folder / "a.arrows", *batches)
    tensorfmt.convert(source, folder / "direct.arrow")
    tensorfmt.convert(source, folder / "a.parquet")
    tensorfmt.convert(folder / "a.parquet", folder / "back.arrow")
    assert pq.read_metadata(folder / "a.parquet").num_rows == sum(map(len, batches))
    return [pa.ipc.open_file(folder / name).read_all() for name in ("direct.arrow", "back.arrow")]


def values(data):
    """Comparable also where Python has no such date or decimal, and with repeated names."""
    plain = stand_ins.noted(data.schema, stand_ins.for_validation)
    batches = data.to_batches() if isinstance(data, pa.Table) else [data]
    return [value(cell) for batch in batches for cell in viewed(batch, plain).column(0)]


def value(cell):
    if not cell.is_valid:
        return None
    if isinstance(cell, pa.StructScalar):
        return [value(cell[position]) for position in range(len(cell))]
    if isinstance(cell, pa.ListScalar):
        return [value(item) for item in cell.values]
    return cell.value if pa.types.is_timestamp(cell.type) else cell.as_py()


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_every_type_is_kept(kind, nesting, tmp_path):
    batch = pa.record_batch({"x": NESTINGS[nesting](COLUMNS[kind])})
    for table in by_both_ways(tmp_path, batch, batch[:0], batch[1:]):
        assert table.schema == batch.schema
        assert values(table) == values(batch) + values(batch[1:])
    usual = reader("parquet", tmp_path / "a.parquet")
    assert all(block.batch.schema == usual.schema for block in usual.blocks())


@pytest.mark.parametrize(("code", "bits"), [(b"tiM", 32), (b"tiD", 64)])
def test_intervals_without_a_python_array_are_kept(code, bits, tmp_path):
    numbers = pa.array([1, None, -3], f"int{bits}")
    plain = pa.record_batch({"x": numbers, "y": pa.ListArray.from_arrays([0, 1, 1, 3], numbers)})
    type_ = type_with_format(code)
    batch = viewed(plain, pa.schema({"x": type_, "y": pa.list_(type_)}))
    for table in by_both_ways(tmp_path, batch):
        assert table.equals(pa.Table.from_batches([batch]))


def test_names_metadata_and_rows_without_columns_are_kept(tmp_path):
    fields = [pa.field("x", pa.int8(), False, {"unit": "m"}), pa.field("x", pa.date64())]
    batch = pa.record_batch([[1], [0]], pa.schema(fields, {"origin": "a survey"}))
    for table in by_both_ways(tmp_path, batch):
        assert table.equals(pa.Table.from_batches([batch]))
        assert (table.schema.metadata, table.field(0).metadata) == (
            batch.schema.metadata,
            {b"unit": b"m"},
        )
    (tmp_path / "none").mkdir()
    nothing = batch.replace_schema_metadata().select([])
    assert [table.shape for table in by_both_ways(tmp_path / "none", nothing)] == [(1, 0)] * 2


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("words", ["abcdefgh", range(8), [[n] for n in range(8)]])
def test_dictionaries_may_change(words, nesting, tmp_path):
    def part(start, count):
        indices = pa.array([n % count if count else None for n in range(4)], pa.int8())
        column = pa.DictionaryArray.from_arrays(indices, pa.array(list(words))[start:][:count])
        return pa.record_batch({"x": NESTINGS[nesting](column)})

    batches = [part(0, 0), part(0, 2), part(1, 3), part(0, 1), part(5, 3)]
    for table in by_both_ways(tmp_path, *batches):
        assert table.schema == batches[0].schema
        assert values(table) == [cell for batch in batches for cell in values(batch)]


def test_more_values_than_the_indices_count_need_a_stream(tmp_path):
    type_ = pa.dictionary(pa.int8(), pa.string())
    words = [[f"{part}-{n}" for n in range(100)] for part in range(2)]
    source = stream(
        tmp_path / "a.arrows", *(pa.record_batch({"x": pa.array(w, type_)}) for w in words)
    )
    with pytest.raises(tensorfmt.DataError, match="'stream': True"):
        tensorfmt.convert(source, tmp_path / "b.arrow")
    tensorfmt.convert(source, tmp_path / "b.parquet")
    tensorfmt.convert(tmp_path / "b.parquet", tmp_path / "b.arrow", write={"stream": True})
    table = pa.ipc.open_stream(tmp_path / "b.arrow").read_all()
    assert (table["x"].type, table["x"].to_pylist()) == (type_, words[0] + words[1])


def test_a_late_date_with_a_time_is_not_cut(tmp_path):
    batches = [pa.record_batch({"x": pa.array([ms]).view(pa.date64())}) for ms in (0, 1)]
    with pytest.raises(tensorfmt.DataError, match="would cut a date"):
        tensorfmt.convert(stream(tmp_path / "a.arrows", *batches), tmp_path / "a.parquet")


def test_slices_of_views_do_not_each_store_all_the_text(tmp_path):
    texts = pa.array([f"{n:01000}" for n in range(8000)], pa.string_view())
    assert tensorfmt.convert({"x": texts}, tmp_path / "a.arrow").bytes < 1.1 * texts.nbytes


def test_a_column_that_another_program_changed_is_read_as_it_is(tmp_path):
    tensorfmt.convert({"x": np.ones((1, 2, 2), np.int8)}, tmp_path / "a.parquet")
    field = pq.read_schema(tmp_path / "a.parquet").field("x").with_type(pa.string())
    pq.write_table(pa.table([["a"]], pa.schema([field])), tmp_path / "b.parquet")
    assert read("parquet", tmp_path / "b.parquet").to_pydict() == {"x": ["a"]}


def test_reading_ends_only_when_pyarrows_threads_have_let_go(tmp_path):
    def hold(file):
        time.sleep(0.05)

    (tmp_path / "a").write_bytes(b"no footer")
    with (tmp_path / "a").open("rb") as stream_:
        with lending(stream_, 9) as file:
            held = [file()]
            gone = weakref.ref(held[0])
            threading.Thread(target=lambda: hold(held.pop())).start()
        assert gone() is None


@pytest.mark.slow
def test_hugging_face_datasets_opens_what_is_exported(tmp_path):
    datasets = pytest.importorskip("datasets")
    batch = random_batch(FORMS, 5)
    url = write("parquet", tmp_path / "a.parquet", batch)
    loaded = datasets.Dataset.from_parquet(url, cache_dir=str(tmp_path / "cache"))
    assert (loaded.num_rows, loaded.column_names) == (5, batch.schema.names)
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    tensorfmt.convert({"image": images}, tmp_path / "b.parquet")
    loaded = datasets.Dataset.from_parquet(str(tmp_path / "b.parquet"), cache_dir=str(tmp_path))
    assert loaded[:]["image"] == images.tolist()
    loaded.to_parquet(tmp_path / "c.parquet")
    assert np.array_equal(tensorfmt.read_tensor(tmp_path / "c.parquet"), images)
