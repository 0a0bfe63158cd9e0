"""Moves arrays from a loader's worker to the trainer, through shared memory that is used again.

A pipe copies each byte several times, and the frameworks share fresh memory for every tensor:
either costs more than reading it did. Here a worker keeps a few anonymous files. The first byte
of each says whether it is lent, and the trainer clears that once it has dropped every array in it.
"""

import mmap
import os
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorfmt.errors import UsageError

MOST_SLOTS = 16  # if the trainer keeps more than this, the rest goes through the pipe
SMALL_BYTES = 32 << 10  # these are copied, so that keeping a batch's labels keeps no slot
_ALIGNMENT = 64
_DESCRIPTORS = "/proc/self/fd"
_FREE, _LENT, _SPENT = b"\0", b"\1", b"\2"


class _Slot:
    def __init__(self) -> None:
        self._descriptor = os.memfd_create("tensorfmt")
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._grow(mmap.PAGESIZE)

    def _grow(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)
        self.memory = mmap.mmap(self._descriptor, size)
        self.name = f"{os.path.realpath(_DESCRIPTORS)}/{self._descriptor}", uuid.uuid4().hex

    def lend(self, size: int) -> None:
        if size > len(self.memory):
            self._grow(2 * size)
        self.memory[:1] = _LENT


_slots: list[_Slot] = []  # in a worker
_mapped: dict[str, tuple[str, mmap.mmap]] = {}  # in the trainer, by a slot's name
_borrowed: set[mmap.mmap] = set()  # in the trainer, since its last fork
_choosing = threading.Lock()
os.register_at_fork(before=_borrowed.clear)
os.register_at_fork(after_in_child=_slots.clear)
os.register_at_fork(
    before=_choosing.acquire, after_in_parent=_choosing.release, after_in_child=_choosing.release
)


def _can_share() -> bool:
    """Not without Linux's /proc, nor once a change of user has closed this process's part of it."""
    is_there = hasattr(os, "memfd_create") and os.path.isdir(_DESCRIPTORS)
    return is_there and os.stat(_DESCRIPTORS).st_uid == os.geteuid()


def _lend(size: int) -> _Slot | None:
    with _choosing:
        _slots[:] = [slot for slot in _slots if slot.memory[:1] != _SPENT]
        slot = next((slot for slot in _slots if slot.memory[:1] == _FREE), None)
        if not slot and len(_slots) < MOST_SLOTS and _can_share():
            _slots.append(slot := _Slot())
        if slot:
            slot.lend(size)
        return slot


def send(value: Any, finish: Callable[[Any], Any]) -> tuple[Any, ...]:
    """A reduction that gives ``finish(value)`` if it is loaded once, while this process lives."""
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if (view := buffer.raw()).nbytes >= SMALL_BYTES:
            large.append(view)
        return view.nbytes < SMALL_BYTES

    try:
        head = pickle.dumps(value, 5, buffer_callback=is_small)
    except Exception as failure:  # a queue would drop the item, and the trainer wait for ever
        return _refuse, (repr(failure),)
    places, end = [], 1
    for view in large:
        start = end + -end % _ALIGNMENT
        places.append((start, end := start + view.nbytes))
    if not large or not (slot := _lend(end)):
        return finish, (value,)
    shared = np.frombuffer(slot.memory, np.uint8)
    for view, (start, end) in zip(large, places, strict=True):
        shared[start:end] = view
    return _receive, (slot.name, head, places, finish)


def _refuse(failure: str) -> None:
    raise UsageError(f"a batch cannot leave its worker: {failure}", remedy="Put only arrays in it")


def _map(path: str, mark: str) -> mmap.mmap:
    with _choosing:
        if path not in _mapped or _mapped[path][0] != mark:
            for ended in [known for known in _mapped if not os.path.exists(known)]:
                del _mapped[ended]
            with open(path, "r+b", buffering=0) as file:
                _mapped[path] = mark, mmap.mmap(file.fileno(), 0)
        return _mapped[path][1]


def _receive(
    name: tuple[str, str],
    head: bytes,
    places: Sequence[tuple[int, int]],
    finish: Callable[[Any], Any],
) -> Any:
    shared = np.frombuffer(memory := _map(*name), np.uint8)
    _borrowed.add(memory)
    weakref.finalize(shared, _give_back, memory).atexit = False
    return finish(pickle.loads(head, buffers=[shared[start:end] for start, end in places]))


def _give_back(memory: mmap.mmap) -> None:
    """After a fork the other process may still hold the arrays, so the slot is never used again."""
    is_ours_alone = memory in _borrowed
    _borrowed.discard(memory)
    memory[:1] = _FREE if is_ours_alone else _SPENT
