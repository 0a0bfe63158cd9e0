"""What every registered format promises. A new format adds one row to ``CASES``."""

import gzip
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import columns, storage
from tensorfmt.columns.nesting import Nesting
from tensorfmt.formats import registry
from tensorfmt.formats.base import START, Pick
from tensorfmt.formats.schema import TypeParts, describe, parts_of
from tests.formats import files
from tests.formats.random_columns import FORMS, random_batch


def tensor(rows):
    values = np.random.default_rng(0).standard_normal((rows, 3), np.float32)
    return columns.batch_of({"values": columns.from_numpy(values)})


def made_of(*forms):
    return partial(random_batch, forms)


def sequences(rows):
    ids = pa.array([[row + 1] * (row % 3 + 1) for row in range(rows)], pa.list_(pa.uint64()))
    return columns.batch_of({"ids": ids})


def labelled_features(rows):
    features = [[{"id": i, "value": row / 7} for i in range(row % 3)] for row in range(rows)]
    sparse = pa.array(features, columns.sparse_type(pa.int64(), pa.float64()))
    return columns.batch_of({"label": pa.array(np.arange(rows) / 3), "features": sparse})


def labelled_payloads(rows):
    batch = random_batch(
        [TypeParts("float32"), TypeParts("uint64"), TypeParts("uint64"), TypeParts("binary")], rows
    )
    return batch.rename_columns(["label", "id", "id2", "payload"])


def labelled_tensors(rows):
    batch = random_batch([TypeParts("float32", (3,)), TypeParts("int32")], rows)
    return batch.rename_columns(["features", "label"])


class Case(NamedTuple):
    batch: object  # makes that many rows of columns that the format holds
    read: dict = {}  # noqa: RUF012
    write: dict = {}  # noqa: RUF012
    typed: bool = False  # the file states its types, so `read` suits any file
    checksummed: bool = False  # a changed bit is always noticed
    framed: bool = False  # a cut is always noticed


RAW = {"dtype": "float32", "shape": (-1, 3)}
MIXED = made_of(TypeParts("float32", (2, 3)), TypeParts("int64", lists=1), TypeParts("string"))
FEATURES = "c0:float32[2,3],c1:list<int64>,c2:string"
CASES = {
    "rml-csv": Case(tensor, typed=True),
    "rml-csv-raw": Case(tensor, RAW),
    "rml-bin": Case(tensor, RAW),
    "rml-hex": Case(tensor, RAW),
    "csv": Case(tensor, {"header": True, "dtype": "float32"}),
    "jsonl": Case(
        made_of(TypeParts("float64", (2,)), TypeParts("int64"), TypeParts("string", lists=1))
    ),
    "arrow": Case(MIXED, typed=True, framed=True),
    "parquet": Case(MIXED, write={"row_group": "1KiB"}, typed=True, framed=True),
    "npy": Case(tensor, typed=True, framed=True),
    "safetensors": Case(
        made_of(TypeParts("int8"), TypeParts("float32", (2,))), typed=True, framed=True
    ),
    "recordio": Case(MIXED, write={"chunk": "1KiB"}, typed=True, checksummed=True, framed=True),
    "slots": Case(tensor, write={"size": 16}, typed=True, checksummed=True),
    "multislot": Case(sequences, {"slots": "ids:uint64"}),
    "paddlerec": Case(sequences, {"slots": "ids:uint64"}),
    "paddle-tensor": Case(made_of(TypeParts("int64", (2,), lists=2)), typed=True, framed=True),
    "libsvm": Case(labelled_features, {"base": 1}, {"base": 1}),
    "mxnet": Case(labelled_payloads, framed=True),
    "sagemaker": Case(labelled_tensors, typed=True),
    "tfrecord": Case(MIXED, {"features": FEATURES}, checksummed=True),
}


WRITTEN = [name for name in registry.FORMATS if name != "files"]


class Subject:
    def __init__(self, name, folder):
        self.name, self.case, self.folder = name, CASES[name], folder
        self.path = folder / f"a{registry.FORMATS[name].suffixes[0]}"

    def write(self, batch, url=None, **how):
        return files.write(self.name, url or self.path, batch, **how, **self.case.write)

    def reader(self, url=None):
        return files.reader(self.name, url or self.path, **self.case.read)

    def read(self, url=None):
        return rows_of(files.read(self.name, url or self.path, **self.case.read))

    def stored(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}


@pytest.fixture(params=WRITTEN)
def subject(request, tmp_path):
    return Subject(request.param, tmp_path)


def rows_of(table):
    """Values without names, which not every format stores."""
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def rows_in(blocks):
    return [row for block in blocks for row in rows_of(block.batch)]


@pytest.mark.parametrize("rows", [1, 200])
def test_rows_come_back(subject, rows):
    batch = subject.case.batch(rows)
    subject.write(batch)
    reader = subject.reader()
    assert subject.read() == rows_of(batch)
    assert all(map(parts_of, reader.schema.types))
    assert reader.known_rows() in (None, rows)
    assert rows / 2 <= reader.estimate_rows() <= rows * 2
    assert isinstance(reader.details(), dict)


def test_no_rows(subject):
    subject.write(subject.case.batch(0))
    assert subject.read() == []
    assert subject.reader().survey(1).rows == 0


def test_bytes_follow_from_the_rows_alone(subject):
    subject.write(subject.case.batch(200))
    whole = subject.stored()
    subject.write(subject.case.batch(200), step=7, counted=False)
    assert subject.stored() == whole


def test_columns_that_could_be_null_but_are_not_are_written(subject):
    batch = subject.case.batch(5)
    schema = pa.schema(field.with_nullable(True) for field in batch.schema)
    subject.write(pa.RecordBatch.from_arrays(batch.columns, schema=schema))
    assert subject.read() == rows_of(batch)


def items_of(column):
    items = Nesting(column).items
    if columns.is_text(items.type):
        return items.cast(pa.binary()).to_pylist()
    return columns.to_numpy(items).tolist() if columns.fixed_layout(items.type) else items


def test_any_type_is_kept_or_refused_with_nothing_written(subject):
    dated = columns.batch_of({"when": pa.array([1, 2], pa.timestamp("ms"))})
    untyped = pa.record_batch({"nothing": pa.nulls(2)})
    for batch in [dated, untyped, *(random_batch([form], 6) for form in FORMS)]:
        before = subject.stored()
        try:
            subject.write(batch)
        except tensorfmt.Error as refusal:
            assert refusal.remedy
            assert subject.stored() == before
            continue
        if subject.case.typed:
            back = pa.concat_batches(list(subject.reader().batches()))
            assert len(back) == len(batch)
            assert items_of(back[0]) == items_of(batch[0]), describe(batch[0].type)


def test_a_null_is_kept_or_refused_with_nothing_written(subject):
    batch = subject.case.batch(20)
    gaps = pa.array(np.arange(20), mask=np.arange(20) == 17)
    batch = pa.record_batch([column.take(gaps) for column in batch], names=batch.schema.names)
    try:
        subject.write(batch, step=5)
    except tensorfmt.Error:
        assert subject.stored() == {}
    else:
        (block, *_) = subject.reader().blocks()
        assert block.bad_rows or subject.read() == rows_of(batch)


def test_a_failing_source_leaves_nothing(subject):
    batch = subject.case.batch(20)

    class Failing:
        schema = batch.schema

        def __len__(self):
            return 40

        def slice(self, first, count):
            if first:
                raise tensorfmt.DataError("the source is cut short")
            return batch

    with pytest.raises(tensorfmt.DataError, match="the source is cut short"):
        subject.write(Failing(), step=20)
    assert subject.stored() == {}


@pytest.mark.parametrize("step", [1, 1000, 1 << 30])
def test_marks_agree_with_blocks(subject, step):
    batch = subject.case.batch(200)
    subject.write(batch)
    reader = subject.reader()
    rows, seek_points = reader.survey(step)
    assert (rows, seek_points[0]) == (200, START)
    assert [mark.row for mark in seek_points] == sorted(mark.row for mark in seek_points)
    for mark in seek_points[:: len(seek_points) // 5 + 1]:
        assert rows_in(reader.blocks(mark)) == rows_of(batch)[mark.row :]


def test_a_pick_gives_its_column(subject):
    subject.write(subject.case.batch(20))
    reader = subject.reader()
    last = len(reader.schema) - 1
    picks = [
        Pick("chosen", (range(3),), "float32") if subject.name == "csv" else Pick("chosen", (last,))
    ]
    blocks = list(reader.pick(picks))
    assert blocks[0].batch.schema == reader.picked_schema(picks)
    assert blocks[0].batch.schema.names == ["chosen"]
    assert rows_in(blocks) == [row[last:] for row in subject.read()]


def test_a_cut_or_a_flip_gives_rows_or_an_error(subject):
    batch = subject.case.batch(6)
    subject.write(batch)
    data, rng = subject.path.read_bytes(), np.random.default_rng(0)
    for at in rng.permutation(len(data))[:120]:
        flipped = bytearray(data)
        flipped[at] ^= 1 << rng.integers(8)
        for damaged, noticed in (
            (data[:at], subject.case.framed),
            (flipped, subject.case.checksummed),
        ):
            subject.path.write_bytes(damaged)
            with suppress(tensorfmt.Error):
                subject.reader().survey(1)
                subject.reader().details()
            with suppress(tensorfmt.Error):
                assert subject.read() == rows_of(batch) or not noticed


def test_any_store_serves(subject):
    batch = subject.case.batch(20)
    url = subject.write(batch, f"memory://contract/{subject.name}/{subject.path.name}")
    assert subject.read(url) == rows_of(batch)
    storage.remove_folder(storage.parent(url))


def test_convert_reaches_it_with_gzip_or_refuses_that(subject):
    batch, case = subject.case.batch(20), subject.case
    source = files.write("arrow", subject.folder / "source.arrow", batch)
    convert = partial(tensorfmt.convert, source, target_format=subject.name, write=case.write)
    packed = Path(f"{subject.path}.gz")
    if registry.FORMATS[subject.name].compressible:
        assert convert(packed).rows == convert(subject.path).rows == 20
        assert gzip.decompress(packed.read_bytes()) == subject.path.read_bytes()
        assert subject.read(packed) == rows_of(batch)
        for other in (f"{subject.path}{suffix}" for suffix in (".zst", ".bz2", ".xz")):
            convert(other)
            assert subject.read(other) == rows_of(batch)
            assert subject.reader(other).survey(1).rows == 20
            assert 10 <= subject.reader(other).estimate_rows() <= 40
    else:
        with pytest.raises(tensorfmt.UsageError):
            convert(packed)


def test_parts_join_again(subject):
    batch, case, parts = subject.case.batch(20), subject.case, subject.folder / "parts"
    source = files.write("arrow", subject.folder / "source.arrow", batch)
    tensorfmt.convert(source, parts, target_format=subject.name, write=case.write, shard_size=150)
    tensorfmt.convert(parts, source, source_format=subject.name, read=case.read, overwrite=True)
    assert rows_of(files.read("arrow", source)) == rows_of(batch)
