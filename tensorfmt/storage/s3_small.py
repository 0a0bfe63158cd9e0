"""Small whole objects on S3, through obstore, which takes an eighth of s3fs's time for a request.

s3fs still decides where a request goes and whose it is. It also makes any request that fails here
again, so that retries and messages have one home.
"""

import datetime
import functools
import hashlib
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from fsspec.asyn import sync

R = TypeVar("R")

# Any other option, such as one for encryption, says something that only s3fs would do.
_PLAIN_OPTIONS = {
    *("endpoint_url", "region_name", "profile", "key", "secret", "token"),
    *("use_listings_cache", "max_concurrency", "max_pool_connections"),
}
_KEY_THAT_OBSTORE_REWRITES = re.compile(r"^/|/$|^$")
# Variables that obstore would obey and s3fs would not, or not in the same way.
_OBSTORES_VARIABLE = re.compile(
    r"(https?|all)_proxy|aws_(skip_signature|unsigned_payload|request_payer|s3_express"
    r"|server_side_encryption|sse_.*|checksum_algorithm|allow_invalid_certificates|proxy_.*)",
    re.IGNORECASE,
)
_CREDENTIALS_LAST = datetime.timedelta(minutes=6)  # it asks again five minutes before the end
_PROCESS = os.getpid()  # its threads do not survive a fork


def _is_plain(options: dict[str, Any]) -> bool:
    return all(
        _is_plain(value) if name in ("client_kwargs", "config_kwargs") else name in _PLAIN_OPTIONS
        for name, value in options.items()
    )


def _bucket_url(fs: Any, bucket: str) -> str:
    """Where s3fs's requests go. A presigned URL names AWS's global host in place of a region's."""
    host = urlsplit(fs.s3.meta.endpoint_url).netloc
    url = urlsplit(fs.url(f"{bucket}/key").partition("/key?")[0])
    place = re.sub(r"s3\.amazonaws\.com$", host, url.netloc)
    if place not in (host, f"{bucket}.{host}"):
        raise LookupError("an access point or the like, which has rules of its own")
    return str(url._replace(netloc=place).geturl())


class _Client:
    def __init__(self, fs: Any, s3: Any, bucket: str) -> None:
        self._fs, self._s3, self._bucket = fs, s3, bucket
        bundle = fs.session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
        self.is_usable = (
            _is_plain(fs.storage_options)
            and not any(os.environ[n] for n in os.environ if _OBSTORES_VARIABLE.fullmatch(n))
            # obstore would trust the system's authorities in their place.
            and not (bundle and s3.meta.endpoint_url.startswith("https:"))
        )

    def _credentials(self) -> Any:
        keys = sync(self._fs.loop, self._s3._get_credentials().get_frozen_credentials)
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
            "aws_endpoint_url_s3": _bucket_url(self._fs, self._bucket),
            "virtual_hosted_style_request": True,  # the endpoint names the bucket already
            "region": self._s3.meta.region_name.replace("aws-global", "us-east-1"),
        }
        return S3Store(
            self._bucket,
            config=config,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
            credential_provider=self._credentials,
        )


# By botocore's client too: file systems are equal if their options are, wherever they lead.
_client = functools.cache(_Client)


def _try(fs: Any, url: str, request: Callable[[Any, str], R]) -> R | None:
    bucket, key, _ = fs.split_path(url)
    if os.getpid() != _PROCESS or _KEY_THAT_OBSTORE_REWRITES.search(key):
        return None
    try:
        client = _client(fs, fs.s3, bucket)
    except Exception:  # such as an unknown profile, which s3fs will report
        return None
    if client.is_usable:
        try:
            return request(client.store, key)
        except (FileNotFoundError, ValueError):  # these concern one key
            pass
        except Exception:
            client.is_usable = False
    return None


def _checked_content(store: Any, key: str) -> bytes | None:
    """s3fs has the server's own checksums compared. Here only an ETag that is an MD5 can vouch."""
    answer = store.get(key)
    tag, content = (answer.meta["e_tag"] or "").strip('"'), bytes(answer.bytes())
    if "-" in tag:  # this one object was uploaded in parts
        return None
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != tag:
        raise OSError("the transfer was damaged, or the bucket encrypts its objects")
    return content


def get(fs: Any, url: str) -> bytes | None:
    """None leaves the request to s3fs."""
    return _try(fs, url, _checked_content)


def put(fs: Any, url: str, content: bytes) -> str | None:
    """The new object's ETag. None leaves the request to s3fs."""
    return _try(fs, url, lambda store, key: store.put(key, content, use_multipart=False)["e_tag"])
