"""The main job: what a build stores, byte for byte."""

import gzip
import json
import struct

import cramjam
import numpy as np
import pytest
import xxhash

import tensorfmt
from tensorfmt import columns, recordio, slots
from tensorfmt.formats.convert import open_rows
from tests.projects import DUMPS, NAMED_TABLE, TABLE, X_AND_Y, dump_text, numbers, table_text

SMALL_SHARDS = '[shards]\nsize = "16KiB"\nchunk = "4KiB"\n'


def records_by_hand(path):
    """A second decoder, from the documented layout alone."""
    data, at = path.read_bytes(), 0
    while at < len(data):
        magic, _, compressor, size, count = struct.unpack_from("<5I", data, at)
        assert magic == 0x01020304
        unpack = [bytes, cramjam.snappy.decompress, gzip.decompress][compressor]
        body, at = bytes(unpack(data[at + 20 : at + 20 + size])), at + 20 + size
        for _ in range(count):
            (length,) = struct.unpack_from("<I", body)
            yield body[4 : 4 + length]
            body = body[4 + length :]
        assert not body


def assert_holds(project, x, y):
    stored = project.read()
    assert stored["x"].dtype == x.dtype
    assert stored["x"].shape == x.shape
    assert stored["x"].tobytes() == x.tobytes()
    assert stored["y"].tolist() == y.tolist()


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip"])
def test_dumps_become_the_documented_files(project, compression):
    x, y = numbers(70, 6)
    project.write("x-0.csv", dump_text(x.reshape(70, 2, 3)))
    project.write("y-0.csv", dump_text(y))
    summary = project.build(f'{DUMPS}[shards]\ncompression = "{compression}"')

    manifest, train = project.manifest, project.manifest["splits"]["train"]
    assert (summary.status, summary.rows, manifest["format_version"]) == ("published", 70, 1)
    assert json.loads((project.out / "latest.json").read_text()) == {"version": summary.version}
    assert len(list((project.out / "history").iterdir())) == 1
    assert manifest["schema"] == [
        {"name": "x", "dtype": "float32", "shape": [2, 3], "slot": "dense"},
        {"name": "y", "dtype": "int32", "shape": [], "slot": "index", "dim": 10},
    ]
    for kind, name in [("records", "part-00000.recordio"), ("batches", "part-00000.slots")]:
        content = (project.version / "train" / kind / name).read_bytes()
        digest = f"xxh3_128:{xxhash.xxh3_128_hexdigest(content)}"
        entry = {
            "path": f"train/{kind}/{name}",
            "rows": 70,
            "bytes": len(content),
            "digest": digest,
        }
        assert train[kind] == [entry]
        assert [path.name for path in (project.version / "train" / kind).iterdir()] == [name]

    records = records_by_hand(project.version / train["records"][0]["path"])
    assert list(records) == [x[i].tobytes() + y[i].tobytes() for i in range(70)]
    header, *batches = records_by_hand(project.version / train["batches"][0]["path"])
    assert header == struct.pack("<6i", 2, 0, 0, 6, 3, 10)
    for batch, start in zip(batches, (0, 32, 64), strict=True):
        rows = slice(start, start + 32)
        count = struct.pack("<i", len(y[rows]))
        assert batch == count + count + x[rows].tobytes() + count + y[rows].tobytes()


@pytest.mark.parametrize("layout", ["dump", "table", "gzip", "gzip labels"])
def test_a_large_input_is_cut_into_shards_below_the_size(project, layout):
    x, y = numbers(5000)
    if layout == "table":
        project.write("a.csv", table_text(x, y))
    elif layout == "gzip":
        project.write("a.csv.gz", gzip.compress(table_text(x, y).encode()))
    else:
        project.write("x-0.csv", dump_text(x))
        labels = dump_text(y).encode()
        project.write(
            *(("y-0.csv", labels) if layout == "dump" else ("y-0.csv.gz", gzip.compress(labels)))
        )
    spec = DUMPS if layout in ("dump", "gzip labels") else TABLE + X_AND_Y
    if "gzip" in layout:
        spec = '.csv.gz"'.join(spec.rsplit('.csv"', 1))
    summary = project.build(spec + SMALL_SHARDS)

    assert_holds(project, x, y)
    shards = project.manifest["splits"]["train"]["records"]
    assert [s["path"] for s in shards] == [f"train/records/part-{i:05}.recordio" for i in range(13)]
    assert max(shard["bytes"] for shard in shards) <= 16 << 10
    assert summary.units == 1 if layout == "gzip" else summary.units > 3


def test_many_small_files_become_few_units(project):
    x, y = project.write_tables(files=600, rows=2)
    assert project.build(TABLE + X_AND_Y).units <= 3
    assert_holds(project, x, y)


def test_the_bytes_do_not_depend_on_workers_or_place(project, tmp_path):
    project.write_tables(files=12, rows=300)
    first = project.build(TABLE + X_AND_Y + SMALL_SHARDS, workers=1)
    project.folder.rename(tmp_path / "moved")
    moved = type(project)(tmp_path / "moved")
    for path in moved.folder.glob("*.csv"):
        path.touch()
    second = moved.build(workers=5, output=tmp_path / "elsewhere")
    assert (second.reused_units, second.content_digest) == (0, first.content_digest)
    assert second.version == first.version


def test_rows_line_up_end_to_end_on_request(project):
    x, y = numbers(3000)
    for number, part in enumerate(np.split(x, [100, 100, 2500])):
        project.write(f"x-{number}.csv", dump_text(part))
    for name, part in zip("abc", np.split(y, [1700, 1701]), strict=True):
        project.write(f"y-{name}.csv", dump_text(part))
    assert "no file of source 2 pairs with it" in project.refuse(DUMPS)
    project.build('pair = "order"\n' + DUMPS + SMALL_SHARDS)
    assert_holds(project, x, y)
    project.write("y-d.csv", dump_text(y[:1]))
    assert "it has 3,001 rows, but x-*.csv has 3,000" in project.refuse()


def test_files_pair_by_their_wildcards_not_their_order(project):
    for key, value in [("1", 1), ("1-b", 2), ("10", 3)]:
        project.write(f"x-{key}.csv", f"8,2,1,1,{value}")
        project.write(f"y-{key}+labels.csv", f"4,1,1,{value}")
    project.build(DUMPS.replace("y-*.csv", "y-*+labels.csv"))
    assert project.samples() == {"x": [[2], [1], [3]], "y": [2, 1, 3]}


def test_one_tensor_per_file_with_labels_from_a_table(project):
    x, y = numbers(40, 6)
    for number, tensor in enumerate(x):
        project.write(f"tensors/{number:02}.csv", dump_text(tensor.reshape(2, 3)))
    project.write("labels.csv", "label\n" + "\n".join(map(str, y)))
    project.build("""
        pair = "order"
        source = [
            { paths = "tensors", format = "rml-csv", name = "x", per_file = true },
            { paths = "labels.csv", format = "csv", header = true },
        ]
        fields = { x = {}, y = { columns = "label", dtype = "uint8" } }
    """)
    assert_holds(project, x.reshape(40, 2, 3), y)


def test_tensors_whose_axes_vary(project):
    tensors = [
        np.arange(rows * width, dtype="i4").reshape(rows, width) for rows, width in [(2, 3), (4, 1)]
    ]
    for number, tensor in enumerate(tensors):
        project.write(f"{number}.csv", dump_text(tensor))
    source = '[[source]]\npaths = "*.csv"\nformat = "rml-csv"\nname = "x"\nper_file = true\n'
    assert "1.csv: 'x' is int32[4, 1] here" in project.refuse(source)
    project.build(source + "shape = [-1, -1]")
    assert [s["x"].tolist() for s in tensorfmt.open_dataset(project.out)] == [
        t.tolist() for t in tensors
    ]
    shard = project.version / "train/records/part-00000.recordio"
    assert next(records_by_hand(shard)) == struct.pack("<8i", 2, 3, *range(6))


def test_every_slot_type_is_filled(project):
    project.write("a.csv", "d,s,v,i,t\n1.5,1 2,0:0.5 3:2,4,one\n2.5,,1:-1,0,two\n")
    project.build(f"""{NAMED_TABLE}
        [fields]
        d = {{ dtype = "float32", slot = "dense" }}
        s = {{ separator = " ", missing = "", slot = "sparse", dim = 3 }}
        v = {{ separator = " ", dtype = "float32", slot = "sparse-value", dim = 4 }}
        i = {{ slot = "index", dim = 5 }}
        t = {{ slot = "string" }}
        [batches]
        size = 2
    """)
    provider = slots.SlotProvider(*tensorfmt.open_dataset(project.out).batch_files)
    assert provider.getHeader().startswith(struct.pack("<11i", 5, 0, 0, 1, 1, 3, 2, 4, 3, 5, 6))
    assert provider.getNextBatch(2) == b"".join([
        struct.pack("<2i2f", 2, 2, 1.5, 2.5),
        struct.pack("<6i", 2, 0, 2, 2, 1, 2),
        struct.pack("<8i3f", 2, 0, 2, 3, 0, 3, 1, 3, 0.5, 2, -1),
        struct.pack("<3i", 2, 4, 0),
        struct.pack("<ii3si3s", 2, 3, b"one", 3, b"two"),
    ])  # fmt: skip


def test_multislot_batches_hold_wide_ids(project):
    project.write("a.csv", f"ids,x\n{2**63 - 1} 7,0.5\n,1\n")
    spec = f"""{NAMED_TABLE}
        [fields]
        ids = {{ separator = " ", missing = "", slot = "sparse" PADDING }}
        x = {{ dtype = "float32", slot = "dense" }}
        [batches]
        format = "multislot"
    """
    assert "a.csv, line 3" in project.refuse(spec.replace("PADDING", ""))
    project.build(spec.replace("PADDING", ", padding = 1"))
    text = (project.version / "train/batches/part-00000.multislot").read_text()
    assert text == f"2 {2**63 - 1} 7 1 0.5\n1 1 1 1.0\n"


def test_an_output_folder_is_never_read_as_input(project):
    project.write("data/a.csv", "1,2\n")
    spec = TABLE.replace("*.csv", "**")
    first = project.build(spec)
    assert project.build().status == "unchanged"
    project.write("out/notes.csv", "3,4\n")
    assert project.build().version == first.version


def test_the_spec_may_be_given_itself_with_variables(project, prefect, monkeypatch):
    from tensorfmt.flows import build_dataset

    project.write("2026/05/eu.csv", "1,2\n")
    monkeypatch.chdir(project.folder)
    source = {"paths": "{date:%Y/%m}/{zone}.csv", "format": "csv", "header": False}
    build_dataset(
        {"output": "out", "source": [source]}, variables={"date": "2026-05-09", "zone": "eu"}
    )
    assert project.samples() == {"0": ["1"], "1": ["2"]}


@pytest.mark.parametrize(
    ("name", "x", "y"), [("mnist_train_100.csv", "1:785", 0), ("digits.csv.gz", "0:64", 64)]
)
def test_public_tables_read_back_exactly(project, shared, name, x, y):
    path = shared / "samples" / name
    fields = (
        X_AND_Y.replace('"0:-1"', f'"{x}"').replace("= -1", f"= {y}").replace("float32", "uint8")
    )
    project.build(TABLE.replace("*.csv", str(path)) + fields)
    expected = np.loadtxt(path, "u1", delimiter=",")
    assert_holds(project, np.delete(expected, y, axis=1), expected[:, y])
    _, first, *_ = recordio.Reader(tensorfmt.open_dataset(project.out).batch_files)
    assert first[8:].startswith(np.delete(expected, y, axis=1)[:32].astype("f4").tobytes())


def test_public_dumps_read_back_exactly(project, shared):
    paths = sorted((shared / "samples/tensor_dumps").iterdir())
    assert len(paths) == 8
    for path in paths:
        project.build(
            f'[[source]]\npaths = "{path}"\nformat = "rml-csv-raw"\nname = "x"\ndtype = "float64"'
        )
        expected = np.array(
            [[float(t) for t in line.split(",")] for line in path.read_text().split()]
        )
        assert project.read()["x"].tobytes() == expected.tobytes()
        assert len(project.read()["x"]) == len(expected)


def test_rml_vectors_are_build_sources(project, shared):
    files = json.loads((shared / "vectors/rml/expected.json").read_text())["files"]
    formats = {"csv-full": "rml-csv", "csv-raw": "rml-csv-raw", "bin": "rml-bin", "hex": "rml-hex"}
    wanted = {name: vector for name, vector in files.items() if vector.get("values_le_hex")}
    sources = [
        f'[[source]]\npaths = "{shared}/vectors/rml/{name}"\nname = "{name}"\n'
        f'format = "{formats[vector["format"]]}"\nper_file = true\n'
        f'dtype = "{vector["dtype"]}"\nshape = {vector["shape"]}\n'
        for name, vector in wanted.items()
    ]
    project.build("".join(sources))
    stored = {name: values.tobytes().hex() for name, values in project.read().items()}
    assert stored == {name: vector["values_le_hex"] for name, vector in wanted.items()}
    assert len(stored) > 50


def test_a_linked_output_is_not_read_as_input_either(project):
    project.write("data/a.csv", "1,2\n")
    (project.folder / "data/built").mkdir()
    project.out.symlink_to("data/built")
    project.build(TABLE.replace("*.csv", "data"))
    assert project.build().status == "unchanged"


def test_a_missing_value_that_json_lacks_survives_the_manifest(project):
    project.write("a.csv", ",1\n")
    project.build(TABLE + "[fields.x]\ncolumns = 0\ndtype = 'float32'\nmissing = -inf")
    assert tensorfmt.open_transforms(project.out)([["", "1"]])["x"].tolist() == [-np.inf]


def test_many_fields_keep_their_columns_and_rows(project):
    """So many make larger blocks, and join chunks for the batch stage."""
    values = np.arange(40 * 3000).reshape(3000, 40)
    project.write("a.csv", "".join(",".join(map(str, row)) + "\n" for row in values))
    field = '[fields.x]\ncolumns = "0:"\nper_column = true\ndtype = "float32"\nslot = "dense"\n'
    source = '[[source]]\npaths = "a.csv"\nformat = "csv"\nheader = false\n'
    project.build(f"{source}{field}[shards]\nchunk = 10000\n[batches]\nsize = 7")
    rows = open_rows(tensorfmt.open_dataset(project.out).batch_files)
    stored = [np.hstack([columns.to_numpy(c) for c in batch.columns]) for batch in rows.batches]
    assert np.array_equal(np.concatenate(stored), values)
