"""A running build's heartbeat, by which other builds, `prune` and its own tasks know of it."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from tensorfmt import storage
from tensorfmt.errors import Error, NotFoundError, StorageError
from tensorfmt.versions.layout import Layout

BEAT_SECONDS = 30
SILENCE_SECONDS = 600  # a build that has not been heard for this long is taken for dead

_alive: dict[str, bool] = {}  # the leases of this process
abandoned = threading.Event()  # set in a helper process that its build or job has left


class Stopped(Error):
    """A task's build has ended without it."""


def _machine() -> str:
    """Tells apart the places in which process ids are unique."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{socket.gethostname()} {uuid.getnode()} {namespace}"


@dataclass(frozen=True)
class Lease:
    layout: Layout
    version: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def scratch(self) -> str:
        return self.layout.work("tmp", self.id)

    @property
    def _heartbeat(self) -> str:
        return self.layout.work("running", f"{self.version}-{self.id}.json")

    def _beat(self) -> None:
        sign = {"time": time.time(), "machine": _machine(), "pid": os.getpid()}
        storage.write_bytes(self._heartbeat, json.dumps(sign).encode(), self.scratch)

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Once this ends, the build's tasks stop as soon as they notice."""
        ended = threading.Event()

        def keep_beating() -> None:
            while not ended.wait(BEAT_SECONDS):
                with suppress(StorageError):
                    self._beat()

        try:
            self._beat()
        except NotFoundError:  # `sweep_dead` took its temporary file for a dead build's
            self._beat()
        _alive[self.id] = True
        heart = threading.Thread(target=keep_beating, daemon=True)
        heart.start()
        try:
            yield
        finally:
            _alive[self.id] = False
            ended.set()
            heart.join()
            with suppress(StorageError):
                storage.remove(self._heartbeat)
                if storage.is_local(self.layout.root):
                    storage.remove_folder(self.scratch)

    def is_alone(self) -> bool:
        return set(running(self.layout)) <= {self.id}

    def require_alive(self, ask_storage: bool = False) -> None:
        """In another process, only the storage can tell; ask it once for each task."""
        alive = _alive.get(self.id)
        if alive is None and ask_storage:
            alive = storage.exists(self._heartbeat)
        if alive is False or abandoned.is_set():
            raise Stopped("the build has stopped")


def running(layout: Layout) -> dict[str, str]:
    """The version that each live build is making, by its lease's id."""
    live = {}
    for file in storage.list_files(layout.work("running")):
        version, _, lease = os.path.basename(file.url).removesuffix(".json").partition("-")
        with suppress(NotFoundError, ValueError, LookupError, TypeError, ProcessLookupError):
            sign = json.loads(storage.read_bytes(file.url))
            if sign["machine"] == _machine():
                with suppress(PermissionError):
                    os.kill(sign["pid"], 0)
            if time.time() - sign["time"] < SILENCE_SECONDS:
                live[lease] = version
    return live


def sweep_dead(layout: Layout) -> None:
    """Delete the heartbeats and temporary files of builds that were killed."""
    # Listed first, so that a build which starts meanwhile has nothing in the list.
    files = [f.url for name in ("running", "tmp") for f in storage.list_files(layout.work(name))]
    loose = [f.url for f in storage.list_files(layout.work(), 1) if f.url.endswith(".tmp")]
    if files or loose:
        live = running(layout)
        dead = [url for url in files if not any(lease in url for lease in live)]
        storage.remove_files(dead if live else dead + loose, layout.work())
