"""Turns each store's exceptions into plain messages, and retries the ones that may pass."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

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
_PASSING_CODES = {"BadDigest", "IncompleteBody", "NoSuchUpload", "RequestTimeout"}


def _kinds(failure: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(failure).__mro__}


def http_answer(failure: BaseException) -> tuple[int, str]:
    """The status and error code that the server gave, or ``(0, "")``."""
    response = getattr(failure.__cause__ or failure, "response", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status, response.get("Error", {}).get("Code", "")
    code = getattr(failure, "code", 0)
    return code if isinstance(code, int) else 0, ""


def _may_pass(failure: BaseException) -> bool:
    status, code = http_answer(failure)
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
    detail = getattr(failure, "strerror", None) or str(failure) or type(failure).__name__
    if isinstance(failure, FileNotFoundError | NotADirectoryError):
        missing = "its folder or bucket does not exist" if action == "write" else "no such file"
        return NotFoundError(missing, path=url, remedy="Check the path")
    if isinstance(failure, IsADirectoryError):
        return NotFoundError("this is a folder, not a file", path=url, remedy="Name a file")
    if isinstance(failure, FileExistsError) and failure.filename:
        cause = f"{failure.filename} is a file, where a folder is needed"
        return StorageError(cause, path=url, remedy="Write to another place")
    kind, remedy = StorageError, "Check the path and the storage"
    if _kinds(failure) & _CREDENTIAL_FAILURES:
        detail = "no usable credentials were found"
        remedy = "Set the provider's environment variables or configuration files"
    elif isinstance(failure, PermissionError) or _is_refusal(failure):
        detail, remedy = "permission denied", "Check the credentials and their access to this path"
    elif getattr(failure, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        remedy = "Free some space and run again"
    elif _may_pass(failure):
        kind, remedy = TransientError, "Check the endpoint and the network, and run again"
    return kind(f"cannot {action}: {detail.rstrip('.')}", path=url, remedy=remedy)


def _is_refusal(failure: Exception) -> bool:
    return http_answer(failure)[0] in (401, 403) or str(failure).startswith("Forbidden")


@contextmanager
def explained(url: str, action: str) -> Iterator[None]:
    """Put around calls into a store, and nothing else: its libraries raise all kinds."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as failure:
        raise _plain(failure, url, action) from None
