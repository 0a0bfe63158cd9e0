import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

import tensorfmt
from tensorfmt.formats.text.lists import split_cells
from tensorfmt.kernels.hashing import hash_cells, hash_keys
from tensorfmt.spec.transforms.numbers import _log1p
from tensorfmt.spec.transforms.tokens import TokenCounts, TokenTable
from tests.projects import NAMED_TABLE, TABLE, numbers, table_text, tensorfmt_command


def one_field(project, cells, settings, **options):
    project.write("a.csv", "x,other\n" + "".join(f"{cell},0\n" for cell in cells))
    project.build(f"{NAMED_TABLE}[fields.x]\n{settings}\n[errors]\nmax_rows = 5", **options)
    return project.samples()["x"]


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        ([1, 3], "transform = [{ scale = 0.5 }]", [0.5, 1.5]),
        ([255, 51], "transform = [{ scale = { divisor = 255, offset = -1 } }]", [0, 51 / 255 - 1]),
        (
            [-2, "", 9],
            "missing = 1\ndtype = 'int8'\ntransform = [{ clip = { min = 0, max = 5 } }]",
            [0, 1, 5],
        ),
        ([1, 3], "transform = ['standardize']", [-1, 1]),
        ([0.1, 0.1, 0.1], "transform = ['standardize']", [0, 0, 0]),
        ([2, "inf", 4, 3], "transform = ['minmax']", [0, math.inf, 1, 0.5]),
        ([1, 3], "transform = ['standardize', 'minmax']", [0, 1]),
        ([-1, 0, 5, 10], "transform = [{ bucketize = [0, 10] }]", [0, 1, 1, 2]),
        (["b", "a", "b", "c", "c"], "transform = [{ vocab = { min_count = 2 } }]", [2, 1, 2, 3, 3]),
        (["b", "a", "b", "c"], "transform = [{ vocab = { max_size = 2 } }]", [2, 3, 2, 1]),
        (["dog", "cat"], "transform = [{ classes = ['cat', 'dog'] }]", [1, 0]),
        (
            ["1  2 3 ", "4", ""],
            "separator = ' '\nmissing = ''\ndtype = 'int8'\ntransform = [{ last = 2 }]",
            [[2, 3], [4], []],
        ),
        (
            ["1|2", "3"],
            "separator = '|'\ndtype = 'int8'\ntransform = [{ pad = 3 }]",
            [[1, 2, 0], [3, 0, 0]],
        ),
        (["1 2|3", "4"], "separator = ['|', ' ']\ndtype = 'int8'", [[[1, 2], [3]], [[4]]]),
        ([1, "", 3], "nullable = true\ntransform = ['standardize']", [-1, None, 1]),
        (
            ["a b", "", "b"],
            "nullable = true\nseparator = ' '\ntransform = ['vocab', { pad = 2 }]",
            [[3, 2], None, [2, 0]],
        ),
        (
            [0, 2],
            "dtype = 'float32'\nslot = 'sparse-value'\ndim = 1",
            [[], [{"id": 0, "value": 2}]],
        ),
    ],
)
def test_each_transform(project, cells, settings, expected):
    assert one_field(project, cells, settings) == expected
    assert project.rejected() == []


@pytest.mark.parametrize(
    ("cell", "settings", "reason"),
    [
        (-1, "transform = ['log1p']", "log1p of -1.0 is not a finite number"),
        (-2, "transform = ['log1p']", "log1p of -2.0 is not a finite number"),
        (1e38, "dtype = 'float32'\ntransform = [{ scale = 10 }]", "float32 cannot hold"),
        (3, "dtype = 'int32'\ntransform = [{ scale = 0.5 }]", "int32 cannot hold 1.5"),
        (2**60 + 1, "dtype = 'int64'\ntransform = [{ clip = { min = 0 } }]", "past 2^53"),
        ("nan", "transform = [{ bucketize = [1] }]", "nan is in no bucket"),
        ("cow", "transform = [{ classes = [2] }]", "'cow' is not one of the classes"),
        (
            "1 2",
            "separator = ' '\ndtype = 'int8'\ntransform = [{ pad = 1 }]",
            "longer than the 1 items",
        ),
        ("1||2", "separator = '|'\ndtype = 'int8'", "is not a number"),
        ("", "dtype = 'int8'", "empty"),
    ],
)
def test_a_value_that_would_be_spoilt_makes_a_bad_row(project, cell, settings, reason):
    assert len(one_field(project, [2, cell, 2], settings)) == 2
    (rejected,) = project.rejected()
    assert (rejected["line"], rejected["column"]) == (3, "x")
    assert reason in rejected["reason"]


@given(st.lists(st.binary(max_size=300)), st.integers(0, 2**63), st.integers(1, 2**32))
def test_hashes_are_the_librarys(cells, seed, modulus):
    cells = [*cells, *(bytes(range(size)) for size in range(140))]
    column = pa.array([b"sliced off", *cells], pa.binary())[1:]
    assert hash_keys(column, seed).tolist() == [xxhash.xxh3_64_intdigest(c, seed) for c in cells]
    salted = [
        xxhash.xxh32_intdigest([b"7", b"14"][i % 2] + c) % modulus for i, c in enumerate(cells)
    ]
    assert hash_cells(column, [b"7", b"14"], modulus).tolist() == salted


STARTS = st.sampled_from(["", "a" * 7, "a" * 15])
TOKENS = st.builds(str.__add__, STARTS, st.text("a\0é", max_size=4))


@given(st.lists(st.text("ab| é;", max_size=150)), st.sampled_from([" ", "|", "é", "||", "  "]))
def test_cells_split_as_in_python(cells, separator):
    wanted = [cell.split(separator) if cell else [] for cell in cells]
    if separator.isspace():
        wanted = [list(filter(None, items)) for items in wanted]
    lists = split_cells(pa.array(["before", *cells, separator])[1:-1], [separator], False)
    lists.validate(full=True)
    assert lists.to_pylist() == wanted


@given(st.lists(TOKENS, unique=True), st.lists(TOKENS))
def test_tokens_are_found(tokens, others):
    found = TokenTable(pa.array(tokens, pa.string())).find(pa.array(tokens + others, pa.string()))
    assert found.tolist() == [tokens.index(t) if t in tokens else -1 for t in tokens + others]


@pytest.mark.parametrize("longest", [8, 20])
def test_many_tokens_are_counted_and_found(longest):
    rng = np.random.default_rng(longest)
    words = [rng.bytes(size) for size in rng.integers(0, longest + 1, 6000)]
    cells, counts = [words[n] for n in rng.zipf(1.1, 30_000) % 6000], TokenCounts()
    for first in range(0, len(cells), 7001):
        counts.add(pa.array(cells, pa.binary()).slice(first, 7001))
    tokens, numbers = counts.finish().columns
    assert [*zip(tokens.to_pylist(), numbers.to_pylist(), strict=True)] == [*Counter(cells).items()]
    places = {token: place for place, token in enumerate(tokens.to_pylist())}
    found = TokenTable(tokens.combine_chunks()).find(pa.array(words, pa.binary()))
    assert found.tolist() == [places.get(word, -1) for word in words]


def test_log1p_is_within_one_ulp():
    rng = np.random.default_rng(0)
    wide = 10 ** rng.uniform(-320, 308, 50_000)
    x = np.concatenate([wide, -wide[wide < 1], rng.uniform(-1, 3, 50_000), np.arange(10_000.0)])
    _log1p((x), out := np.empty_like(x))
    exact = np.log1p(x.astype(np.longdouble))
    assert (np.abs(out - exact) <= np.spacing(np.abs(out))).all()
    _log1p((np.array([-1, -2, np.inf, np.nan, -0.0])), out := np.empty(5))
    assert str(out.tolist()) == "[-inf, nan, inf, nan, -0.0]"


def test_hash_salts_follow_the_first_file_whatever_a_later_ones_order(project):
    project.write("a.csv", "u,v,n\nx,y,1\n")
    project.write("b.csv", "n,v,extra,u\n2,y,0,x\n")
    project.build(f"""{NAMED_TABLE}
        [fields]
        ids = {{ columns = "0:2", transform = [{{ hash = 1000 }}] }}
        shared = {{ columns = "u", transform = [{{ hash = {{ size = 1000, salt = false }} }}] }}
        each = {{ columns = ["u", "v"], per_column = true, transform = [{{ hash = 1000 }}] }}
        n = {{ columns = 2, dtype = "int8" }}
    """)
    u, v, bare = (xxhash.xxh32_intdigest(text) % 1000 for text in (b"0x", b"1y", b"x"))
    expected = {"ids": [u, v], "shared": bare, "each_u": u, "each_v": v}
    assert project.samples() == {name: [value] * 2 for name, value in expected.items()} | {
        "n": [1, 2]
    }


FITTED = """
[fields.x]
columns = "0:8"
dtype = "float32"
transform = ["standardize", { clip = { min = -0.5 } }, "log1p", "minmax"]
[fields.y]
columns = 8
transform = ["vocab"]
[fields.raw]
columns = "0:8"
dtype = "float64"
[split]
ratios = { train = 0.7, test = 0.3 }
[shards]
size = "32KiB"
"""


def test_statistics_come_from_the_train_split_alone(project):
    project.write_tables(files=5, rows=500)
    project.build(TABLE + FITTED)
    train, test = project.read("train"), project.read("test")

    def logged(raw):
        return np.log1p(np.maximum((raw - train["raw"].mean(0)) / train["raw"].std(0), -0.5))

    low, high = logged(train["raw"]).min(0), logged(train["raw"]).max(0)
    np.testing.assert_allclose(test["x"], (logged(test["raw"]) - low) / (high - low), atol=1e-7)
    assert (train["x"].min(), train["x"].max()) == (0, 1)


def test_fitted_bytes_do_not_depend_on_workers_or_cpu(project, monkeypatch, tmp_path):
    project.write_tables(files=5, rows=500)
    digest = project.build(TABLE + FITTED + "[shuffle]\nseed = 1", workers=3).content_digest
    features = np._core._multiarray_umath.__cpu_dispatch__
    monkeypatch.setenv("NPY_DISABLE_CPU_FEATURES", " ".join(features))
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setenv("ARROW_USER_SIMD_LEVEL", "NONE")
    done = tensorfmt_command(
        "build", project.spec, "--output", tmp_path / "b", "--workers", 1, "--json", "--no-prefect"
    )
    assert digest in done.stdout, done.stderr


def test_frozen_statistics_keep_builds_incremental(project, tmp_path):
    project.write_tables(files=5, rows=500)
    project.build(TABLE + FITTED, output=tmp_path / "base")
    first = project.build(f'frozen = "../base"\n{TABLE}{FITTED}')
    assert (
        project.read()["x"].tobytes() == tensorfmt.open_dataset(tmp_path / "base")[:]["x"].tobytes()
    )
    x, y = numbers(500, seed=99)
    project.write("999.csv", table_text(x * 50, y + 10))
    assert project.build().reused_units == first.units
    assert project.read()["y"][-1] == 1
    assert project.read()["x"].max() > 2
    other = FITTED.replace("-0.5", "-0.4")
    assert "did not fit minmax" in project.refuse(
        f'frozen = "../base"\n{TABLE}{other}', tensorfmt.UsageError
    )


RATIO = """
import pyarrow.compute as pc

def ratio(batch):
    return batch["rate"].to_numpy() * pc.power(batch["views"], -1).to_numpy()
"""


def test_a_users_function_counts_in_the_fingerprint_and_is_never_imported_by_readers(project):
    project.write("a.csv", "clicks,views\n1,4\n1,0\n3,4\n")
    project.write("prep.py", RATIO)
    first = project.build(f"""{NAMED_TABLE}
        [fields.views]
        dtype = "float64"
        [fields.rate]
        columns = "clicks"
        transform = [{{ function = {{ name = "prep.py:ratio", input = "float64" }} }}]
        [errors]
        max_rows = 1
    """)
    assert project.samples()["rate"] == [0.25, 0.75]
    project.write("prep.py", RATIO.replace("-1", "1"))
    assert project.build().version != first.version
    assert project.samples()["rate"] == [4, 0, 12]

    project.write("prep.py", "raise SystemExit('imported')")
    rows = [{"clicks": "2", "views": "4"}]
    with pytest.raises(tensorfmt.UsageError, match=r"prep\.py:ratio is needed"):
        tensorfmt.open_transforms(project.out)(rows)
    served = tensorfmt.open_transforms(
        project.out, functions={"prep.py:ratio": lambda b: b["rate"]}
    )
    assert served(rows)["rate"].tolist() == [2]


def test_serving_takes_rows_in_any_usual_form(project):
    project.write("a.csv", "n,id,label\n1,7,0\n,8,1\n5,7,1\n")
    project.build(f"""{NAMED_TABLE}
        [fields]
        n = {{ dtype = "float32", missing = 0, transform = ["log1p", "standardize"] }}
        id = {{ columns = 1, transform = ["vocab"] }}
        label = {{ dtype = "int8" }}
    """)
    stored, transforms = project.read(), tensorfmt.open_transforms(project.out, ["n", "id"])
    for rows in [
        {"id": [7, 8, 7], "n": [1.0, None, 5.0]},
        [{"n": "1", "id": "7"}, {"id": "8"}, {"n": "5", "id": "7"}],
        [["1", "7", "0"], ["", "8", "1"], ["5", "7", "1"]],
        pa.table({"n": ["1", " ", "5"], "id": ["7", "8", "7"]}),
    ]:
        assert {k: v.tobytes() for k, v in transforms(rows).items()} == {
            k: stored[k].tobytes() for k in ("n", "id")
        }
    assert transforms([{"n": 1, "id": "new"}])["id"].tolist() == [1]
    with pytest.raises(tensorfmt.DataError, match="row 2, column n: log1p of -1"):
        transforms({"n": [1, -1], "id": [7, 7]})


def test_serving_takes_mixed_cells_and_refuses_what_a_build_would(project):
    project.write("a.csv", "1,2\n")
    project.build(f"""{TABLE}
        [fields]
        a = {{ columns = 0, dtype = "uint64" }}
        b = {{ columns = 1, slot = "index", dim = 3 }}
    """)
    transforms = tensorfmt.open_transforms(project.out)
    served = transforms([[2**64 - 1, 0], [1.0, "2"]])
    assert (served["a"].tolist(), served["b"].tolist()) == ([2**64 - 1, 1], [0, 2])
    assert transforms(np.array([[5, 1]]))["a"].tolist() == [5]
    with pytest.raises(tensorfmt.DataError, match="the id 3 is outside dim 3"):
        transforms([[1, 3]])
    for rows in [[], [[1, 2], [1]], ["12"], "12", {"0": 1}, {"0": [1], "1": [1, 2]}, np.ones(2)]:
        with pytest.raises(tensorfmt.UsageError, match="no table"):
            transforms(rows)


def test_typed_columns_hash_as_their_text_does(project):
    fields = """[fields]
        a = { missing = "", transform = [{ hash = 1000 }] }
        both = { columns = ["a", "b"], missing = "none", transform = ["vocab"] }
    """
    project.write("a.csv", "a,b\n0,x\n,y\n")
    project.build(NAMED_TABLE + fields)
    from_text = project.samples()
    pq.write_table(pa.table({"a": [0, None], "b": ["x", "y"]}), project.folder / "a.parquet")
    source = '[[source]]\npaths = "a.parquet"\nformat = "parquet"\n'
    project.build(source + fields)
    assert project.samples() == from_text
    message = project.refuse(source + '[fields.a]\nmissing = ""', tensorfmt.UsageError)
    assert "cannot hold the `missing` value" in message


@pytest.mark.parametrize("result", ["to_numpy(zero_copy_only=False)", "cast('large_string')"])
def test_a_function_may_return_text_in_any_form(project, result):
    project.write("prep.py", f"def same(batch):\n    return batch['x'].{result}\n")
    steps = 'transform = [{ function = "prep.py:same" }, "vocab"]'
    assert one_field(project, ["ab", "cd", "cd"], steps) == [3, 2, 2]


def test_serving_reads_python_values_as_a_typed_source_holds_them(project):
    table = {"f": pa.array([0.1, 0.2, 0.7], "float32"), "l": [[1, 2], [], None]}
    table["t"] = pa.array([[0.1, 0.3], [0.2, 1], [3, 4]], pa.list_(pa.float32(), 2))
    project.folder.mkdir()
    pq.write_table(pa.table(table), project.folder / "a.parquet")
    project.build("""[[source]]
        paths = "a.parquet"
        format = "parquet"
        [fields]
        f = { transform = ["standardize"] }
        l = { missing = 0, transform = [{ pad = 2 }, { hash = 10 }] }
        t = { transform = ["log1p"] }
    """)
    stored, transforms = project.read(), tensorfmt.open_transforms(project.out)
    rows = [(0.1, [1, 2], [0.1, 0.3]), (0.2, [], [0.2, 1]), (0.7, None, [3, 4])]
    for number, row in enumerate(rows):
        for name, values in transforms([row]).items():
            assert values[0].tobytes() == stored[name][number].tobytes()
    with pytest.raises(tensorfmt.UsageError, match="source's shape"):
        transforms([(0.1, [], [1, 2, 3])])


def test_a_row_with_a_bad_label_does_not_count_in_the_statistics(project):
    project.write("a.csv", "1000,99\n1,2\n3,3\n")
    project.build(f"""{TABLE}
        [fields]
        x = {{ columns = 0, transform = ["minmax"] }}
        y = {{ columns = 1, slot = "index", dim = 5 }}
        [errors]
        max_rows = 1
    """)
    assert project.samples() == {"x": [0, 1], "y": [2, 3]}
