import json
import subprocess
import sys
from collections import Counter
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tensorfmt import columns, storage
from tensorfmt.columns.nesting import with_nulls
from tensorfmt.pipeline.planning.inputs import InputFile
from tensorfmt.spec.field_plan import run_field
from tensorfmt.spec.loading import load_spec
from tensorfmt.spec.resolving import resolve
from tensorfmt.spec.user_code import UserCode
from tensorfmt.versions.drift import compare
from tensorfmt.versions.summaries import Summarizer

LIMIT = 0.2


def summarize(spec, path, block_rows=1 << 20):
    """One file as one unit."""
    file = storage.stat(str(path))
    recipe = resolve(load_spec(spec).spec, [[InputFile(file, "", "", 0, 0, ())]], UserCode())
    source, states = recipe.sources[0], recipe.blank_states()
    summarizer, missing = Summarizer(recipe), Counter()
    for block in source.open(storage.Input(file)).pick(source.picks):
        missing.update({name: len(rows) for name, rows in block.filled.items()})
        for start in range(0, len(block.batch), block_rows):
            batch = block.batch.slice(start, block_rows)
            read = dict(zip(batch.schema.names, batch.columns, strict=True))
            stored = {
                p.name: run_field(p, recipe.context(p, read), states)[0] for p in recipe.fields
            }
            summarizer.add(read, stored, None)
    return summarizer.finish(missing)


@pytest.fixture
def summary(tmp_path):
    def of(column, block_rows=1 << 20, **field):
        column = columns.from_numpy(column) if isinstance(column, np.ndarray) else pa.array(column)
        pq.write_table(pa.table({"x": column}), path := tmp_path / "x.parquet")
        source = {"paths": str(path), "format": "parquet"}
        spec = {"output": "out", "source": [source], "fields": {"x": field}}
        return summarize(spec, path, block_rows)

    return of


def lists(rng, rows, mean_length=4, scale=1.0):
    return [list(rng.random(n) * scale) for n in rng.poisson(mean_length, rows)]


def words(rng, rows, prefix="w", count=5):
    return [f"{prefix}{n}" for n in rng.integers(0, count, rows)]


def with_gaps(rng, rows, share):
    return [None if rng.random() < share else 1.5 for _ in range(rows)]


def one_column_scaled(rng, rows, scale):
    return rng.lognormal(3, 1, (rows, 40)) * np.where(np.arange(40) == 7, scale, 1)


# Each kind of field: its settings, and a maker of its values on a good or a bad day.
KINDS = {
    "prices": (
        {"transform": "standardize"},
        lambda rng, rows, bad: rng.lognormal(3, 1, rows) * (100 if bad else 1),
    ),
    "one of many columns": ({}, lambda rng, rows, bad: one_column_scaled(rng, rows, 1 + 99 * bad)),
    "labels": ({}, lambda rng, rows, bad: rng.integers(0, 2 - bad, rows)),
    "rare labels": ({}, lambda rng, rows, bad: rng.random(rows) < (0 if bad else 0.03)),
    "not a number": ({}, lambda rng, rows, bad: rng.random(rows) * (np.nan if bad else 1)),
    "wide tensors": ({}, lambda rng, rows, bad: rng.random((rows, 300), "f4") * (1 + 254 * bad)),
    "list lengths": ({}, lambda rng, rows, bad: lists(rng, rows, 1 if bad else 4)),
    "list items": ({}, lambda rng, rows, bad: lists(rng, rows, scale=100 if bad else 1)),
    "categories": ({}, lambda rng, rows, bad: words(rng, rows, "W" if bad else "w")),
    "fifty states": ({}, lambda rng, rows, bad: words(rng, rows, "W" if bad else "w", 50)),
    "ids spelled anew": (
        {"transform": {"hash": 1000}},
        lambda rng, rows, bad: [f"{'wW'[bad]}{n % 1000}" for n in rng.zipf(1.3, rows)],
    ),
    "one id for all": (
        {"transform": {"hash": 1000}},
        lambda rng, rows, bad: words(rng, rows, count=2 if bad else 10**6),
    ),
    "cut text": (
        {},
        lambda rng, rows, bad: [w * (1 if bad else 30) for w in words(rng, rows, count=10**6)],
    ),
    "bytes": ({}, lambda rng, rows, bad: [bytes(n) for n in rng.poisson(9 if bad else 90, rows)]),
    "nulls": ({"nullable": True}, lambda rng, rows, bad: with_gaps(rng, rows, 0.1 + bad / 2)),
    "gaps": ({"missing": 1.5}, lambda rng, rows, bad: with_gaps(rng, rows, 0.1 + bad / 2)),
    "null rows of a tensor": (
        {"nullable": True},
        lambda rng, rows, bad: with_nulls(
            columns.from_numpy(rng.random((rows, 3))), rng.random(rows) < 0.1 + bad / 2
        ),
    ),
    "null lists": (
        {"nullable": True},
        lambda rng, rows, bad: [[1.5], *(v and [v] for v in with_gaps(rng, rows, 0.1 + bad * 0.9))],
    ),
    "lists in cells": (
        {"separator": " ", "transform": "vocab"},
        lambda rng, rows, bad: [" ".join(words(rng, 3, "wW"[bad])) for _ in range(rows)],
    ),
    "sparse values": (
        {"separator": " ", "slot": "sparse-value", "dim": 9, "dtype": "float32"},
        lambda rng, rows, bad: [f"1:{v} 5:{v}" for v in rng.random(rows) * (100 if bad else 1)],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_day_passes_the_limit_and_a_good_one_does_not(summary, kind):
    (field, make), rng = KINDS[kind], np.random.default_rng(0)
    old = [summary(make(rng, 1000, False), **field) for _ in range(2)]
    for rows in (3, 30, 200, 1000):
        (good,) = compare(old, [summary(make(rng, rows, False), **field)])
        assert good.change < LIMIT / 2, good.describe()
    (bad,) = compare(old, [summary(make(rng, 1000, True), **field)])
    assert bad.change > LIMIT, bad.describe()


def test_the_distance_is_jensen_shannon_and_the_column_is_named(summary):
    (drift,) = compare([summary(np.arange(1000) % 2)], [summary(np.arange(1000) % 4 // 3)])
    entropy = lambda p: -p * np.log2(p) - (1 - p) * np.log2(1 - p)  # noqa: E731
    expected = (entropy(0.375) - (entropy(0.5) + entropy(0.25)) / 2) ** 0.5
    assert drift.distance == pytest.approx(expected, abs=1e-4)
    rng = np.random.default_rng(0)
    (drift,) = compare(*([summary(one_column_scaled(rng, 500, scale))] for scale in (1, 100)))
    assert "in column 7" in drift.describe()


def test_a_flag_that_is_constant_on_most_days_may_be_so_again(summary):
    old = [summary(np.arange(1000) < ones) for ones in (0, 0, 100)]
    assert compare(old, [summary(np.zeros(1000, bool))])[0].change < LIMIT


def test_fields_defined_in_another_way_are_not_compared(summary):
    values = np.arange(100.0)
    assert compare([summary(values)], [summary(values, transform="log1p")]) == []
    assert compare([], [summary(values)]) == []


def test_a_summary_is_small_holds_no_text_and_ignores_how_rows_were_batched(summary):
    rng = np.random.default_rng(0)
    for values in (
        rng.random(30_000),
        rng.random((4, 150_528), "f4"),
        words(rng, 30_000, "secret"),
    ):
        whole = summary(values)
        assert whole == summary(values, block_rows=len(values) // 4 - 1 or 1)
        assert len(whole) < 2000 and b"secret" not in whole
        assert json.loads(whole)["rows"] == len(values)


def test_days_whose_ids_keep_changing_stay_below_the_limit(shared, tmp_path):
    make_days = [sys.executable, shared / "bench/make_days.py", tmp_path, "--days=5", "--mb=0.2"]
    subprocess.run(make_days, check=True)
    days = [
        [summarize(tmp_path / "dataset.toml", file) for file in sorted(day.glob("*.tsv"))]
        for day in sorted(tmp_path.glob("logs/*"))
    ]
    for old, new in [(days[0], days[1]), (days[0], days[2]), (chain(*days[:4]), days[4])]:
        drifts = compare(old, new)
        assert len(drifts) == 28 and drifts[0].change < LIMIT / 2, drifts[0].describe()
