"""Locations as text: an absolute local path, or ``scheme://bucket/key``."""

import os
import re
from typing import TypeAlias

from tensorfmt.errors import UsageError

Location: TypeAlias = str | os.PathLike[str]

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)://")
_CREDENTIALS = re.compile(
    r"^[^/]*@|^[^/]*:(?!\d+(/|$))[^@]*@|\?.*(signature|token|credential|key|secret|sig)\w*=", re.I
)
# Here `name@host` names a container or a user, and is no token.
_NAME_AT_HOST = re.compile(r"^((?:abfss?|wasbs?|(?:web)?hdfs|sftp|ssh)://)[\w.$-]+@", re.I)


def scheme_of(url: str) -> str:
    found = _SCHEME.match(url)
    return found[1].lower() if found else "file"


def is_local(url: str) -> bool:
    return scheme_of(url) == "file"


def holds_credentials(text: str) -> bool:
    rest = _NAME_AT_HOST.sub(r"\1", text).partition("://")[2]
    return not is_local(text) and bool(_CREDENTIALS.search(rest))


def normalize(location: Location, base: str = "") -> str:
    """The one spelling of a location. A relative one starts at ``base``, or the current folder."""
    url = os.fspath(location).removeprefix("file://")
    if is_local(url):
        url = os.path.expanduser(url)
        if is_local(base) or os.path.isabs(url):
            return os.path.abspath(os.path.join(base, url))
        scheme, folder = base.split("://", 1)
        return f"{scheme}://{os.path.normpath(f'{folder}/{url}')}"
    scheme, rest = url.split("://", 1)
    if holds_credentials(url):
        raise UsageError(
            f"a {scheme}:// location holds credentials, which would be stored and logged",
            remedy="Give them through the provider's environment variables or configuration files",
        )
    return f"{scheme.lower()}://{rest.rstrip('/')}"


def real(url: str) -> str:
    """With symbolic links followed."""
    return os.path.realpath(url) if is_local(url) else url


def join(url: str, *names: str) -> str:
    return "/".join([url.rstrip("/"), *names])


def parent(url: str) -> str:
    """The folder above; a root is its own parent."""
    folder = url.rpartition("/")[0]
    return url if folder.endswith(":/") else folder or "/"
