"""Credentials blocks, with the fields that prefect-aws 0.8 and prefect-gcp 0.6 store."""

import base64
import json
import uuid
from urllib.parse import parse_qs

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import tensorfmt
from tensorfmt import storage
from tensorfmt.storage import blocks
from tensorfmt.storage.access import options_for
from tests.servers import point_at
from tests.storage.quirks import Reply, answering

AWS = dict.fromkeys(["aws_session_token", "profile_name", "region_name", "assume_role_arn"]) | {
    "aws_access_key_id": "own-key",
    "aws_secret_access_key": "hunter2",
    "assume_role_kwargs": {"RoleSessionName": None, "ExternalId": None},
}
MINIO = {"minio_root_user": "own-key", "minio_root_password": "hunter2", "region_name": "moon-1"}
CLIENT = dict.fromkeys(["api_version", "verify", "verify_cert_path", "config"]) | {"use_ssl": True}
GCP = dict.fromkeys(["service_account_file", "service_account_info", "project"])
ROLE = b"""<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role-key</AccessKeyId>
<SecretAccessKey>s</SecretAccessKey><SessionToken>role-token</SessionToken></Credentials>
</AssumeRoleResult></AssumeRoleResponse>"""


@pytest.fixture
def server():
    """It stands for a bucket and for the service that gives tokens, and keeps its requests."""

    def answer(request):
        answer.requests.append(request)
        if request.path == "/token":
            return Reply(200, {}, b'{"access_token": "granted", "expires_in": 3600}')
        return Reply(200, {}, ROLE if request.method == "POST" else b"content")

    answer.requests = []
    with answering(answer) as answer.port:
        answer.url = f"http://127.0.0.1:{answer.port}"
        yield answer


@pytest.fixture
def read_with(server, monkeypatch):
    """Reads a file with a block of these fields, and gives the request's headers."""

    def read_with(kind, fields, bucket="s3://bucket"):
        monkeypatch.setattr(blocks, "_load", lambda block: (kind, fields))
        with storage.using({bucket: {"block": f"{kind}/own"}}):
            assert storage.Input(storage.File(f"{bucket}/a", 7, "")).read() == b"content"
        return server.requests[-1].headers

    return read_with


def at(server, **more):
    return {"aws_client_parameters": CLIENT | {"endpoint_url": server.url} | more}


def test_keys_endpoint_and_region(read_with, server):
    headers = read_with("aws-credentials", AWS | at(server) | {"aws_session_token": "brief"})
    assert "=own-key/" in headers["Authorization"] and headers["X-Amz-Security-Token"] == "brief"
    signature = read_with("minio-credentials", MINIO | at(server))["Authorization"]
    assert "=own-key/" in signature and "/moon-1/" in signature


def test_a_profile(read_with, server, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("[own]\naws_access_key_id=filed\naws_secret_access_key=s")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    fields = dict.fromkeys(AWS) | at(server) | {"profile_name": "own"}
    assert "=filed/" in read_with("aws-credentials", fields)["Authorization"]


def test_botocores_config(read_with, server):
    config = {"signature_version": "unsigned", "user_agent_extra": "mine"}
    headers = read_with("aws-credentials", AWS | at(server, config=config))
    assert "Authorization" not in headers and "mine" in headers["User-Agent"]


def test_a_role_is_assumed(read_with, server, monkeypatch):
    point_at(monkeypatch, "AWS_ENDPOINT_URL", server.port)
    role = {"assume_role_arn": "arn:aws:iam::123456789012:role/reader"}
    role["assume_role_kwargs"] = {"RoleSessionName": None, "ExternalId": "agreed"}
    headers = read_with("aws-credentials", AWS | at(server) | role)
    assert "=role-key/" in headers["Authorization"]
    assert headers["X-Amz-Security-Token"] == "role-token"
    asking = server.requests[0]
    assert "=own-key/" in asking.headers["Authorization"] and b"ExternalId=agreed" in asking.body


@pytest.mark.parametrize("saved_as", [dict, json.dumps])
def test_a_secret(read_with, server, saved_as):
    value = saved_as({"key": "own-key", "secret": "hunter2", "endpoint_url": server.url})
    assert "=own-key/" in read_with("secret", {"value": value})["Authorization"]


@pytest.mark.parametrize("saved_as", ["object", "text", "file"])
def test_a_service_account(read_with, server, saved_as, tmp_path, monkeypatch):
    point_at(monkeypatch, "STORAGE_EMULATOR_HOST", server.port)
    monkeypatch.setenv("HOME", str(tmp_path))
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "own@project.invalid"}
    account |= {"private_key": key.decode(), "token_uri": f"{server.url}/token"}
    (tmp_path / "key.json").write_text(json.dumps(account))
    fields = {
        "object": {"service_account_info": account},
        "text": {"service_account_info": json.dumps(account)},
        "file": {"service_account_file": "~/key.json"},
    }[saved_as]
    headers = read_with("gcp-credentials", GCP | fields, "gs://bucket")
    assert headers["Authorization"] == "Bearer granted"
    claims = parse_qs(server.requests[0].body)[b"assertion"][0].split(b".")[1]
    assert json.loads(base64.urlsafe_b64decode(claims + b"=="))["iss"] == account["client_email"]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("secret", {"value": "hunter2"}),
        ("gcp-credentials", GCP | {"service_account_info": "hunter2"}),
        ("gcp-credentials", GCP | {"service_account_file": '{"private_key": "hunter2"}'}),
        ("slack-webhook", {"url": "hunter2"}),
    ],
)
def test_a_block_of_no_use_is_refused_and_not_shown(read_with, kind, fields):
    with pytest.raises(tensorfmt.UsageError, match=f"the block '{kind}/own'") as refusal:
        read_with(kind, fields, "gs://bucket")
    assert "hunter2" not in str(refusal.value)


def test_a_block_needs_a_server():
    from prefect.settings import PREFECT_SERVER_EPHEMERAL_ENABLED, temporary_settings

    with (
        temporary_settings({PREFECT_SERVER_EPHEMERAL_ENABLED: False}),
        pytest.raises(tensorfmt.StorageError, match="PREFECT_API_URL"),
    ):
        blocks.options_in_block("secret/own")


def test_a_blocks_secret_comes_from_the_server_without_its_package(prefect):
    type_id = httpx.get(f"{prefect}/block_types/slug/minio-credentials").json()["id"]
    of_type = {"block_schemas": {"block_type_id": {"any_": [type_id]}}}
    schema = httpx.post(f"{prefect}/block_schemas/filter", json=of_type).json()[0]
    document = {"name": (name := uuid.uuid4().hex), "data": MINIO}
    document |= {"block_type_id": type_id, "block_schema_id": schema["id"]}
    httpx.post(f"{prefect}/block_documents/", json=document).raise_for_status()
    for block in (name, f"minio-credentials/{name}"):
        assert blocks.options_in_block(block)["secret"] == "hunter2"


def test_an_option_beside_a_block_leaves_its_others(monkeypatch):
    monkeypatch.setattr(blocks, "_load", lambda block: ("minio-credentials", MINIO))
    with storage.using({"s3://b": {"block": "own", "client_kwargs": {"verify": "ca.pem"}}}):
        assert options_for("s3://b")["client_kwargs"] == {
            "region_name": "moon-1",
            "verify": "ca.pem",
        }
