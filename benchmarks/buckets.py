"""A MinIO server on loopback, which shares the machine's cores, and copying as a yardstick.

Needs `minio` on the PATH: conda-forge's minio-server has it.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
import s3fs

from tests.loopback import free_port
from tests.servers import serving, wait_until

BUCKET = "s3://bench"


@contextmanager
def minio(folder: Path) -> Iterator[s3fs.S3FileSystem]:
    port = free_port()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
    keys = {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
    }
    command = ["minio", "server", folder / "minio", "--address", f"127.0.0.1:{port}", "--quiet"]
    s3 = s3fs.S3FileSystem(use_listings_cache=False)

    def has_bucket() -> bool:
        with suppress(OSError):
            s3.mkdir(BUCKET)
            return True
        return False

    with serving(command, port, env=os.environ | keys):
        wait_until(has_bucket)
        yield s3


def copy(source: str, target: str) -> None:
    """Through this process, and as durable as our own writes."""
    with fsspec.open(source) as old, fsspec.open(target, "wb") as new:
        shutil.copyfileobj(old, new, 8 << 20)
        if not target.startswith(BUCKET):
            new.flush()
            os.fsync(new.fileno())


def remove(*urls: str) -> None:
    for fs, path in map(fsspec.url_to_fs, urls):
        fs.invalidate_cache()
        if files := fs.find(path):
            fs.rm(files)
