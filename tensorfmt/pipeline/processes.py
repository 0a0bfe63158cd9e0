"""Helper processes for stages, since the GIL lets the threads of one process use only a few cores.

A helper has one connection for each of its threads. A call goes down it, and the call's log lines
and then its outcome come back. The helper ends when it is told to on its standard input, or when
that ends, as it does when this process is killed.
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
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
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

# Not by PYTHONPATH, which would reach the programs that a user's function starts.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m._help()"

log = logging.getLogger("tensorfmt")


class _Stores(storage.KeptStores):
    """With their secrets, since a helper may not know the Prefect server that holds a block."""

    def __init__(self) -> None:
        super().__init__(storage.stores_in_use())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


class _Seat(NamedTuple):
    """One thread of a helper."""

    process: subprocess.Popen[bytes]
    connection: Connection

    def call(self, stage: Callable[..., R], *arguments: Any) -> R:
        call = pickle.dumps((_Stores(), stage, arguments))
        try:
            self.connection.send_bytes(call)
            while isinstance(answer := self.connection.recv(), logging.LogRecord):
                logging.getLogger(answer.name).handle(answer)
        except (EOFError, OSError):
            raise Error(
                f"a worker process ended with status {_await_end(self.process)}",
                remedy="If memory ran out, run again with fewer `workers=...`",
            ) from None
        except BaseException:
            self.connection.close()  # or the next call would get this one's answer
            raise
        result: R
        result, failure = answer
        if failure is not None:
            raise failure
        return result


class Seats:
    """Gives each call a free place: in this process, or in a helper."""

    def __init__(self, here: int, elsewhere: list[_Seat]) -> None:
        # Its own threads, as few as may be: each keeps the memory of its largest call.
        self._here = ThreadPoolExecutor(max(here, 1), thread_name_prefix="tensorfmt")
        self._free = SimpleQueue[_Seat | None]()
        for seat in [*[None] * here, *elsewhere]:
            self._free.put(seat)

    def call(self, stage: Callable[..., R], *arguments: Any) -> R:
        seat = self._free.get()
        try:
            if seat:
                return seat.call(stage, *arguments)
            return self._here.submit(copy_context().run, stage, *arguments).result()
        finally:
            self._free.put(None if seat and seat.connection.closed else seat)


@contextmanager
def seats(workers: int, processes: int) -> Iterator[Seats]:
    """This process is one of the ``processes``, and the workers are dealt out evenly.

    It also takes the workers of any helper that cannot be started.
    """
    elsewhere: list[_Seat] = []
    with ExitStack() as helpers:
        try:
            for first in range(1, processes):
                elsewhere += helpers.enter_context(_helper(len(range(first, workers, processes))))
        except (OSError, pickle.PicklingError) as failure:
            log.warning("Going on with fewer processes, since one cannot be started: %s", failure)
        for seat in elsewhere:  # all are told before any is waited for
            helpers.callback(_tell_to_end, seat.process)
        yield Seats(workers - len(elsewhere), elsewhere)


def _tell_to_end(process: subprocess.Popen[bytes]) -> None:
    """Closing alone would go unnoticed while a fork of this process holds the pipe."""
    assert process.stdin
    with suppress(BrokenPipeError, ValueError), process.stdin:  # it has ended, or has been told
        process.stdin.write(b".")


def _await_end(process: subprocess.Popen[bytes]) -> int:
    try:
        return process.wait(GRACE_SECONDS + 2)
    except subprocess.TimeoutExpired:  # such as in a long call that holds the GIL
        process.kill()
        return process.wait()


def _settings() -> bytes:
    """What a helper takes over from this process."""
    known = logging.root.manager.loggerDict.copy()
    levels = {name: each.level for name, each in known.items() if isinstance(each, logging.Logger)}
    try:
        pickle.dumps(_Stores())
        return pickle.dumps((levels | {"": logging.root.level}, storage.defaults()))
    except Exception as failure:
        raise pickle.PicklingError("an option of a store cannot be pickled") from failure


@contextmanager
def _helper(threads: int) -> Iterator[list[_Seat]]:
    # Not `multiprocessing`, which would either fork our threads or run the user's script again.
    settings = _settings()
    if not sys.executable or getattr(sys, "frozen", False):
        raise OSError("this program has no Python to start")
    ours, theirs = zip(*(Pipe() for _ in range(threads)), strict=True)
    descriptors = [end.fileno() for end in theirs]
    process = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *(each for each in sys.path if isinstance(each, str))],
        stdin=subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,  # Ctrl-C is for this process to handle
    )
    try:
        for end in theirs:
            end.close()
        assert process.stdin
        process.stdin.write(pickle.dumps(descriptors) + settings)
        process.stdin.flush()
        yield [_Seat(process, end) for end in ours]
    finally:
        _tell_to_end(process)
        _await_end(process)


class _Caller:
    """A helper's end of one connection."""

    def __init__(self, descriptor: int) -> None:
        # A child that held it would keep the caller from noticing this process's death.
        os.set_inheritable(descriptor, False)
        self._connection = Connection(descriptor)
        os.register_at_fork(after_in_child=self._connection.close)
        self._sending = threading.Lock()
        self.busy = threading.Lock()

    def send(self, message: bytes) -> None:
        if not self._connection.closed:
            with self._sending, suppress(OSError):  # the caller has left
                self._connection.send_bytes(message)

    def serve(self) -> None:
        _caller.set(self)
        with self._connection, suppress(EOFError, OSError):
            while True:
                call = self._connection.recv_bytes()
                with self.busy:
                    self.send(_outcome(call))


_caller: ContextVar[_Caller] = ContextVar("caller")
_loading = threading.Lock()  # threads that import at once can be given half-made modules
_first_call = iter([importing()])


def _outcome(call: bytes) -> bytes:
    try:
        with _loading, next(_first_call, nullcontext()):
            stores, stage, arguments = pickle.loads(call)
        with stores.in_use():
            return pickle.dumps((stage(*arguments), None))
    except BaseException as failure:  # also a function's `sys.exit`, which the caller waits for
        return _pickled_failure(failure)


def _pickled_failure(failure: BaseException) -> bytes:
    note = f"In a worker process:\n{''.join(traceback.format_exception(failure))}"
    try:
        failure.add_note(note)
        pickle.loads(message := pickle.dumps((None, failure)))
    except Exception:
        stand_in = RuntimeError(f"{type(failure).__name__}: {failure}")
        stand_in.add_note(note)
        return pickle.dumps((None, stand_in))
    return message


class _ToCaller(QueueHandler):
    def __init__(self, callers: list[_Caller]) -> None:
        super().__init__(SimpleQueue())
        self._callers = callers

    def enqueue(self, record: logging.LogRecord) -> None:
        # A thread that a stage has started has no caller of its own.
        listening = (each for each in self._callers if each.busy.locked())
        if caller := _caller.get(None) or next(listening, None):
            caller.send(pickle.dumps(record))


def _help() -> None:
    # Moved aside, so that neither a user's function nor its children wait for it.
    orders = os.fdopen(os.dup(0), "rb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    try:
        callers = [_Caller(descriptor) for descriptor in pickle.load(orders)]
        levels, defaults = pickle.load(orders)
    except EOFError:
        return
    storage.defaults().update(defaults)
    for name, level in levels.items():
        if level or not name:
            logging.getLogger(name).setLevel(level)
    logging.root.addHandler(_ToCaller(callers))
    for caller in callers:
        threading.Thread(target=caller.serve, daemon=True).start()
    orders.read(1)
    leases.abandoned.set()
    end = time.monotonic() + GRACE_SECONDS
    for caller in callers:
        caller.busy.acquire(timeout=max(end - time.monotonic(), 0))
    try:
        sys.stdout.flush()
    finally:
        os._exit(0)
