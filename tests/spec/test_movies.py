"""The MovieLens-shaped example, against pandas."""

import runpy
import shutil
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xxhash

import tensorfmt

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(EXAMPLES / "movies", tmp_path / "movies", ignore=shutil.ignore_patterns("out"))
    write_movies = runpy.run_path(EXAMPLES / "generate.py")["write_movies"]
    write_movies(tmp_path / "movies/data", np.random.default_rng(1))
    return tmp_path / "movies"


def read(folder, name, columns):
    path = folder / f"data/{name}.dat"
    return pd.read_csv(path, sep="::", names=columns.split(), encoding="latin-1", engine="python")


def vocabulary(tokens):
    counts = Counter(map(str, tokens))
    ranked = sorted(counts, key=lambda token: (-counts[token], token.encode()))
    return lambda token: ranked.index(str(token)) + 2 if str(token) in counts else 1


def chance(row):
    name = xxhash.xxh3_64_intdigest(b"ratings.dat", 2**63)
    return (xxhash.xxh3_64_intdigest(struct.pack("<QQ", name, row)) >> 11) / 2**53


def test_every_value_is_the_one_that_pandas_gives(folder):
    summary = tensorfmt.build(folder / "dataset.toml")
    users = read(folder, "users", "user gender age job zip")
    users["group"] = users.gender + "_" + users.age.astype(str)
    rows = read(folder, "ratings", "user movie rating ts").merge(users, "left", "user")
    rows = rows.merge(read(folder, "movies", "movie title genres"), "left", "movie")
    rows = rows[(rows.rating >= 4) | ((rows.rating <= 2) & (rows.index.map(chance) < 0.5))]
    rows = rows.assign(
        group=rows.group.fillna(""),
        genres=rows.genres.str.split("|"),
        year=rows.title.str[-5:-1].astype(int),
    )
    train, test = rows[rows.ts < 978300000], rows[rows.ts >= 978300000]
    genre = vocabulary(train.genres.explode())
    assert (summary.rows, summary.filtered) == (len(rows), 6000 - len(rows))
    assert (rows.group == "").any()
    for split, part in {"train": train, "test": test}.items():
        data = tensorfmt.open_dataset(summary.output, split)
        stored = data.take(range(len(data))).sort_by("_row").to_pydict()
        year = (part.year - train.year.mean()) / train.year.std(ddof=0)
        assert stored == {
            "user": [xxhash.xxh32_intdigest(b"user%d" % user) % 1000 for user in part.user],
            "group": list(map(vocabulary(train.group), part.group)),
            "movie": list(map(vocabulary(train.movie), part.movie)),
            "genres": [[*map(genre, genres), 0, 0][:3] for genres in part.genres],
            "title": list(part.title),
            "year": list(year.astype("float32")),
            "hour": list(pd.to_datetime(part.ts, unit="s").dt.hour),
            "liked": list((part.rating >= 4).astype(int)),
            "_row": list(part.index),
        }
        raw = part[["user", "movie", "rating", "ts"]].assign(_row=part.index)
        assert tensorfmt.open_transforms(summary.output).arrow(raw).to_pydict() == stored


def test_a_task_before_the_build_makes_histories(folder, prefect):
    build_histories = runpy.run_path(folder / "histories.py")["build_histories"]
    summary = build_histories(folder)
    data = tensorfmt.open_dataset(summary.output)
    rows = data.take(range(len(data))).to_pylist()
    assert summary.rows == 6000
    assert rows[0]["seen"] == []
    assert rows[2]["seen"] == [rows[0]["movie"], rows[1]["movie"]]
    assert build_histories(folder).status == "unchanged"


@pytest.mark.slow
def test_a_paddle_model_learns_the_tastes(folder):
    command = [sys.executable, folder / "train_paddle.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(printed.partition("later ratings ")[2].split()[0]) > 0.9
