"""Reads a Prefect credentials block as fsspec options. Its own package need not be installed."""

from contextlib import suppress
from typing import Any

from tensorfmt.errors import StorageError, UsageError

_S3_FIELDS = {
    "aws_access_key_id": "key",
    "aws_secret_access_key": "secret",
    "aws_session_token": "token",
    "profile_name": "profile",
    "minio_root_user": "key",
    "minio_root_password": "secret",
}
# For each type of block, its fields and the options that they become.
_FIELDS = {
    "aws-credentials": _S3_FIELDS,
    "minio-credentials": _S3_FIELDS,
    "gcp-credentials": {
        "service_account_file": "token",
        "service_account_info": "token",
        "project": "project",
    },
    "secret": {},  # its value is a JSON object of options
}


def _load(block: str) -> tuple[str, dict[str, Any]]:
    import httpx
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound

    stated, _, name = block.rpartition("/")
    try:
        with get_client(sync_client=True) as client:
            for kind in [stated] if stated else _FIELDS:
                with suppress(ObjectNotFound):
                    return kind, client.read_block_document_by_name(name, kind).data
    except httpx.HTTPError as failure:
        cause = f"cannot load the block {block!r}: {failure}"
        raise StorageError(cause, remedy="Check that the Prefect server is running") from None
    remedy = "Name it as type/name, as `prefect block ls` shows it"
    raise UsageError(f"Prefect has no block {block!r}", place="stores", remedy=remedy)


def options_in_block(block: str) -> dict[str, Any]:
    kind, data = _load(block)
    if kind == "secret" and isinstance(data["value"], dict):
        return dict(data["value"])
    if not _FIELDS.get(kind):
        raise UsageError(
            f"the block {block!r} holds no credentials for a store",
            place="stores",
            remedy="Use AWS, MinIO or GCP credentials, or a secret that holds a JSON object of "
            "fsspec options",
        )
    options = {option: data[field] for field, option in _FIELDS[kind].items() if data.get(field)}
    given = (data.get("aws_client_parameters") or {}) | {"region_name": data.get("region_name")}
    if given.get("endpoint_url"):
        options["endpoint_url"] = given["endpoint_url"]
    given["verify"] = given.get("verify_cert_path") or given.get("verify")
    if client := {key: given[key] for key in ("region_name", "verify") if given[key] is not None}:
        options["client_kwargs"] = client
    return options
