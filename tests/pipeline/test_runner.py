"""Running a stage over many items."""

import threading
from types import SimpleNamespace

import pytest

from tensorfmt.pipeline.runner import Runner


@pytest.fixture(params=["threads", pytest.param("prefect", marks=pytest.mark.slow)])
def run(request):
    """Gives a runner with three workers to a function."""
    if request.param == "threads":
        return lambda work: work(Runner(3))
    request.getfixturevalue("prefect")
    from tensorfmt.flows.base import data_flow
    from tensorfmt.flows.runner import PrefectRunner

    def run_as_flow(work):
        def trial():
            return work(PrefectRunner(3))

        return data_flow(trial, lambda parameters: "trial")()

    return run_as_flow


def test_slow_items_keep_no_other_worker_waiting(run):
    lock, others_done = threading.Lock(), threading.Event()
    busy, most, done = set(), [0], []

    def stage(_, item):
        with lock:
            busy.add(item)
            most[0] = max(most[0], len(busy))
        if item < 2:  # these end only once the one free worker has done all the rest
            assert others_done.wait(60)
        with lock:
            busy.remove(item)
        return item

    def then(_, item):
        done.append(item)
        if len(done) == 28:
            others_done.set()
        return -item

    results = run(lambda runner: runner.map("Trying", stage, None, range(30), [then]))
    assert results == [-item for item in range(30)]
    assert most[0] <= 3


def test_the_earliest_items_error_is_raised_though_it_comes_last(run):
    later_failed = threading.Event()

    def stage(_, item):
        if item == 1:
            assert later_failed.wait(60)
            raise ValueError("item 1")
        if item == 5:
            later_failed.set()
            raise ValueError("item 5")

    with pytest.raises(ValueError, match="item 1"):
        run(lambda runner: runner.map("Trying", stage, None, range(50)))


def test_large_items_start_first_and_results_keep_their_order():
    items, started = [SimpleNamespace(effort=e, name=n) for n, e in enumerate([1, 5, 1, 3])], []

    def stage(_, item):
        started.append(item.name)
        return item.name

    assert Runner(1).map("Working", stage, None, items) == [0, 1, 2, 3]
    assert started == [1, 3, 0, 2]
