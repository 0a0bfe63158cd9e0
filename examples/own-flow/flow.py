"""A flow of your own, made from tensorfmt's tasks: python flow.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
from prefect import flow, get_run_logger, task

from tensorfmt import slots, tasks


@task
def extract(folder: Path, day: int) -> Path:
    """Stands in for your own export: 500 rows of four measurements and a label."""
    rng = np.random.default_rng(day)
    x = rng.standard_normal((500, 4)).round(3)
    y = x @ [2.0, -1.0, 0.5, 0.0] > 0
    folder.mkdir(parents=True, exist_ok=True)
    dump = folder / f"day-{day}.csv"
    rows = np.column_stack([x, y])
    np.savetxt(dump, rows, fmt="%g", delimiter=",", header="a,b,c,d,y", comments="")
    return dump


@task
def train(batches: tasks.Files) -> float:
    """Logistic regression over the slot batches. Gives the last epoch's accuracy."""
    provider = slots.SlotProvider(*batches.files)
    header, weights = slots.decode_header(provider.getHeader()), np.zeros(4)
    for epoch in range(5):
        provider.shuffle(seed=epoch)
        right = 0
        while (data := provider.getNextBatch(64)) != slots.END_MARKER:
            *features, label = slots.decode_batch(header, data).slots
            x = np.column_stack([feature.values for feature in features])
            guess = 1 / (1 + np.exp(-x @ weights))
            weights -= x.T @ (guess - label.ids) / len(x)
            right += ((guess > 0.5) == label.ids).sum()
    return float(right / batches.rows)


def alert(flow, flow_run, state) -> None:
    """Post to your chat or pager here."""
    print(f"ALERT: {flow_run.name} failed: {state.message}", file=sys.stderr)


@flow(on_failure=[alert])
def dumps_to_model(work: Path) -> float:
    dumps = extract.map(work / "dumps", range(3))
    staged = tasks.stage_arrow.submit(
        dumps, work / "arrow", source_format="csv", read={"header": True}, cast="float32"
    )
    shards = tasks.write_recordio_shards.submit(staged, work / "records", shard_rows=1000)
    batches = tasks.write_slot_batches.submit(shards, work / "batches", size=64, slots="y:index:2")
    accuracy = train(tasks.validate_path(batches))
    get_run_logger().info("Accuracy %.3f", accuracy)
    return accuracy


if __name__ == "__main__":
    work = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("out")
    print(f"accuracy {dumps_to_model(work):.3f}")
