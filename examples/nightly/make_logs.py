"""Writes a made-up click log for 1 to 12 December 2026, with new users and items each day."""

from pathlib import Path

import numpy as np

ROWS_A_DAY = 4000


def make_logs(folder):
    rng = np.random.default_rng(0)
    eagerness, appeal = rng.normal(size=1000), rng.normal(size=500)
    prices = rng.lognormal(3, 1, 500)
    for day in range(1, 13):
        users = 20 * day + rng.integers(0, 600, ROWS_A_DAY)
        items = 10 * day + rng.integers(0, 300, ROWS_A_DAY)
        clicks = eagerness[users] + appeal[items] + rng.normal(size=ROWS_A_DAY) > 0
        paid = prices[rng.integers(0, 500, ROWS_A_DAY)]
        rows = zip(users, items, paid, clicks.astype(int), strict=True)
        lines = "".join(
            f"u{user},i{item},{price:.2f},{click}\n" for user, item, price, click in rows
        )
        (day_folder := folder / f"dt=2026-12-{day:02}").mkdir(parents=True, exist_ok=True)
        (day_folder / "part-0.csv").write_text("user,item,price,click\n" + lines)
        (day_folder / "_SUCCESS").touch()


if __name__ == "__main__":
    make_logs(Path(__file__).with_name("data"))
