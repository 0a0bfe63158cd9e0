"""A small log with one file a day, for tests that need several versions of a dataset."""

import numpy as np

import tensorfmt

SPEC = """output = "out"
[[source]]
paths = "day-*.csv"
format = "csv"
header = true
[fields]
price = { dtype = "float32", transform = "standardize" }
user = { transform = "vocab", slot = "index" }
y = { dtype = "int32", slot = "index", dim = 2 }
[shards]
size = "6KiB"
"""


def write_day(folder, day, rows=400, scale=1, users=range(5)):
    prices = np.random.default_rng(day).lognormal(3, 0.5, rows) * scale
    lines = (f"{price},<b>{users[n % len(users)]},{n % 2}\n" for n, price in enumerate(prices))
    (folder / f"day-{day}.csv").write_text("price,user,y\n" + "".join(lines))


def build(folder, spec=SPEC):
    (folder / "dataset.toml").write_text(spec)
    return tensorfmt.build(folder / "dataset.toml")
