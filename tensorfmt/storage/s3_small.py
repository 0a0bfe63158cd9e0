"""Small whole objects on S3, through obstore, which takes an eighth of s3fs's time for a request.

s3fs still decides where a request goes and whose it is. It also makes any request that fails here
again, so that retries and messages have one home.
"""

import datetime
import functools
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from fsspec.asyn import sync

R = TypeVar("R")

# Any other option, such as one for encryption, says something that only s3fs would do.
_PLAIN_OPTIONS = {
    *("endpoint_url", "region_name", "profile", "key", "secret", "token"),
    *("use_listings_cache", "max_concurrency", "max_pool_connections"),
}
_KEY_THAT_OBSTORE_REWRITES = re.compile(r"^/|/$")
_CREDENTIALS_LAST = datetime.timedelta(minutes=6)  # it asks again five minutes before the end
_PROCESS = os.getpid()  # its threads do not survive a fork


def _is_plain(options: dict[str, Any]) -> bool:
    return all(
        _is_plain(value) if name in ("client_kwargs", "config_kwargs") else name in _PLAIN_OPTIONS
        for name, value in options.items()
    )


class _Client:
    def __init__(self, fs: Any, bucket: str) -> None:
        self._fs, self._bucket = fs, bucket
        self.is_usable = _is_plain(fs.storage_options)

    def _credentials(self) -> Any:
        keys = sync(self._fs.loop, self._fs.s3._get_credentials().get_frozen_credentials)
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.datetime.now(datetime.UTC) + _CREDENTIALS_LAST,
        }

    @functools.cached_property
    def store(self) -> Any:
        from obstore.store import S3Store

        config: Any = {
            "aws_endpoint_url_s3": self._fs.url(f"{self._bucket}/key").partition("/key?")[0],
            "virtual_hosted_style_request": True,  # the endpoint names the bucket already
            "region": self._fs.s3.meta.region_name.replace("aws-global", "us-east-1"),
        }
        return S3Store(
            self._bucket,
            config=config,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
            credential_provider=self._credentials,
        )


_client = functools.cache(_Client)


def _try(fs: Any, url: str, request: Callable[[Any, str], R]) -> R | None:
    bucket, key, _ = fs.split_path(url)
    client = _client(fs, bucket)
    if client.is_usable and os.getpid() == _PROCESS and not _KEY_THAT_OBSTORE_REWRITES.search(key):
        try:
            return request(client.store, key)
        except (FileNotFoundError, ValueError):  # these concern one key
            pass
        except Exception:
            client.is_usable = False
    return None


def get(fs: Any, url: str) -> bytes | None:
    """None leaves the request to s3fs."""
    return _try(fs, url, lambda store, key: bytes(store.get(key).bytes()))


def put(fs: Any, url: str, content: bytes) -> str | None:
    """The new object's ETag. None leaves the request to s3fs."""
    return _try(fs, url, lambda store, key: store.put(key, content, use_multipart=False)["e_tag"])
