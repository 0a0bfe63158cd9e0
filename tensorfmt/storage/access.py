"""``[stores]``: an endpoint and credentials of its own for a bucket.

The settings hold no secret, so they can travel to workers. Each process that enters ``using`` looks
up the secrets that they name for itself.
"""

import os
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Self

import pydantic

from tensorfmt.errors import UsageError
from tensorfmt.settings import Settings
from tensorfmt.storage.blocks import options_in_block
from tensorfmt.storage.urls import holds_credentials, is_local, normalize

_SECRET_NAME = re.compile(
    r"secret|passw|token|credential|connection_string|auth|cookie|^(?!ssekms).*key(_?id)?$", re.I
)
_NOT_SECRET = re.compile(r"anon|cache|cloud|google_default|.*\.json")  # what gcsfs's `token` can be


def _first_secret(name: str, value: Any) -> str | None:
    if isinstance(value, Mapping) and not _SECRET_NAME.search(name):
        return next(filter(None, (_first_secret(str(k), v) for k, v in value.items())), None)
    if isinstance(value, str) and holds_credentials(value):
        return name
    harmless = value is None or isinstance(value, bool) or _NOT_SECRET.fullmatch(str(value))
    return name if _SECRET_NAME.search(name) and not harmless else None


class StoreOptions(Settings):
    """One bucket's settings. Any other key is an option of its fsspec file system."""

    model_config = pydantic.ConfigDict(extra="allow", hide_input_in_errors=True)

    endpoint_url: str | None = None
    profile: str | None = None
    block: str | None = None  # a Prefect block, such as "aws-credentials/archive"

    @pydantic.model_validator(mode="after")
    def _refuse_secrets(self) -> Self:
        if name := _first_secret("", self.model_dump()):
            raise ValueError(
                f"{name} holds a secret, which would be stored and logged. "
                "Name a `profile`, or a Prefect credentials `block`"
            )
        return self


def _by_url(stores: Any) -> Any:
    if not isinstance(stores, Mapping):
        return stores
    if any(is_local(str(url)) or holds_credentials(url) for url in stores):
        raise ValueError('a store is named by its URL alone. Write it as "s3://bucket"')
    return {normalize(url): options for url, options in stores.items()}


Stores = Annotated[dict[str, StoreOptions], pydantic.BeforeValidator(_by_url)]


class _Section(Settings):
    stores: Stores


def check_stores(stores: Mapping[str, Any] | None) -> Stores:
    return _Section.parse({"stores": stores}).stores if stores else {}


@dataclass
class _InUse:
    settings: StoreOptions
    options: dict[str, Any]  # for fsspec, with the secrets
    users: int = 0


# For the whole process, since a job's requests come from many threads.
_in_use: dict[str, _InUse] = {}
_lock = threading.RLock()
# Readers take it on their threads, and a child must not begin with it held.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@contextmanager
def _using_one(
    url: str, settings: StoreOptions, known: dict[str, Any] | None = None
) -> Iterator[dict[str, Any]]:
    """Gives the store's options, which spare a later call the look-up if passed as ``known``."""
    with _lock:
        if url not in _in_use and known is not None:
            _in_use[url] = _InUse(settings, known)
        elif url not in _in_use:
            options = options_in_block(settings.block) if settings.block else {}
            stated = settings.model_dump(exclude={"block"}, exclude_none=True)
            for name in options.keys() & stated.keys() & {"client_kwargs", "config_kwargs"}:
                stated[name] = options[name] | stated[name]  # or the block's region would be lost
            _in_use[url] = _InUse(settings, options | stated)
        entry = _in_use[url]
        if entry.settings != settings:
            cause = "another job in this process is using this store with other settings"
            raise UsageError(cause, path=url, remedy="Run them one after the other")
        entry.users += 1
    try:
        yield entry.options
    finally:
        with _lock:
            entry.users -= 1
            if not entry.users:
                del _in_use[url]


@contextmanager
def using(stores: Mapping[str, Any] | None) -> Iterator[None]:
    """Within the block, all threads reach these stores with their own settings. Calls may nest."""
    with ExitStack() as stack:
        for url, settings in check_stores(stores).items():
            stack.enter_context(_using_one(url, settings))
        yield


def stores_in_use() -> Stores:
    """What another process must pass to ``using`` to reach the stores as this one does."""
    return {url: entry.settings for url, entry in _in_use.copy().items()}


class KeptStores:
    """The stores now in use for these URLs, for a reader that outlives the ``using`` block or goes
    to another process. It is pickled without secrets."""

    def __init__(self, urls: Collection[str]) -> None:
        def is_needed(prefix: str) -> bool:
            return any(_lies_below(url, prefix) or _lies_below(prefix, url) for url in urls)

        entries = {prefix: entry for prefix, entry in _in_use.copy().items() if is_needed(prefix)}
        self._settings = {prefix: entry.settings for prefix, entry in entries.items()}
        self._options = {prefix: entry.options for prefix, entry in entries.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {"_settings": self._settings, "_options": {}}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Settings that the process has for a store meanwhile come first."""
        with ExitStack() as stack:
            for url, own in self._settings.items():
                if (settings := stores_in_use().get(url, own)) == own:
                    known = self._options.get(url)
                    self._options[url] = stack.enter_context(_using_one(url, own, known))
                else:
                    stack.enter_context(_using_one(url, settings))
            yield


def _lies_below(url: str, prefix: str) -> bool:
    return f"{url}/".startswith(f"{prefix}/")


def options_for(url: str) -> dict[str, Any]:
    """The fsspec options of the longest prefix in use that ``url`` lies below."""
    entries = _in_use.copy()
    prefixes = [prefix for prefix in entries if _lies_below(url, prefix)]
    return entries[max(prefixes, key=len)].options if prefixes else {}
