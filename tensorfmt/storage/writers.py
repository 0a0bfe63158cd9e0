"""Notices local files that are still being written."""

import errno
import fcntl
import os
import signal
import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tensorfmt.errors import DataError
from tensorfmt.storage.operations import exists, stat
from tensorfmt.storage.store import File
from tensorfmt.storage.urls import is_local

WAIT_SECONDS = 3.0
QUIET_SECONDS = 1.0  # where no lease can tell, a file counts as closed after this long unchanged

# These refuse a lease that their server has not delegated, whether or not there is a writer.
_NETWORK_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3"}


@cache
def _is_on_network(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return any(
        mount[2].decode() == number
        and mount[mount.index(b"-") + 1].decode() in _NETWORK_FILE_SYSTEMS
        for mount in mounts
    )


def _has_writer(descriptor: int) -> bool | None:
    """Linux grants a read lease only if nobody has the file open to write. None if it won't say."""
    if sys.platform != "linux":
        return None
    try:
        # A writer that comes during the lease signals us. SIGIO would kill; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as refusal:  # EACCES is for another user's file
        busy = refusal.errno == errno.EAGAIN and not _is_on_network(os.fstat(descriptor).st_dev)
        return busy or None
    return False


def _is_being_written(path: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:  # reading it will say what is wrong
        return False
    try:
        if (answer := _has_writer(descriptor)) is None:
            return 0 <= time.time() - os.fstat(descriptor).st_mtime < QUIET_SECONDS
        return answer
    finally:
        os.close(descriptor)


def await_writers(files: Sequence[File]) -> tuple[list[File], set[str]]:
    """Wait briefly for the writers of local files.

    Returns the files, with the new size and fingerprint of each that was closed meanwhile, and the
    URLs of those that are still open.
    """
    awaited = busy = {f.url for f in files if is_local(f.url) and _is_being_written(f.url)}
    deadline = time.monotonic() + WAIT_SECONDS
    while busy and time.monotonic() < deadline:
        time.sleep(0.05)
        busy = set(filter(_is_being_written, busy))
    finished = {url: stat(url) for url in awaited - busy if exists(url)}
    return [finished.get(file.url, file) for file in files], busy


def still_open(urls: Sequence[str]) -> DataError:
    others = f", as are {len(urls) - 1:,} more" if urls[1:] else ""
    remedy = "Run again once its writer has closed it"
    return DataError(f"the file is still open for writing{others}", path=urls[0], remedy=remedy)


def require_closed(files: Sequence[File]) -> list[File]:
    """Like ``await_writers``, but a file that is still open is an error."""
    files, busy = await_writers(files)
    if busy:
        raise still_open(sorted(busy))
    return files
