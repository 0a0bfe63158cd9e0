"""Finds the store behind a URL."""

import os
from typing import Any

import fsspec

from tensorfmt.errors import UsageError
from tensorfmt.storage.access import options_for
from tensorfmt.storage.buckets import ObjectStore
from tensorfmt.storage.gcs import GcsStore
from tensorfmt.storage.local import LocalStore
from tensorfmt.storage.s3 import S3Store
from tensorfmt.storage.store import File, Store
from tensorfmt.storage.urls import scheme_of
from tensorfmt.storage.web import HttpStore, WebHdfsStore

_ALIASES = {"s3a": "s3", "gs": "gcs", "abfss": "abfs", "az": "abfs", "https": "http"}
_KINDS: dict[str, type[Store]] = {
    "s3": S3Store,
    "gcs": GcsStore,
    "abfs": ObjectStore,
    "http": HttpStore,
    "webhdfs": WebHdfsStore,
}
_LOCAL = LocalStore(fsspec.filesystem("file"))

# Kept so that a forked child never finalizes them, which would close its parent's connections.
_opened: dict[int, Any] = {}


def _file_system_class(protocol: str, url: str) -> Any:
    scheme = scheme_of(url)
    try:
        return fsspec.get_filesystem_class(protocol)
    except ImportError as missing:
        extra = f"Install the extra: pip install '.[{protocol}]'"
        remedy = extra if protocol in ("s3", "gcs") else str(missing)
        raise UsageError(f"{scheme}:// support is not installed", path=url, remedy=remedy) from None
    except ValueError:
        remedy = "Use a local path, s3:// or gs://"
        raise UsageError(f"unknown scheme {scheme}://", path=url, remedy=remedy) from None


def store_of(url: str, **more_options: Any) -> Store:
    scheme = scheme_of(url)
    if scheme == "file":
        return _LOCAL
    protocol = _ALIASES.get(scheme, scheme)
    file_system = _file_system_class(protocol, url)
    # A cached listing goes stale, and gcsfs then truncates a rewritten object.
    options: dict[str, Any] = {"use_listings_cache": False}
    if protocol == "s3":  # ranges are ours to choose; s3fs would first ask each object's size
        options["max_concurrency"] = 1
    elif protocol == "gcs":
        if "STORAGE_EMULATOR_HOST" in os.environ:
            options["token"] = fsspec.config.conf.get(scheme, {}).get("token", "anon")
    elif protocol == "http":  # a range of a body that the server compresses is of no use
        configured = fsspec.config.conf.get(scheme, {}).get("headers", {})
        options["headers"] = {"Accept-Encoding": "identity", **configured}
    else:
        options |= file_system._get_kwargs_from_urls(url)  # such as the host
    options |= options_for(url) | more_options
    if protocol == "s3":  # botocore's 10 connections would make our requests queue
        stated = (fsspec.config.conf.get(scheme, {}) | options).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": 64, **stated}
    fs = file_system(**options)
    return _KINDS.get(protocol, Store)(_opened.setdefault(id(fs), fs))


def defaults() -> dict[str, Any]:
    """fsspec's options for each scheme, which a program may have set for its process."""
    options: dict[str, Any] = fsspec.config.conf
    return options


def is_shared(url: str) -> bool:
    """Whether another process finds the same file there, as it would not in ``memory://``."""
    scheme = scheme_of(url)
    return _ALIASES.get(scheme, scheme) in ("file", *_KINDS)


def store_holding(file: File) -> Store:
    """The file's store, set to give its bytes as they are stored."""
    if file.gzip_encoded:
        return store_of(file.url, session_kwargs={"auto_decompress": False})
    return store_of(file.url)
