"""Shared memory between a real worker process and this one."""

import multiprocessing
import os
import threading
import time
from contextlib import contextmanager
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from tensorfmt.kernels.jit import kernel
from tensorfmt.loaders import handover

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
LARGE = handover.SMALL_BYTES


class Parcel(dict):
    pass


ForkingPickler.register(Parcel, lambda parcel: handover.send(dict(parcel), dict))


def serve(pipe):
    for number, size in iter(pipe.recv, None):
        x = np.full((size, 2), number, "i4")
        pipe.send(Parcel(x=x, strided=x[:, 0], label=np.int8([number])))


@contextmanager
def worker():
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=serve, args=[theirs])
    process.start()

    def fetch(number, size=LARGE):
        ours.send((number, size))
        return ours.recv()

    fetch.slots = lambda: sum(path.startswith(f"/proc/{process.pid}/") for path in handover._mapped)
    try:
        yield fetch
    finally:
        ours.send(None)
        process.join()


def test_what_is_kept_never_changes_and_outlives_the_worker():
    rng, kept = np.random.default_rng(0), {}
    with worker() as fetch:
        for number in range(100):
            batch = fetch(number, int(rng.integers(0, 8 * LARGE)))
            assert batch["x"].flags.writeable
            assert (batch["strided"] == number).all()
            if rng.random() < 0.5:
                kept[number] = batch["x"][1:].T
        assert fetch.slots() == handover.MOST_SLOTS
    assert all((values == number).all() for number, values in kept.items())


def test_memory_is_used_again_though_labels_are_kept():
    with worker() as fetch:
        labels = [fetch(number)["label"] for number in range(20)]
        assert fetch.slots() == 1
    assert np.concatenate(labels).tolist() == list(range(20))
    with worker() as later:
        later(0)
        assert (fetch.slots(), later.slots()) == (0, 1)


def test_a_fork_of_the_trainer_gives_nothing_back():
    with worker() as fetch:
        batch = fetch(1)
        if not (child := os.fork()):
            del batch
            os._exit(0)
        os.waitpid(child, 0)
        fetch(2)
        assert (batch["x"] == 1).all()


def test_what_a_fork_keeps_never_changes():
    with worker() as fetch:
        for number in range(handover.MOST_SLOTS + 2):
            batch, (told, tell) = fetch(number), os.pipe()
            if not (child := os.fork()):
                os.read(told, 1)
                os._exit(int((batch["x"] != number).any()))
            del batch
            fetch(-1)
            os.write(tell, b".")
            assert os.waitpid(child, 0)[1] == 0
            os.close(told), os.close(tell)
        assert fetch.slots() < handover.MOST_SLOTS


@pytest.mark.skipif(os.geteuid(), reason="only root can change its user")
def test_a_trainer_that_gave_up_root_still_gets_its_batches():
    def train():
        os.setuid(65534)
        with worker() as fetch:
            assert (fetch(3)["x"] == 3).all()

    trainer = multiprocessing.get_context("fork").Process(target=train)
    trainer.start()
    trainer.join()
    assert trainer.exitcode == 0


def test_a_fork_waits_for_a_thread_that_is_compiling():
    def compile_slowly():
        with global_compiler_lock:
            started.set()
            time.sleep(0.2)

    started = threading.Event()
    threading.Thread(target=compile_slowly).start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=kernel(lambda: 1), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
