"""Whole-file operations on normalized URLs."""

from collections.abc import Callable, Sequence

from tensorfmt.errors import NotFoundError
from tensorfmt.storage.buckets import Bucket
from tensorfmt.storage.connect import store_of
from tensorfmt.storage.failures import DeniedError, explained
from tensorfmt.storage.store import CONCURRENT_REQUESTS, File
from tensorfmt.storage.urls import is_local


def requests_at_once(url: str) -> int:
    """How many small requests are worth making side by side."""
    return 1 if is_local(url) else CONCURRENT_REQUESTS


def stat(url: str) -> File:
    with explained(url, "read"):
        return store_of(url).stat(url)


def exists(url: str) -> bool:
    """Whether there is a file, not a folder, at ``url``."""
    try:
        stat(url)
    except NotFoundError:
        return False
    return True


def require_bucket(url: str) -> None:
    """Refuse a URL whose bucket is known not to exist."""
    if isinstance(store := store_of(url), Bucket):
        bucket = "/".join(url.split("/")[:3])
        try:
            with explained(bucket, "read"):
                store.fs.info(bucket)
        except NotFoundError:
            raise NotFoundError("no such bucket", path=bucket, remedy="Check its name") from None
        except DeniedError:  # the credentials may be for a part of it only
            pass


def list_files(
    folder: str,
    depth: int | None = None,
    skip: Callable[[str], bool] = lambda url: False,
    prefix: str = "",
) -> list[File]:
    """The files below a folder, sorted bytewise; none if it does not exist.

    The other arguments spare work, and a store may list more: what lies deeper than ``depth``, in a
    folder to ``skip``, or under a name that does not start with ``prefix``.
    """
    with explained(folder, "list"):
        return sorted(store_of(folder).walk(folder, depth, skip, prefix))


def list_folders(folder: str) -> list[str]:
    with explained(folder, "list"):
        return store_of(folder).folders(folder)


def read_bytes(url: str) -> bytes:
    with explained(url, "read"):
        return store_of(url).read(url)


def link(source: str, target: str, scratch: str | None = None) -> None:
    """Give a file a second name: within one store without moving it, and otherwise as a copy."""
    with explained(target, "write"):
        origin, destination = store_of(source), store_of(target)
        if origin.fs is destination.fs:
            origin.link(source, target, scratch)
        else:
            destination.put(target, origin.pieces(stat(source)), scratch)


def remove(url: str) -> None:
    with explained(url, "delete"):
        store_of(url).remove(url)


def remove_files(urls: Sequence[str], root: str) -> None:
    """Delete files, and the folders below ``root`` that this leaves empty."""
    with explained(root, "delete"):
        store_of(root).remove_files(urls, root)


def remove_folder(folder: str) -> None:
    with explained(folder, "delete"):
        store_of(folder).remove_folder(folder)


def move_folder(source: str, target: str) -> None:
    with explained(source, "move"):
        store_of(source).move_folder(source, target)


def update(url: str, change: Callable[[bytes | None], bytes | None], lock: str) -> None:
    """Replace a small file by ``change(its content)``, unless that is None, with no lost update.

    ``change`` runs again if someone else wrote in between, but not because the answer to our
    own write was lost. A local store locks the file ``lock``.
    """
    with explained(url, "write"):
        store_of(url).update(url, change, lock)
