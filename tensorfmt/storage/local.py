"""Local disks, with what fsspec does not offer: exact fingerprints, syncing, links and locks."""

import errno
import fcntl
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from tensorfmt.storage.store import Change, File, Store
from tensorfmt.storage.uploads import Upload

WRITEBACK_BYTES = 8 << 20


def _file(path: str, status: os.stat_result) -> File:
    marks = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"
    return File(path, status.st_size, marks)


def _let_go(descriptor: int, start: int, length: int) -> None:
    """Drops cached pages that are on the disk, and starts writing those that are not."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, start, length, os.POSIX_FADV_DONTNEED)


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_folder(os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        _sync_folder(os.path.dirname(folder))


def _temporary_path(target: str, scratch: str | None) -> str:
    folder = scratch or os.path.dirname(target)
    _make_folder(folder)
    return os.path.join(folder, f".tensorfmt-{uuid.uuid4().hex}.tmp")


def _put_in_place(temporary: str, target: str, durable: bool = True) -> None:
    _make_folder(os.path.dirname(target))
    os.replace(temporary, target)
    if durable:
        _sync_folder(os.path.dirname(target))


class LocalStore(Store):
    def stat(self, url: str) -> File:
        status = os.stat(url)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(url)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is a pipe or a device, not a regular file")
        return _file(url, status)

    def walk(
        self, folder: str, depth: int | None, skip: Callable[[str], bool], prefix: str = ""
    ) -> Iterator[File]:
        for entry in _scan(folder, prefix):
            if not entry.is_dir():
                with suppress(FileNotFoundError):
                    # A broken link is listed, so that reading it fails instead of losing its rows.
                    yield _file(entry.path, entry.stat(follow_symlinks=entry.is_file()))
            elif depth != 1 and not skip(entry.path) and not _leads_back(entry):
                yield from self.walk(entry.path, depth and depth - 1, skip)

    def folders(self, folder: str) -> list[str]:
        return [entry.path for entry in _scan(folder) if entry.is_dir() and not _leads_back(entry)]

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        if start is None or end is None:
            with open(url, "rb", buffering=0) as whole:
                return whole.readall()[start:end]
        descriptor, parts = os.open(url, os.O_RDONLY), []
        try:
            while start < end and (part := os.pread(descriptor, end - start, start)):
                parts.append(part)
                start += len(part)
        finally:
            os.close(descriptor)
        return b"".join(parts)

    def open(self, file: File) -> BinaryIO:
        return open(file.url, "rb", buffering=0)

    def uncache(self, url: str) -> None:
        with suppress(OSError), open(url, "rb") as file:
            _let_go(file.fileno(), 0, 0)

    def upload(self, url: str, scratch: str | None, durable: bool = True) -> Upload:
        return _TemporaryFile(url, scratch, durable)

    def link(self, source: str, target: str, scratch: str | None) -> None:
        temporary = _temporary_path(target, scratch)
        try:
            os.link(source, temporary)
        except FileNotFoundError:
            raise
        except OSError:  # this file system has no hard links
            shutil.copyfile(source, temporary)
            with open(temporary, "rb") as copy:
                os.fsync(copy.fileno())
        _put_in_place(temporary, target)
        self.remove(temporary)  # renaming onto a link to the same file does nothing

    def remove(self, url: str) -> None:
        with suppress(FileNotFoundError):
            os.remove(url)

    def remove_files(self, urls: Sequence[str], root: str) -> None:
        for url in urls:
            self.remove(url)
        for folder in sorted({os.path.dirname(url) for url in urls}, reverse=True):
            with suppress(OSError):  # it is not empty
                while folder.startswith(f"{root}/"):
                    os.rmdir(folder)
                    folder = os.path.dirname(folder)

    def remove_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def move_folder(self, source: str, target: str) -> None:
        if os.path.isdir(source):
            self.remove_folder(target)
            _put_in_place(source, target)

    def update(self, url: str, change: Change, lock: str) -> None:
        with _locked(os.path.dirname(url), lock):
            if (new := change(self.read(url) if os.path.exists(url) else None)) is not None:
                self.put(url, iter([new]), os.path.dirname(lock))


@contextmanager
def _locked(folder: str, lock: str) -> Iterator[None]:
    """Locks a file, which works across NFS, and the folder, which works on a full disk."""
    with ExitStack() as held:
        try:
            _make_folder(os.path.dirname(lock))
            fcntl.flock(held.enter_context(open(lock, "a")), fcntl.LOCK_EX)
        except OSError as failure:
            if failure.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        with suppress(OSError):  # it does not exist yet, or this file system locks no folders
            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _scan(folder: str, prefix: str = "") -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if entry.name.startswith(prefix)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _leads_back(entry: os.DirEntry[str]) -> bool:
    """Whether a link points at one of the folders that it lies in."""
    if not entry.is_symlink():
        return False
    here = os.path.realpath(os.path.dirname(entry.path))
    return f"{here}/".startswith(f"{os.path.realpath(entry.path)}/")


class _TemporaryFile:
    def __init__(self, target: str, scratch: str | None, durable: bool = True) -> None:
        self._target, self._durable = target, durable
        self._path = _temporary_path(target, scratch)
        self._file = open(self._path, "xb")  # noqa: SIM115 - closed by commit or abort
        self._written = self._flushed = 0

    def write(self, data: memoryview) -> None:
        self._written += self._file.write(data)
        if self._durable and self._written - self._flushed >= WRITEBACK_BYTES:
            # So that the final sync has little to wait for.
            _let_go(self._file.fileno(), self._flushed, self._written - self._flushed)
            self._flushed = self._written

    def commit(self) -> None:
        self._file.flush()
        if self._durable:
            os.fsync(self._file.fileno())
        self._file.close()
        _put_in_place(self._path, self._target, self._durable)

    def abort(self) -> None:
        with suppress(OSError):  # a full disk fails the last flush too
            self._file.close()
        with suppress(FileNotFoundError):
            os.remove(self._path)
