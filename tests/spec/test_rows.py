"""Lookups, derived columns, the filter and a split by column."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt.pipeline.samples import lookups
from tensorfmt.spec import expressions
from tests.projects import NAMED_TABLE

USERS = '[[lookup]]\npaths = "side/users.csv"\nformat = "csv"\nheader = true\non = "user"\n'
LOG = "user,score\n1,4\n2,1\n9,5\n1,2\n"


@pytest.fixture
def log(project):
    project.write("log.csv", LOG)
    project.write("side/users.csv", "user,age,town\n2,30,Oslo\n1,20,Rome\n")
    return project


def test_a_lookup_gives_columns_and_gaps_and_counts_as_an_input(log):
    summary = log.build(f"""{NAMED_TABLE}{USERS}
        [fields]
        age = {{ dtype = "int8", missing = -1 }}
        town = {{ nullable = true }}
        mixed = {{ columns = ["1:2", "age"], dtype = "float32", missing = 0 }}
    """)
    assert log.samples() == {
        "age": [20, 30, -1, 20],
        "town": ["Rome", "Oslo", None, "Rome"],
        "mixed": [[4, 20], [1, 30], [5, 0], [2, 20]],
    }
    assert log.manifest["lookups"] == [{"name": "side/users.csv", "rows": 4, "matched": 3}]
    assert log.manifest["missing"]["age"] == 1
    assert "75.0%" in str(summary.facts())
    log.write("side/users.csv", "user,age,town\n9,50,Bern\n")
    log.build()
    assert log.samples()["age"] == [-1, -1, 50, -1]


def test_lookups_match_by_value_on_several_keys_and_in_a_chain(log):
    log.write("log.csv", "user,day\n1.0,a\n01,b\n2,a\n,a\n")
    visits = {"user": [1, 1, 2, None, None], "day": list("abbaa"), "town": list("RORRR")}
    pq.write_table(pa.table(visits), log.folder / "side/visits.parquet")
    log.write("side/towns.csv", "town,day\nR,Roman\nO,Norse\n")
    log.build(f"""{NAMED_TABLE}
        [[lookup]]
        paths = "side/visits.parquet"
        format = "parquet"
        on = ["user", "day"]
        {USERS.replace("users", "towns").replace('"user"', '"town"')}name = "towns"
        [fields]
        day = {{}}
        other = {{ columns = "towns.day", missing = "?" }}
    """)
    assert log.samples() == {"day": list("abaa"), "other": ["Roman", "Norse", "?", "?"]}


@pytest.mark.parametrize(
    ("users", "message"),
    [
        ("user,age\n1,20\n2,30\n1,21\n", "users.csv, line 4: the key '1' is also in line 2"),
        ("user,age\nu1,20\n", "none of the 4 rows has one of its keys"),
        ("user,age\n1,20\n2\n", "users.csv, line 3"),
        ("user,age\n" + "1,20\n" * 30, "a lookup is held in memory"),
    ],
)
def test_a_wrong_lookup_is_refused(log, monkeypatch, users, message):
    monkeypatch.setattr(lookups, "MAX_LOOKUP_BYTES", 100)
    log.write("side/users.csv", users)
    assert message in log.refuse(NAMED_TABLE + USERS + "[fields.age]\nnullable = true")


def test_a_row_with_no_match_and_no_stand_in_is_bad(log):
    message = log.refuse(NAMED_TABLE + USERS + "[fields.age]")
    assert "log.csv, line 4, column age: no row of its lookup has the key '9'" in message


def test_a_sources_wildcard_leaves_out_the_lookup_and_a_unit_may_lose_every_row(log):
    log.write("other.csv", "user,score\n2,0\n")
    spec = NAMED_TABLE.replace("*.csv", "**/*.csv") + USERS + "[rows]\nwhere = \"score > '3'\"\n"
    log.build(spec + '[shards]\nsize = "16"')
    assert log.samples()["score"] == ["4", "5"]
    assert "5 rows were filtered out" in log.refuse(spec.replace("'3'", "'9'"))


def test_a_sliding_window_with_carry_reuses_its_days(log):
    for day in range(1, 5):
        log.write(f"2026-01-0{day}/log.csv", f"user,score\n1,{day}\n2,{day}\n2,0\n")
    log.set_spec(f"""{NAMED_TABLE.replace("*.csv", "{day}/*.csv")}{USERS}
        [window]
        days = 3
        [fit]
        carry = true
        [shuffle]
        seed = 1
        within = "day"
        [derive]
        cross = "town || score"
        [rows]
        where = "score <> '0'"
        [fields]
        cross = {{ transform = [{{ vocab = {{ max_size = 20 }} }}] }}
    """)
    log.build(variables={"date": "2026-01-04"})
    first = log.samples()["cross"]
    summary = log.build(variables={"date": "2026-01-05"})
    assert (summary.reused_units, summary.filtered, summary.match_rates) == (
        2,
        3,
        {"side/users.csv": 1},
    )
    assert log.samples()["cross"][:4] == first[2:]
    served = tensorfmt.open_transforms(log.out)([["2", "4"], ["1", "4"]])
    assert served["cross"].tolist() == sorted(log.samples()["cross"][4:]) == [8, 9]
    again = tensorfmt.build(log.spec, log.folder / "again", like=log.version)
    assert again.content_digest == summary.content_digest


def test_derived_columns_use_each_other_and_the_filter_uses_them(log):
    summary = log.build(f"""{NAMED_TABLE}{USERS}
        [derive]
        twice = "2 * Points"
        points = "score::INT"
        hour = "hour(to_timestamp(points * 3600))"
        half = "points * 0.5"
        letters = "[c.upper() for c in string_split(town, '') if c <> 'o']"
        [rows]
        where = "age::INT < 25"
        [fields]
        twice = {{}}
        hour = {{ transform = ["standardize"] }}
        half = {{ dtype = "float32" }}
        letters = {{}}
        _file = {{}}
        _row = {{}}
    """)
    assert log.samples() == {
        "twice": [8, 4],
        "hour": [1, -1],
        "half": [2, 1],
        "letters": [list("RME")] * 2,
        "_file": ["log.csv"] * 2,
        "_row": [0, 3],
    }
    counts = [log.manifest[f"rows_{kind}"] for kind in ("read", "written", "filtered", "rejected")]
    assert counts == [4, 2, 2, 0]
    assert "2 filtered" in str(summary.facts())


def test_a_failing_expression_makes_a_bad_row_unless_the_row_is_filtered(project):
    project.write("a.csv", b"kind,n\n1,1\n1,x\n0,y\nz,2\n0\n\xff,3\n,4\n1,5\n")
    spec = f"""{NAMED_TABLE}
        [derive]
        m = "n::INT"
        [rows]
        where = "kind <> 'never' AND TRY(trim(kind)) <> '' AND kind::INT = 1"
        [fields]
        m = {{}}
        n = {{ dtype = "string" }}
    """
    assert "a.csv, line 3, column m: Could not convert string 'x'" in project.refuse(spec)
    project.build(spec + "[errors]\nmax_rows = 4")
    assert project.samples()["m"] == [1, 5]
    assert [row["line"] for row in project.rejected()] == [3, 5, 6, 7]
    assert [row["text"] for row in project.rejected()[:2]] == ["x", "z"]
    assert project.manifest["rows_filtered"] == 2


def test_a_filter_can_leave_out_what_a_field_could_not_read(project):
    project.write("a.csv", "n\n1\nn/a\n3\n")
    project.build(f"{NAMED_TABLE}[rows]\nwhere = \"n <> 'n/a'\"\n[fields.n]\ndtype = 'int8'")
    assert project.samples()["n"] == [1, 3]


def test_random_is_uniform_apart_from_the_split_and_the_same_for_any_units(project):
    project.write("a.csv", "n\n" + "1\n" * 4000)
    spec = f"""{NAMED_TABLE}
        [fields]
        _random = {{}}
        _row = {{}}
        [split]
        ratios = {{ train = 0.5, test = 0.5 }}
        [rows]
        where = "_random < 0.5"
    """
    project.build(spec)
    test = project.samples("test")
    assert 900 < len(test["_row"]) < 1100
    assert np.histogram(test["_random"], 4, (0, 0.5))[0].min() > 200
    served = tensorfmt.open_transforms(project.out)
    assert (
        served.arrow({"_row": test["_row"], "_file": ["a.csv"] * len(test["_row"])}).to_pydict()
        == test
    )
    assert project.build(spec + '[shards]\nsize = "16KiB"\n[shuffle]\nseed = 1').units > 1
    shuffled = project.samples("test")["_row"]
    assert shuffled != sorted(shuffled) == test["_row"]
    project.build(spec + "seed = 1")
    assert project.samples("test")["_row"] != test["_row"]


def test_a_column_decides_the_split(log):
    spec = f"""{NAMED_TABLE}
        [derive]
        part = "CASE WHEN score < '3' THEN 'train' WHEN score = '4' THEN 'test' ELSE 'other' END"
        [split]
        column = "part"
        names = ["train", "test"]
    """
    assert "line 4, column part: 'other' is not one of the splits" in log.refuse(spec)
    log.build(spec + "[rows]\nwhere = \"part <> 'other'\"")
    assert log.samples("train") == {"user": ["2", "1"], "score": ["1", "2"]}
    assert log.samples("test") == {"user": ["1"], "score": ["4"]}


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("sum(score::INT)", "one value for each row"),
        ("geomean(score::INT)", "one value for each row"),
        ("unnest([1, 2])", "one value for each row"),
        ("row_number() OVER ()", "a window"),
        ("(SELECT 1)", "a subquery"),
        ("COLUMNS('s')", "COLUMNS"),
        ("random()", "differ between runs"),
        ("[now() for x in [1]]", "differ between runs"),
        ("age(DATE '2020-01-01')", "differ between runs"),
        ("ago(INTERVAL 1 DAY)", "clock"),
        ("current_date", "differs between runs"),
        ("current_setting('home_directory')", "differ between runs"),
        ("1 FROM 'log.csv'", "more than one expression"),
        ("1; SELECT 2", "more than one expression"),
        ("1), (2", "no SQL expression"),
        ("read_text('log.csv')", "one value for each row"),
        ("scor", "Perhaps you meant 'score'"),
        ("score + 1", "age::DOUBLE"),
        ("x + 1", "derived from itself"),
        ("(" * 2000 + "1" + ")" * 2000, ""),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_expression_is_a_spec_error(log, sql, message):
    refusal = log.refuse(
        f"{NAMED_TABLE}[derive]\nx = {json.dumps(sql + ' + y' * (not message))}",
        tensorfmt.UsageError,
    )
    assert "derive.x" in refusal
    assert message in refusal


def test_odd_column_names_stay_names(project):
    project.write("it's.csv", '"a""); --",b c\n1,2\n')
    project.build(f"""{NAMED_TABLE}
        [derive]
        'x"y' = '''"a""); --" || "b c" || _file -- joined'''
        [fields.'x"y']
    """)
    assert project.samples() == {'x"y': ["12it's.csv"]}


def test_the_database_reaches_no_file_and_stays_locked(log):
    for sql in (f"SELECT * FROM '{log.folder}/log.csv'", "SET enable_external_access = true"):
        with pytest.raises(Exception, match=r"disabled|locked"):
            expressions._connection().execute(sql)


def test_serving_equals_training_from_the_stored_version_alone(log):
    log.build(f"""{NAMED_TABLE}{USERS}
        [derive]
        cross = "town || '_' || user"
        liked = "score::INT >= 4"
        [rows]
        where = "score <> '0'"
        [fields]
        cross = {{ missing = "", transform = ["vocab"] }}
        age = {{ dtype = "float32", missing = 0, transform = ["minmax"] }}
        liked = {{ dtype = "int8" }}
    """)
    (log.folder / "side/users.csv").unlink()
    stored, served = log.samples(), tensorfmt.open_transforms(log.out)
    assert served.arrow([line.split(",") for line in LOG.split()[1:]]).to_pydict() == stored
    assert served.arrow({"user": [1, 2, 9, 1], "score": [4.0, 1, 5, 2]}).to_pydict() == stored
    assert len(served.arrow([{"user": 1, "score": 0}])) == 1
    without_label = tensorfmt.open_transforms(log.out, ["cross"])
    assert without_label([{"user": 2}])["cross"].tolist() == stored["cross"][1:2]
    with pytest.raises(tensorfmt.DataError, match="row 1, column liked"):
        served([{"user": 1, "score": "many"}])

    path = log.version / "manifest.json"
    path.write_text(path.read_text().replace("score::INT >= 4", "(FROM read_text('log.csv'))"))
    with pytest.raises(tensorfmt.UsageError, match="subquery"):
        tensorfmt.open_transforms(log.out)([{"user": 1, "score": 1}])


def test_serving_gives_expressions_the_sources_types(project):
    times = pa.array([3600_000, 7200_000], pa.timestamp("ms", "UTC"))
    project.folder.mkdir()
    table = pa.table({"at": times, "x": pa.array([0.1, 0.7], "float32")})
    pq.write_table(table, project.folder / "a.parquet")
    project.build("""[[source]]
        paths = "a.parquet"
        format = "parquet"
        [derive]
        y = '''x::DOUBLE + hour("at")'''
        [fields.y]
    """)
    rows = [{"at": time, "x": x} for time, x in zip(times.to_pylist(), [0.1, 0.7], strict=True)]
    assert tensorfmt.open_transforms(project.out).arrow(rows).to_pydict() == project.samples()


def test_expressions_see_structs_and_nulls_inside_lists(project):
    table = pa.table({"s": [{"k": 2}], "l": [[0.5, None]]})
    pq.write_table(table, project.write("a.parquet", b""))
    source = '[[source]]\npaths = "a.parquet"\nformat = "parquet"\n'
    project.build(
        source + '[derive]\nn = "s.k + len(l) + list_sum(l)"\n[fields.n]\n[fields.l]\nmissing = 7'
    )
    served = tensorfmt.open_transforms(project.out).arrow(table.to_pylist())
    assert served.to_pydict() == project.samples() == {"n": [4.5], "l": [[0.5, 7]]}


@pytest.mark.slow
def test_dask_workers_give_the_same_bytes_and_see_an_edited_file(log, prefect):
    from distributed import LocalCluster
    from prefect_dask import DaskTaskRunner

    from tensorfmt.flows import build_dataset

    log.write("factor.py", "import functools\nk = functools.cache(lambda at: int(open(at).read()))")
    log.write(
        "prep.py",
        f"""import factor
def f(batch):
    return batch["sum"].to_numpy() * (factor.k("{log.folder}/k.txt") if len(batch) else 1)
""",
    )
    log.set_spec(f"""{NAMED_TABLE}{USERS}
        [derive]
        sum = "age::INT + score::INT"
        [rows]
        where = "age IS NOT NULL"
        [fields.sum]
        transform = [{{ function = "prep.py:f" }}]
    """)
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, host="127.0.0.1", **quiet) as cluster:
        for factor in (2, 3):
            log.write("k.txt", str(factor))
            runner = DaskTaskRunner(address=cluster.scheduler_address)
            summary = build_dataset.with_options(task_runner=runner)(log.spec)
            assert log.samples()["sum"] == [24 * factor, 31 * factor, 22 * factor]
    assert log.build(output=log.folder / "here").content_digest == summary.content_digest


def test_the_manuals_example_runs(project, monkeypatch):
    page = (Path(__file__).resolve().parents[2] / "docs/rows.md").read_text()
    spec, serving = (
        re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("toml", "python")
    )
    project.write("dataset.toml", spec)
    project.write("ratings.csv", "user,movie,rating,ts\n7,1,5,978299999\n7,2,4,978300760\n")
    project.write("users.csv", "user,gender,age\n7,F,25\n")
    project.build()
    assert project.samples("test") == {"cross": [2], "hour": [22], "rating": [4]}
    monkeypatch.chdir(project.folder)
    exec(serving.replace("\nencode(", "\nserved = encode("), names := {"tensorfmt": tensorfmt})
    assert names["served"] == {"cross": [2], "hour": [22]}


def test_expressions_do_not_import_pandas_which_is_slow(log):
    log.set_spec(NAMED_TABLE + '[derive]\na = "_row || 1"\n[fields]\nb = { columns = ["a", "a"] }')
    code = "import sys, tensorfmt; tensorfmt.build(sys.argv[1]); sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, log.spec], check=True)


def test_only_a_spec_with_expressions_imports_duckdb(log):
    log.set_spec(NAMED_TABLE + USERS + "[fields._row]")
    code = "import sys, tensorfmt; tensorfmt.build(sys.argv[1]); sys.exit('duckdb' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, log.spec], check=True)


@pytest.mark.parametrize(
    "sql", ["1 / x::DOUBLE", "ln(x::DOUBLE)", "[1, 0 / x::DOUBLE]", "by_x + 1"]
)
def test_an_expression_that_spoils_a_finite_value_makes_a_bad_row(project, sql):
    project.write("log.csv", "x\n1\n0\nNaN\n-inf\n2\n")
    project.build(f"""{NAMED_TABLE}
        [derive]
        by_x = "1 / x::DOUBLE"
        y = "{sql}"
        capped = "least(by_x, 9)"
        meant = "if(x = '1', 'nan'::DOUBLE, 0)"
        [errors]
        max_rows = 1
        [fields]
        x = {{}}
        y = {{}}
        capped = {{}}
        meant = {{}}
    """)
    assert project.samples()["x"] == ["1", "NaN", "-inf", "2"]
    with pytest.raises(tensorfmt.Error, match="the expression gives"):
        tensorfmt.open_transforms(project.out)([{"x": "0"}])
    assert tensorfmt.open_transforms(project.out, ["capped"])([{"x": "0"}])["capped"] == [9]


@pytest.mark.parametrize(
    ("sql", "expected", "bad"),
    [
        ("p <> 'n/a' AND p::INT > 3", [True, False, False, None], []),
        ("p::INT > 3 OR p = 'n/a'", [True, True, False, None], []),
        ("CASE WHEN p::INT > 3e0 AND p <> 'n/a' THEN 'it''s' END", ["it's", None, None, None], []),
        ("p IS NULL OR (p <> 'n/a' AND p::INT > 3)", [True, False, False, True], []),
        ("[v <> 'n/a' AND v::INT > 3 FOR v IN [p]][1]", [True, False, False, None], []),
        ("p <> '1' AND p::INT > 3", [True, None, False, None], [1]),
    ],
)
def test_an_operand_that_settles_and_or_covers_for_one_that_fails(sql, expected, bad):
    read = {"p": pa.array(["5", "n/a", "1", None])}
    (column,), bad_rows = expressions.evaluate({"y": sql}, read, 4, 1)
    assert (column.to_pylist(), [bad_row.row for bad_row in bad_rows]) == (expected, bad)


def test_a_lookup_matches_on_a_derived_key(log):
    log.write("side/users.csv", "id,age\n2,30\n1,20\n")
    spec = NAMED_TABLE + USERS.replace('"user"', '"id"')
    fields = '\n[fields]\nage = { missing = "?" }'
    with pytest.raises(tensorfmt.Error, match=r"give the rows that column with \[derive\]"):
        log.build(spec + fields)
    with pytest.raises(tensorfmt.Error, match="derived from itself"):
        log.build(spec + '[derive]\nid = "age"' + fields)
    log.write("log.csv", LOG + "nobody,1\n")  # the filter spares its key the cast
    log.build(spec + '[derive]\nid = "user::INT"\n[rows]\nwhere = "score <> \'1\'"' + fields)
    assert log.samples() == {"age": ["20", "?", "20"]}
    assert tensorfmt.open_transforms(log.out).arrow([{"user": 2}])["age"].to_pylist() == ["30"]


def test_serving_refuses_a_float_whose_spelling_counts(log):
    derive = '[derive]\ntag = "score || \'!\'"\nhalf = "score::DOUBLE / 2"\n'
    log.build(f"{NAMED_TABLE}{derive}[fields]\ntag = {{}}\nhalf = {{}}")
    assert tensorfmt.open_transforms(log.out, ["half"])([{"score": 4.0}])["half"] == [2]
    for score in (4.0, True):
        with pytest.raises(tensorfmt.Error, match="Give it as text"):
            tensorfmt.open_transforms(log.out)([{"score": score}])


def test_a_bare_null_is_a_spec_error(log):
    with pytest.raises(tensorfmt.Error, match="NULL::INT"):
        log.build(NAMED_TABLE + '[derive]\ny = "NULL"\n[fields]\ny = { missing = 0 }')
