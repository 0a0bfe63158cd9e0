"""Reads a Prefect credentials block as fsspec options. Its own package need not be installed."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tensorfmt.errors import StorageError, UsageError
from tensorfmt.storage.failures import explained

Fields = dict[str, Any]


class _UnusableError(Exception):
    """Its arguments are the cause, which follows the block's name, and the remedy."""


def _given(**options: Any) -> Fields:
    return {name: value for name, value in options.items() if value not in (None, "", {})}


def _json_object(value: Any) -> Fields:
    """Prefect keeps one as text if it was given so."""
    with suppress(ValueError):
        value = json.loads(value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        remedy = "Save it with a JSON object: fsspec's options, or a service account's key"
        raise _UnusableError("holds no JSON object", remedy)
    return value


def _assumed_role(data: Fields, keys: Fields) -> Fields:
    """Temporary keys, which last for the block's ``DurationSeconds`` or an hour."""
    with explained(data["assume_role_arn"], "assume this role"):
        from botocore.session import Session  # type: ignore[import-untyped]

        sts = Session(profile=keys.get("profile")).create_client(
            "sts",
            region_name=data.get("region_name") or None,
            aws_access_key_id=keys.get("key"),
            aws_secret_access_key=keys.get("secret"),
            aws_session_token=keys.get("token"),
        )
        asked = {"RoleSessionName": "tensorfmt"} | _given(**data.get("assume_role_kwargs") or {})
        role = sts.assume_role(RoleArn=data["assume_role_arn"], **asked)["Credentials"]
    names = {"key": "AccessKeyId", "secret": "SecretAccessKey", "token": "SessionToken"}
    return {option: role[name] for option, name in names.items()}


def _s3_options(data: Fields) -> Fields:
    keys = _given(
        key=data.get("aws_access_key_id") or data.get("minio_root_user"),
        secret=data.get("aws_secret_access_key") or data.get("minio_root_password"),
        token=data.get("aws_session_token"),
        profile=data.get("profile_name"),
    )
    if data.get("assume_role_arn"):
        keys = _assumed_role(data, keys)
    client = data.get("aws_client_parameters") or {}
    config = dict(client.get("config") or {})
    if config.get("signature_version") == "unsigned":
        del config["signature_version"]
        keys = {"anon": True}
    verify = client.get("verify_cert_path") or client.get("verify")
    return keys | _given(
        endpoint_url=client.get("endpoint_url"),
        use_ssl=client.get("use_ssl"),
        client_kwargs=_given(region_name=data.get("region_name"), verify=verify),
        config_kwargs=config,
    )


def _gcs_options(data: Fields) -> Fields:
    # gcsfs would send any text that names no file to the server, as an access token.
    token: Any = None
    if data.get("service_account_info"):
        token = _json_object(data["service_account_info"])
    elif path := data.get("service_account_file"):
        token = os.path.expanduser(path)
        if not os.path.isfile(token):
            remedy = "Put the file on every worker, or its content in `service_account_info`"
            raise _UnusableError("has a `service_account_file` that is not here", remedy)
    return _given(token=token, project=data.get("project"))


_KINDS: dict[str, Callable[[Fields], Fields]] = {
    "aws-credentials": _s3_options,
    "minio-credentials": _s3_options,
    "gcp-credentials": _gcs_options,
    "secret": lambda data: _json_object(data["value"]),
}


def _load(block: str) -> tuple[str, Fields]:
    import httpx
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound

    stated, _, name = block.rpartition("/")
    try:
        with get_client(sync_client=True) as client:
            for kind in [stated] if stated else _KINDS:
                with suppress(ObjectNotFound):
                    return kind, client.read_block_document_by_name(name, kind).data
    except (httpx.HTTPError, ValueError) as failure:  # the second: no server is named
        cause = f"cannot load the block {block!r}: {str(failure).rstrip('.')}"
        raise StorageError(cause, remedy="Check that the Prefect server is running") from None
    remedy = "Name it as type/name, as `prefect block ls` shows it"
    raise UsageError(f"Prefect has no block {block!r}", place="stores", remedy=remedy)


def options_in_block(block: str) -> Fields:
    kind, data = _load(block)
    try:
        if kind not in _KINDS:
            remedy = f"Use a block of one of the types {', '.join(_KINDS)}"
            raise _UnusableError("holds no credentials for a store", remedy)
        return _KINDS[kind](data)
    except _UnusableError as unusable:
        cause, remedy = unusable.args
        raise UsageError(f"the block {block!r} {cause}", place="stores", remedy=remedy) from None
