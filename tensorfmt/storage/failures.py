"""Turns each store's exceptions into plain messages, and retries the ones that may pass."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tensorfmt.errors import Error, NotFoundError, StorageError, TransientError

RETRY_DELAYS = (0.2, 0.5, 1, 2, 4)

# Matched by name, because the libraries that define them are optional.
_NETWORK_FAILURES = {
    "ClientConnectionError",
    "ClientPayloadError",
    "ChecksumError",
    "ConnectionError",
    "FlexibleChecksumError",
    "HTTPClientError",
    "IncompleteReadError",
    "TimeoutError",
}
_CREDENTIAL_FAILURES = {"GoogleAuthError", "NoCredentialsError", "PartialCredentialsError"}
_EXPIRED_CODES = {"ExpiredToken", "InvalidToken", "TokenRefreshRequired"}
_PASSING_CODES = {"BadDigest", "IncompleteBody", "RequestTimeout"}


class DeniedError(StorageError):
    """A refusal. Without the right to list a bucket, a missing file is refused too."""


class Answer(NamedTuple):
    """What a server said; all empty if the failure was not its answer."""

    status: int
    code: str
    message: str


def _kinds(failure: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(failure).__mro__}


def http_answer(failure: BaseException) -> Answer:
    response = getattr(failure.__cause__ or failure, "response", None)
    if isinstance(response, dict):  # from botocore
        status, error = response.get("ResponseMetadata", {}), response.get("Error", {})
        return Answer(
            status.get("HTTPStatusCode", 0), error.get("Code", ""), error.get("Message") or ""
        )
    if str(failure).startswith("Forbidden: "):  # from gcsfs
        return Answer(403, "", str(failure).partition("\n")[2])
    status = getattr(failure, "status", None) or getattr(failure, "code", None)
    if isinstance(status, int):
        return Answer(status, "", str(getattr(failure, "message", "")))
    return Answer(0, "", "")


def _may_pass(failure: BaseException) -> bool:
    status, code, _ = http_answer(failure)
    return bool(
        status in (408, 429, 500, 502, 503, 504)
        or code in _PASSING_CODES
        or _kinds(failure.__cause__ or failure) & _NETWORK_FAILURES
        or _kinds(failure) & _NETWORK_FAILURES
    )


def retry(request: Callable[..., Any], *args: Any, **options: Any) -> Any:
    for delay in RETRY_DELAYS:
        try:
            return request(*args, **options)
        except Exception as failure:
            if not _may_pass(failure):
                raise
        time.sleep(delay)
    return request(*args, **options)


def _plain(failure: Exception, url: str, action: str) -> StorageError:
    status, code, message = http_answer(failure)
    said = ": ".join(filter(None, (code, " ".join(message.split())[:500].rstrip("."))))
    detail = said or getattr(failure, "strerror", None) or str(failure) or type(failure).__name__
    kind, remedy = StorageError, "Check the path and the storage"
    if code == "NoSuchUpload":  # only writing the whole file again can help
        kind, remedy = (
            TransientError,
            "Check the bucket's rule for unfinished uploads, and run again",
        )
    elif code == "InvalidObjectState":
        remedy = "Restore the object from its archive storage class, and run again"
    elif code in _EXPIRED_CODES:
        remedy = "Renew the credentials, and run again"
    elif isinstance(failure, FileNotFoundError | NotADirectoryError):
        missing = "its folder or bucket does not exist" if action == "write" else "no such file"
        return NotFoundError(missing, path=url, remedy="Check the path")
    elif isinstance(failure, IsADirectoryError):
        return NotFoundError("this is a folder, not a file", path=url, remedy="Name a file")
    elif isinstance(failure, FileExistsError) and failure.filename:
        cause = f"{failure.filename} is a file, where a folder is needed"
        return StorageError(cause, path=url, remedy="Write to another place")
    elif _kinds(failure) & _CREDENTIAL_FAILURES:
        detail = "no usable credentials were found"
        remedy = "Set the provider's environment variables or configuration files"
    elif isinstance(failure, PermissionError) or status in (401, 403):
        kind, detail = DeniedError, f"permission denied ({said})" if said else "permission denied"
        remedy = "Check the credentials and their access to this path"
        if code == "AccessDenied" and action == "read":
            remedy += ", and that it exists: without s3:ListBucket, a missing file is denied too"
    elif getattr(failure, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        remedy = "Free some space and run again"
    elif _may_pass(failure):
        kind, remedy = TransientError, "Check the endpoint and the network, and run again"
    return kind(f"cannot {action}: {detail.rstrip('.')}", path=url, remedy=remedy)


@contextmanager
def explained(url: str, action: str) -> Iterator[None]:
    """Put around calls into a store, and nothing else: its libraries raise all kinds."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as failure:
        raise _plain(failure, url, action) from None
