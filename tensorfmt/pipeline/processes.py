"""Helper processes for stages, since the GIL lets the threads of one process use only a few cores.

A helper has one connection for each of its threads. A call goes down it, and the call's log lines
and then its outcome come back. The helper ends when its standard input does, as it does when this
process is killed.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from tensorfmt import storage
from tensorfmt.errors import Error
from tensorfmt.importing import importing
from tensorfmt.versions import leases

R = TypeVar("R")

GRACE_SECONDS = 3  # for a stopped call to take back what it has half written

log = logging.getLogger("tensorfmt")


class _Seat(NamedTuple):
    """One thread of a helper."""

    process: subprocess.Popen[bytes]
    connection: Connection

    def call(self, stage: Callable[..., R], *arguments: Any) -> R:
        try:
            self.connection.send((storage.stores_in_use(), stage, arguments))
            while isinstance(answer := self.connection.recv(), logging.LogRecord):
                log.handle(answer)
        except (EOFError, ConnectionError):
            raise Error(
                f"a worker process ended with status {self.process.wait()}",
                remedy="If memory ran out, run again with fewer `workers=...`",
            ) from None
        result: R
        result, failure = answer
        if failure:
            raise failure
        return result


class Seats:
    """Gives each call a free place: in this process, or in a helper."""

    def __init__(self, here: int, elsewhere: list[_Seat]) -> None:
        self._free = SimpleQueue[_Seat | None]()
        for seat in [*[None] * here, *elsewhere]:
            self._free.put(seat)

    def call(self, stage: Callable[..., R], *arguments: Any) -> R:
        seat = self._free.get()
        try:
            return seat.call(stage, *arguments) if seat else stage(*arguments)
        finally:
            self._free.put(seat)


@contextmanager
def seats(workers: int, processes: int) -> Iterator[Seats]:
    """This process is one of the ``processes``, and the workers are dealt out evenly."""
    here, *others = (len(range(first, workers, processes)) for first in range(processes))
    with ExitStack() as helpers:
        elsewhere = [seat for threads in others for seat in helpers.enter_context(_helper(threads))]
        helpers.callback(_tell_to_end, elsewhere)  # all at once, before any is waited for
        yield Seats(here, elsewhere)


def _tell_to_end(seats: list[_Seat]) -> None:
    for process, _ in seats:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.close()


@contextmanager
def _helper(threads: int) -> Iterator[list[_Seat]]:
    # Not `multiprocessing`, which would either fork our threads or run the user's script again.
    ours, theirs = zip(*(Pipe() for _ in range(threads)), strict=True)
    descriptors = [end.fileno() for end in theirs]
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        pass_fds=descriptors,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for this process to handle
    ) as process:
        for end in theirs:
            end.close()
        assert process.stdin
        pickle.dump((descriptors, log.getEffectiveLevel(), storage.defaults()), process.stdin)
        process.stdin.flush()
        yield [_Seat(process, end) for end in ours]


_caller: ContextVar[Connection] = ContextVar("caller")


class _ToCaller(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        if caller := _caller.get(None):
            caller.send(record)


def _serve(caller: Connection, busy: threading.Lock) -> None:
    _caller.set(caller)
    first_call = iter([importing()])
    with caller, suppress(EOFError, ConnectionError):
        while True:
            call = caller.recv_bytes()
            with busy:
                try:
                    with next(first_call, nullcontext()):
                        stores, stage, arguments = pickle.loads(call)
                    with storage.using(stores):
                        caller.send((stage(*arguments), None))
                except Exception as failure:
                    failure.add_note(f"In a worker process:\n{traceback.format_exc()}")
                    caller.send((None, failure))


def _help() -> None:
    descriptors, level, defaults = pickle.load(sys.stdin.buffer)
    storage.defaults().update(defaults)
    log.setLevel(level)
    log.addHandler(_ToCaller(SimpleQueue()))
    busy = [threading.Lock() for _ in descriptors]
    for descriptor, lock in zip(descriptors, busy, strict=True):
        threading.Thread(target=_serve, args=(Connection(descriptor), lock), daemon=True).start()
    sys.stdin.buffer.read()
    leases.abandoned.set()
    end = time.monotonic() + GRACE_SECONDS
    for lock in busy:
        lock.acquire(timeout=max(end - time.monotonic(), 0))
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _help()
