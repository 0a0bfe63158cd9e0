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
from tensorfmt.storage.operations import stat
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


def require_closed(files: Sequence[File]) -> list[File]:
    """Wait briefly for the writers of local files, and refuse a file that is still open then.

    Returns the files, with the new size and fingerprint of each that was waited for.
    """
    awaited = busy = [f.url for f in files if is_local(f.url) and _is_being_written(f.url)]
    deadline = time.monotonic() + WAIT_SECONDS
    while busy:
        if time.monotonic() > deadline:
            others = f", as are {len(busy) - 1:,} more" if busy[1:] else ""
            raise DataError(
                f"the file is still open for writing{others}",
                path=busy[0],
                remedy="Run again once its writer has closed it",
            )
        time.sleep(0.05)
        busy = list(filter(_is_being_written, busy))
    finished = {url: stat(url) for url in awaited}
    return [finished.get(file.url, file) for file in files]
