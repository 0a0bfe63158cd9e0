"""Finds the store behind a URL."""

import os
from typing import Any

import fsspec

from tensorfmt.errors import UsageError
from tensorfmt.storage.local import LocalStore
from tensorfmt.storage.s3 import S3Store
from tensorfmt.storage.store import Store
from tensorfmt.storage.urls import scheme_of

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_LOCAL = LocalStore("file", fsspec.filesystem("file"))


def store_of(url: str) -> Store:
    scheme = scheme_of(url)
    if scheme == "file":
        return _LOCAL
    # A cached listing goes stale, and gcsfs then truncates a rewritten object.
    options: dict[str, Any] = {"use_listings_cache": False}
    extra = _EXTRAS.get(scheme)
    if extra == "s3":  # ranges are ours to choose; s3fs would first ask each object's size
        options["max_concurrency"] = 1
    if extra == "gcs" and "STORAGE_EMULATOR_HOST" in os.environ:
        options["token"] = fsspec.config.conf.get(scheme, {}).get("token", "anon")
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as missing:
        remedy = f"Install the extra: pip install '.[{extra}]'" if extra else str(missing)
        raise UsageError(f"{scheme}:// support is not installed", path=url, remedy=remedy) from None
    except ValueError:
        remedy = "Use a local path, s3:// or gs://"
        raise UsageError(f"unknown scheme {scheme}://", path=url, remedy=remedy) from None
    return (S3Store if extra == "s3" else Store)(scheme, fsspec.filesystem(scheme, **options))
