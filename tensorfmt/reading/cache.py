"""Stored bytes kept on a local disk, within a size, for any number of processes at once.

An entry is a file named ``<shard>-<part>``, where ``<shard>`` follows from the shard's content,
so versions share what they have in common. It holds the bytes and then its own name. Entries
appear by renaming, and so are read with no lock. Writers lock the file ``usage``, which holds the
entries' total size.
"""

import fcntl
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

import xxhash

from tensorfmt import storage
from tensorfmt.errors import DataError, UsageError
from tensorfmt.settings import ByteSize, Settings

T = TypeVar("T")

_ENTRY = re.compile(r"([0-9a-f]{32})-[\w-]+")
_FULL_SECONDS = 60  # how long a full cache is left alone, as looking for room lists the folder

_log = logging.getLogger("tensorfmt")


class _Options(Settings):
    cache_size: ByteSize | None


def _shard_name(digest: str) -> str:
    return xxhash.xxh3_128_hexdigest(digest.encode())


class DiskCache:
    """``digests`` are those of the files being read, whose entries never displace each other:
    an epoch reads each chunk once, so those that are kept already are as useful as any."""

    def __init__(
        self, folder: storage.Location, size: int | str | None, digests: Iterable[str]
    ) -> None:
        limit = _Options.parse({"cache_size": size}).cache_size
        if not storage.is_local(url := storage.normalize(folder)):
            raise UsageError("a cache must be local", path=url, remedy="Name a folder on a disk")
        self._folder = os.path.join(url, "tensorfmt-cache")
        self._own = set(map(_shard_name, digests))
        self._full_until = 0.0
        try:
            with self._locked() as usage:
                used = self._used(usage)
                self._limit = limit or (shutil.disk_usage(self._folder).free + used) // 2
                self._record(usage, self._make_room(0) if used > self._limit else used)
        except OSError as failure:
            cause = f"cannot keep a cache here: {failure.strerror}"
            raise UsageError(cause, path=url, remedy="Name a folder that you can write") from None

    def has(self, digest: str, part: str) -> bool:
        return os.path.exists(os.path.join(self._folder, f"{_shard_name(digest)}-{part}"))

    def get(self, digest: str, part: str, check: Callable[[bytes], T]) -> T | None:
        """``check(the bytes)``. If that raises a ``DataError``, the entry is deleted."""
        path = os.path.join(self._folder, name := f"{_shard_name(digest)}-{part}")
        try:
            with open(path, "rb", buffering=0) as file:
                data = file.read(max(os.fstat(file.fileno()).st_size - len(name), 0))
                is_named = file.read(len(name)) == name.encode()
                with suppress(OSError):
                    os.utime(file.fileno())
        except OSError:
            return None
        with suppress(DataError):
            if is_named:
                return check(data)
        with suppress(OSError), self._locked() as usage:
            os.remove(path)
            usage.truncate(0)  # its size may have changed, so the next writer counts again
        return None

    def put(self, digest: str, part: str, data: bytes) -> None:
        """Keep checked bytes if there is room. A failing disk never stops the reader."""
        if time.monotonic() < self._full_until:
            return
        path = os.path.join(self._folder, name := f"{_shard_name(digest)}-{part}")
        size, incoming = len(data) + len(name), os.path.join(self._folder, "incoming")
        try:
            with self._locked() as usage:
                if size > self._limit or os.path.exists(path):
                    return
                if (used := self._used(usage)) + size > self._limit:
                    self._record(usage, used := self._make_room(size))
                if used + size > self._limit:
                    self._full_until = time.monotonic() + _FULL_SECONDS
                    return
                self._record(usage, used + size)  # first, so that a kill can only overstate it
                with open(incoming, "wb") as file:
                    file.writelines([data, name.encode()])
                os.replace(incoming, path)
        except OSError as failure:
            self._full_until = time.monotonic() + _FULL_SECONDS
            _log.warning("%s: cannot add to the cache: %s", self._folder, failure.strerror)

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        with open(os.path.join(self._folder, "usage"), "a+b", buffering=0) as usage:
            fcntl.flock(usage, fcntl.LOCK_EX)
            try:
                yield usage
            finally:
                fcntl.flock(usage, fcntl.LOCK_UN)  # closing would not do, if a fork shares it

    def _used(self, usage: BinaryIO) -> int:
        text = os.pread(usage.fileno(), 20, 0)
        return int(text) if text.isdigit() else sum(size for *_, size, _ in self._entries())

    def _record(self, usage: BinaryIO, used: int) -> None:
        usage.truncate(0)
        usage.write(b"%d" % used)

    def _entries(self) -> list[tuple[bool, float, int, str]]:
        """Whether each is of the files being read, when it was last used, its size and its path."""
        entries = []
        for entry in list(os.scandir(self._folder)):
            if found := _ENTRY.fullmatch(entry.name):
                facts = entry.stat()
                entries.append((found[1] in self._own, facts.st_mtime, facts.st_size, entry.path))
        return entries

    def _make_room(self, wanted: int) -> int:
        """Delete other files' entries, least recently used first, and give the size left."""
        entries = self._entries()
        used = sum(size for *_, size, _ in entries)
        if used + wanted <= self._limit:
            return used
        goal = self._limit - max(wanted, self._limit // 16)  # spares listing for each chunk
        for is_own, _, size, path in sorted(entries):
            if used <= (self._limit if is_own else goal):
                break
            os.remove(path)
            used -= size
        return used
