"""`init` on formats that store types, on folders, and on the shared cases and samples."""

import datetime
import decimal
import gzip
import io
import json
import shutil
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt import storage
from tensorfmt.tools.infer import write_spec
from tests.projects import dump_text, numbers
from tests.tools.starting import plain

X, Y = numbers(6, 3)
LABELLED = {"features": "dense", "label": "index"}
SPARSE = {"features": "sparse-value", "label": "index"}


def npy(array):
    np.save(saved := io.BytesIO(), array)
    return saved.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()


def idx(array):
    return gzip.compress(
        struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
    )


def folder(start, files, *flags):
    for name, content in files.items():
        start.project.write(f"d/{name}", content)
    return start.build(start.project.folder / "d", *flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rows", "slots"),
    [
        ("mnist_train_100.csv", 100, LABELLED),
        ("digits.csv.gz", 1797, LABELLED),
        ("iris.csv", 150, LABELLED),
        ("criteo_sample.csv", 200, LABELLED | {"ids": "sparse"}),
        ("paddlerec_din_sequences.txt", 100, LABELLED | {"sequence_0": "index"}),
        ("paddlerec_criteo_slots.txt", 80, {"dense_feature": "dense", "26": "index"}),
        ("paddlerec_feasign_slots.txt", 10, {"1": "index", "29": None}),
        ("agaricus_test.libsvm", 1611, SPARSE),
        ("criteo_small_train.libffm", 200, SPARSE),
        ("sagemaker_sparse.pbr", 5, SPARSE),
        ("dmlc_sample.rec", 10, {"label": "index", "payload": None}),
        ("tensor_dumps/convtranspose1d_torch_y_python.csv", 15, {"features": "dense"}),
    ],
)
def test_public_samples_are_known_without_their_names(start, shared, name, rows, slots):
    content = (shared / "samples" / name).read_bytes()
    built = start.on(content, name="data.gz" if name.endswith(".gz") else "data")
    assert {len(values) for values in built.values()} == {rows}
    assert {name: start.types[name].get("slot") for name in slots} == slots


def test_headerless_gzip_click_logs(start, shared):
    _, *lines = (shared / "samples/criteo_sample.csv").read_text().splitlines(keepends=True)
    built = start.on(gzip.compress("".join(lines).replace(",", "\t").encode()), name="day_0.gz")
    assert {name: np.shape(values)[1:] for name, values in built.items()} == {
        "label": (),
        "features": (13,),
        "ids": (26,),
    }


@pytest.fixture
def case(start, shared):
    def build(path):
        shutil.copytree(shared / "cases" / path.partition("/")[0], start.project.folder / "case")
        return start.build(start.project.folder / "case" / path.partition("/")[2])

    return build


FIRST = [0.346, 0.822, 0.33]


@pytest.mark.parametrize(
    ("path", "rows", "firsts"),
    [
        ("aligned-matrix/a.txt", 8, {"features": [FIRST]}),
        ("fortran-d-exponent/a.csv", 8, {"features": [FIRST]}),
        ("bracketed-list-cells/a.csv", 8, {"emb": [FIRST], "label": [0, 1]}),
        ("header-one-short/a.tsv", 8, {"label": [0, 1, 0], "features": [[0, 0], [0.5, 1]]}),
        ("hive-partition-column/d", 8, {"x": [0.346], "label": [0] * 4 + [1] * 4}),
        ("inch-mark-in-text/a.tsv", 8, {"text": ["line number 0", 'a 12" plate'], "label": [0]}),
        (
            "na-word-blanked/a.csv",
            8,
            {"note": ["some words 0", "NA"], "features": [0], "label": [0]},
        ),
        ("named-label-in-features/a.csv", 8, {"features": [FIRST[:2]], "label": [0, 1]}),
        ("npy-one-sample-per-file/d", 2, {"tensor": [[1, 2, 3, 4]]}),
        ("null-typed-shard/d", 4, {"v": [None, None, 1.5, 2.5], "k": [0]}),
        ("pandas-index-as-data/a.csv", 8, {"features": [FIRST[:2]]}),
        ("pandas-index-as-data/a.parquet", 4, {"x": [0.599], "label": [1]}),
        ("slot-text-as-one-string/a.txt", 8, {"user": [100], "seen": [[0], [7, 8]], "label": [0]}),
        ("tfrecord-usual-names/train.record", 1, {"t": [1]}),
        ("tfrecord-usual-names/x-train.tfrecord-00000-of-00001", 1, {"t": [1]}),
        ("tfrecord-usual-names/data_tfrecord-00000-of-00001.gz", 1, {"t": [1]}),
        (
            "tsv-quote-merges-rows/a.tsv",
            8,
            {"text": ["line number 0", "line number 1", '"Stop right there'], "label": [0, 1, 0]},
        ),
        (
            "init-drops-typed-columns/a.parquet",
            8,
            {
                "when": [1577836800000000],
                "price": [0],
                "label": [0],
                "image.bytes": [b"px0"],
                "image.path": ["0.png"],
            },
        ),
    ],
)
def test_shared_cases(case, path, rows, firsts):
    built = case(path)
    assert {len(values) for values in built.values()} == {rows}
    assert {name: values[: len(firsts[name])] for name, values in built.items()} == firsts


def test_every_typed_column_is_a_field_or_is_named(start):
    content = parquet(
        image=[{"bytes": b"a", "path": None}, {"bytes": b"b", "path": None}],
        emb=[[0.5, 1.5], [2.5, 3.5]],
        input_ids=[[5, 7], [9, 3]],
        day=[datetime.date(1970, 1, 2)] * 2,
        price=[decimal.Decimal("1.25")] * 2,
        as_text=["1.5", "n/a"],
        money=["$1.50", "$2"],
        seconds=[1700000000.25, 1700000000.5],
        holes=[[1, None], [2]],
        pairs=pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
        kind=pa.array(["cat", "dog"]).dictionary_encode(),
        label=pa.array([True, False]),
    )
    assert start.on(content, name="train.bin") == {
        "image.bytes": [b"a", b"b"],
        "emb": [[0.5, 1.5], [2.5, 3.5]],
        "input_ids": [[5, 7], [9, 3]],
        "day": [1, 1],
        "price": [1.25, 1.25],
        "as_text": [1.5, None],
        "seconds": [1700000000.25, 1700000000.5],
        "kind": ["cat", "dog"],
        "label": [1, 0],
    }
    for name in ("image.path", "money", "holes", "pairs"):
        assert f"# Left out column '{name}': " in start.text
        assert f"column '{name}': " in start.printed


def test_json_lines_by_content(start):
    rows = [{"text": "a b", "meta": {"n": 2**60}, "label": "pos"}, {"text": "c", "label": "neg"}]
    built = start.on("".join(json.dumps(row) + "\n" for row in rows), name="a.json")
    assert built == {"text": ["a b", "c"], "label": [1, 0], "meta.n": [2**60, None]}


@pytest.mark.parametrize("format", ["arrow", "safetensors", "tfrecord", "recordio", "sagemaker"])
def test_binary_formats_by_content(start, format):
    start.project.write("a.parquet", parquet(features=X.tolist(), label=Y))
    data = start.project.folder / "data"
    tensorfmt.convert(
        start.project.folder / "a.parquet", data, target_format=format, cast={"features": "float32"}
    )
    assert start.build(data) == {"features": plain(X.tolist()), "label": Y.tolist()}


def test_libsvm_with_signed_labels_and_an_index_0_in_a_later_file(start):
    built = folder(start, {"a.txt": "+1 1:0.5\n-1 2:1\n", "b.txt": "-1 0:2 3:1\n"})
    assert built["label"] == [1, 0, 0]
    assert [[pair["id"] for pair in row] for row in built["features"]] == [[1], [2], [0, 3]]


def test_slots_are_those_of_all_files(start):
    built = folder(start, {"a": "click:1 7:30\n", "b": "click:0 7:4 7:5 8:6\n"})
    assert built == {"click": [1, 0], "7": [[30], [4, 5]], "8": [[], [6]]}


def test_multislot_text(start):
    built = start.on("2 5 9 1 0.5\n1 7 1 1.5\n")
    assert built == {"slot0": [[5, 9], [7]], "slot1": [0.5, 1.5]}


def test_raw_numbers_need_their_layout(start):
    assert "--from rml-bin with --dtype ... and" in start.refusal(X.tobytes() + bytes(12), name="x")
    built = start.on(
        X.tobytes(), "--from", "rml-bin", "--dtype", "float32", "--shape=-1,3", name="x"
    )
    assert built == {"x": plain(X.tolist())}


def test_mnists_four_files(start):
    images, labels = np.arange(24, dtype="u1").reshape(6, 2, 2), Y.astype("u1")
    files = {
        "train-images-idx3-ubyte.gz": idx(images[:4]),
        "train-labels-idx1-ubyte.gz": idx(labels[:4]),
    }
    files |= {
        "t10k-images-idx3-ubyte.gz": idx(images[4:]),
        "t10k-labels-idx1-ubyte.gz": idx(labels[4:]),
    }
    assert folder(start, files) == {
        "x": images[:4].reshape(4, -1).tolist(),
        "label": Y[:4].tolist(),
    }
    assert start.project.samples("test")["label"] == Y[4:].tolist()
    assert start.types["x"]["shape"] == [2, 2]


def test_files_of_inputs_and_of_labels_pair(start):
    files = {
        "train/X_train.txt": " 1.5 2.5\n 3.5 4.5\n",
        "train/y_train.txt": "2\n1\n",
        "train/subject_train.txt": "7\n7\n",
        **{f"train/raw/acc_{axis}_train.txt": "1 2\n3 4\n" for axis in "xyz"},
        "test/X_test.txt": " 5.5 6.5\n",
        "test/y_test.txt": "3\n",
        "README.txt": "About the data",
    }
    assert folder(start, files) == {"features": [[1.5, 2.5], [3.5, 4.5]], "label": [2, 1]}
    assert "subject_train.txt" in start.printed


def test_keras_arrays_with_a_column_of_labels(start):
    np.savez(saved := io.BytesIO(), x_train=X, y_train=Y[:, None], x_test=X[:2], y_test=Y[:2])
    built = start.on(saved.getvalue(), name="a.npz")
    assert built == {"x_train": plain(X.tolist()), "y_train": Y.tolist()}
    assert "columns 'x_test', 'y_test'" in start.printed


def test_a_label_that_only_some_files_have_is_not_dropped(start):
    with pytest.raises(tensorfmt.DataError, match="only some of the files have the column 'label'"):
        folder(start, {"train.csv": "a,label\n1.5,0\n", "test.csv": "a\n2.5\n"})


def test_a_label_in_the_folders_keys_of_images(start):
    names = ["label=b/1.jpg", "label=a/1.jpg"]
    assert folder(start, dict.fromkeys(names, b"\xff\xd8\xff"))["label"] == [0, 1]


def test_arrays_side_by_side(start):
    assert folder(start, {"x.npy": npy(X), "y.npy": npy(Y)}) == {
        "tensor": plain(X.tolist()),
        "label": Y.tolist(),
    }


@pytest.mark.parametrize(
    ("suffix", "contents", "field", "values"),
    [
        (".npy", [npy(np.ones((2, 1))), npy(np.zeros((2, 1)))], "tensor", [[1, 1], [0, 0]]),
        (".npy", [npy(np.ones(3)), npy(np.zeros(1))], "tensor", [[1, 1, 1], [0]]),
        (".csv", [dump_text(np.ones(2, "f4"))] * 2, "x", [[1, 1]] * 2),
        (".csv", ["a,b\n1,2\n3,4\n", "a,b\n5,6\n"], "features", [[[1, 2], [3, 4]], [[5, 6]]]),
        (".txt", ["1 2\n3 4\n", "5 6\n7 8\n"], "features", [[1, 2, 3, 4], [5, 6, 7, 8]]),
        (".txt", ["A fine film, I say.", "Dull.\nVery dull."], "path", ["cat/0.txt", "dog/0.txt"]),
        (
            ".JPG",
            [b"\xff\xd8\xff1", b"\xff\xd8\xff2"],
            "bytes",
            [b"\xff\xd8\xff1", b"\xff\xd8\xff2"],
        ),
    ],
)
def test_class_folders_give_a_label_and_one_sample_a_file(start, suffix, contents, field, values):
    files = {
        f"{name}/0{suffix}": content for name, content in zip(("cat", "dog"), contents, strict=True)
    }
    built = folder(start, files | {"README.md": "About"})
    assert (built[field], built["label"]) == (values, [0, 1])


def test_split_folders_above_class_folders(start):
    names = ["train/2/a.png", "train/10/test.png", "val/10/c.png"]
    assert folder(start, dict.fromkeys(names, b"\x89PNG\r\n"))["label"] == [1, 0]
    assert start.project.samples("val")["label"] == [1]


@pytest.mark.parametrize("names", [("part-0", "part-1"), ("2020/01", "2020/02")])
def test_folders_of_parts_are_no_classes(start, names):
    files = {f"{name}/a.csv": "1.5,2.5\n" for name in names} | {f"{names[0]}/empty.csv": ""}
    assert list(folder(start, files)) == ["features"]


def test_a_second_run_in_the_same_folder_ignores_its_own_output(start):
    start.project.write("a.csv", "1.5,2.5\n")
    assert start.build(start.project.folder) == start.build(start.project.folder)


@pytest.mark.parametrize(
    ("style", "step", "paths"),
    [
        ("dt=%Y-%m-%d", 24, "dt={day}/"),
        ("%Y/%m/%d", 24, "{day:%Y/%m/%d}/"),
        ("eu/%Y%m%d/raw", 24, "eu/{day:%Y%m%d}/"),
        ("year=%Y/month=%-m/day=%-d", 24, "year={day:%Y/month=%-m/day=%-d}/"),
        ("dt=%Y-%m-%d/hr=%H", 1, "dt={day}/hr={hour}/"),
        ("%Y/%m/%d/%H", 1, "{day:%Y/%m/%d}/{hour}/"),
    ],
)
def test_date_folders_make_a_window(start, style, step, paths):
    first = datetime.datetime(2020, 1, 31, 23)
    times = [first + datetime.timedelta(hours=step * n) for n in (0, 1, 3)]
    files = {f"{time:{style}}/part-0.csv": f"v,label\n{n}.5,1\n" for n, time in enumerate(times)}
    assert folder(start, files) == {"features": [0.5, 1.5, 2.5], "label": [1, 1, 1]}
    assert f"/d/{paths}" in start.spec["source"][0]["paths"]
    assert start.spec["window"] == {"days" if step > 1 else "hours": 4, "missing": 1}
    assert f"no data is ready for {'2020-02-02' if step > 1 else '2020-02-01T01'}" in start.printed


def test_days_that_are_not_ready_are_named(start):
    files = {f"dt=2020-01-0{day}/part-0.parquet": parquet(v=[day + 0.5]) for day in (1, 2, 3)}
    files |= {f"dt=2020-01-0{day}/_SUCCESS": "" for day in (1, 2)}
    assert folder(start, files) == {"v": [1.5, 2.5]}
    assert start.spec["source"][0]["ready"] == "_SUCCESS"
    assert "2020-01-03: no _SUCCESS file" in start.printed


def test_a_file_outside_the_date_folders_is_not_lost(start):
    assert folder(
        start, {"2020-01-01/a.csv": "1.5\n", "2020-01-02/a.csv": "2.5\n", "old.csv": "3.5\n"}
    ) == {"features": [1.5, 2.5, 3.5]}


def test_a_spec_is_replaced_only_on_request(project):
    path, _ = project.write("a.csv", "1,2\n3,4\n"), project.set_spec("# mine")
    with pytest.raises(tensorfmt.UsageError, match="`overwrite=True`"):
        write_spec(str(path), project.spec)


@pytest.mark.slow
def test_date_folders_in_a_bucket(start, s3):
    for day in (1, 2):
        storage.write_bytes(f"{s3}/logs/dt=2020-01-0{day}/part-0.csv", b"%d.5\n" % day)
        storage.write_bytes(f"{s3}/logs/dt=2020-01-0{day}/_SUCCESS", b"")
    assert start.build(f"{s3}/logs") == {"features": [1.5, 2.5]}
    assert start.spec["source"][0]["ready"] == "_SUCCESS"


@pytest.mark.slow
@pytest.mark.parametrize("classes", [("0", "1"), ("-1", "+1"), ("cat", "dog"), ("1.0", "2.0")])
def test_labels_are_what_the_losses_take(start, classes):
    torch = pytest.importorskip("torch")
    start.on("a,b,label\n1.5,2,{}\n2.5,3,{}\n".format(*classes))
    labels = torch.as_tensor(start.project.read()["label"])
    scores = torch.zeros(2, start.types["label"]["dim"])
    loss = torch.nn.functional.cross_entropy(scores, labels)
    assert loss.item() == pytest.approx(np.log(scores.shape[1]))
