"""Work on the whole table goes in a task before the build: python histories.py [FOLDER]"""

import sys
from pathlib import Path

import duckdb
from prefect import flow, task

from tensorfmt.flows import build_dataset

HISTORIES = """
SELECT user, movie, list(movie) OVER earlier AS seen
FROM ratings
WINDOW earlier AS (PARTITION BY user ORDER BY ts, movie ROWS BETWEEN 20 PRECEDING AND 1 PRECEDING)
ORDER BY user, ts, movie
"""


@task
def write_histories(data: Path) -> None:
    """Each rating with the 20 films that its user rated before. The order is fixed, so the same
    ratings give the same file, and the build finds nothing to do.
    """
    with duckdb.connect() as database:
        names = ["user", "movie", "rating", "ts"]
        ratings = database.read_csv(str(data / "ratings.dat"), sep="::", header=False, names=names)
        ratings.query("ratings", HISTORIES).write_parquet(str(data / "histories.parquet"))


@flow
def build_histories(folder: Path):
    write_histories(folder / "data")
    return build_dataset(folder / "histories.toml")


if __name__ == "__main__":
    print(build_histories(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent)))
