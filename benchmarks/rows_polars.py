"""The polars script that does the work of bench_rows.py: python -m benchmarks.rows_polars FOLDER

It writes shards and slot batches with ../shared/bench/baseline.py's own code.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

sys.path.append(str(Path(__file__).resolve().parents[2] / "shared" / "bench"))
import baseline

FEATURES = [f"f{n}" for n in range(8)]
folder = Path(sys.argv[1])
users = pl.read_csv(folder / "users.csv", columns=["user", "gender", "age", "country"])


def read(kind, path):
    rows = (
        pl.scan_csv(path, schema_overrides=dict.fromkeys(FEATURES, pl.Float32))
        .filter((pl.col("rating") >= 4) | (pl.col("item") % 2 == 0))
        .join(users.lazy(), on="user", how="left", maintain_order="left")
        .with_columns(
            hour=pl.from_epoch("ts").dt.hour(),
            cross=pl.concat_str("gender", "age", separator="_"),
            liked=(pl.col("rating") >= 4).cast(pl.Int32),
        )
        .collect()
    )
    x = rows.select(pl.col(*FEATURES, "hour").cast(pl.Float32))
    ids = rows.select((pl.col("cross", "country").hash() % 1_000_001).cast(pl.Int32))
    return x.to_numpy(order="c"), ids.to_numpy(order="c"), rows["liked"].to_numpy()


baseline.read = read
(out := folder / "out").mkdir(exist_ok=True)
with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(lambda path: baseline.convert("rows", path, out), folder.glob("part-*.csv")))
