"""obstore makes the request that s3fs would have made, or none."""

import gzip
import hashlib
import logging
import os

import certifi
import pytest
import s3fs

import tensorfmt
from tensorfmt import storage
from tensorfmt.storage import s3_small
from tests.servers import point_at
from tests.storage.quirks import Reply, answering, s3_error

URL = "s3://bucket/a"
CLOSED = "http://127.0.0.1:9"
DONE = Reply(200, {"ETag": '"tag"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"})


class Server:
    def __init__(self):
        self.requests, self.answer = [], lambda request: DONE

    def __call__(self, request):
        self.requests.append(request)
        return self.answer(request)

    @property
    def clients(self):
        agents = (request.headers["User-Agent"] for request in self.requests)
        return ["obstore" if "object_store" in agent else "s3fs" for agent in agents]


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_ca_bundle"))]:
        monkeypatch.delenv(name)
    with answering(server := Server()) as server.port:
        point_at(monkeypatch, "AWS_ENDPOINT_URL", server.port)
        yield server


def test_both_clients_mean_the_same_object_by_an_odd_key(s3, s3_port, server):
    server.answer = lambda request: request.forward(s3_port)
    fs = s3fs.S3FileSystem()
    for key in ["a", "a b", "a%20b", "100%", "a+b", "é/雪", "a#b?c", "a\\b", "a*[x]~", " a "]:
        assert s3_small.put(fs, f"{s3}/{key}", key.encode())
        assert s3_small.get(fs, f"{s3}/{key}") == fs.cat_file(f"{s3}/{key}") == key.encode()


def test_a_key_that_obstore_would_rewrite_is_left_to_s3fs(server):
    fs = s3fs.S3FileSystem()
    for key in ["a//b", "a/../b", "./a", "/a", "a/", "a\tb", ""]:
        assert s3_small.put(fs, f"s3://bucket/{key}", b"x") is None
    assert s3_small.put(fs, URL, b"x")
    assert [request.path for request in server.requests] == ["/bucket/a"]


def test_small_files_take_the_fast_path_and_come_as_they_are_stored(server):
    packed = gzip.compress(b"1,2\n")
    storage.write_bytes(URL, packed)
    headers = {"Content-Encoding": "gzip", "ETag": f'"{hashlib.md5(packed).hexdigest()}"'}
    server.answer = lambda _: Reply(200, DONE.headers | headers, packed)
    assert storage.connect.store_of(URL).read_small(URL) == packed == server.requests[0].body
    assert server.clients == ["obstore", "obstore"]


@pytest.mark.parametrize("tag", ["0" * 32, "0" * 32 + "-2"])
def test_content_that_its_tag_does_not_vouch_for_is_read_again(server, tag):
    bodies = iter([b"1,3", b"1,2"])
    server.answer = lambda _: Reply(200, DONE.headers | {"ETag": f'"{tag}"'}, next(bodies))
    assert storage.connect.store_of(URL).read_small(URL) == b"1,2"
    assert server.clients == ["obstore", "s3fs"]


@pytest.mark.parametrize(
    "options",
    [
        {"anon": True},
        {"requester_pays": True},
        {"s3_additional_kwargs": {"ServerSideEncryption": "AES256"}},
        {"client_kwargs": {"verify": False}},
    ],
)
def test_an_option_that_only_s3fs_knows_leaves_the_request_to_it(server, options):
    with storage.using({"s3://bucket": options}):
        storage.write_bytes(URL, b"x")
    assert server.clients == ["s3fs"]


@pytest.mark.parametrize(
    "setting",
    [
        "AWS_SKIP_SIGNATURE=true",
        "AWS_UNSIGNED_PAYLOAD=true",
        "AWS_REQUEST_PAYER=true",
        "AWS_SERVER_SIDE_ENCRYPTION=AES256",
        "ALL_PROXY=http://127.0.0.1:{port}",
    ],
)
def test_a_variable_that_only_one_client_obeys_leaves_the_request_to_s3fs(
    server, monkeypatch, setting
):
    monkeypatch.setenv(*setting.format(port=server.port).split("="))
    storage.write_bytes(URL, b"x")
    assert server.clients == ["s3fs"]


@pytest.mark.parametrize("name", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"])
def test_own_authorities_leave_only_tls_to_s3fs(server, monkeypatch, name):
    monkeypatch.setenv(name, certifi.where())
    storage.write_bytes(URL, b"x")
    assert server.clients == ["obstore"]
    fs = s3fs.S3FileSystem(endpoint_url="https://127.0.0.1:9")
    assert not s3_small._client(fs, fs.s3, "bucket").is_usable


def test_a_stores_endpoint_and_profile_come_before_the_environment(server, monkeypatch, tmp_path):
    keys = "aws_access_key_id = own\naws_secret_access_key = hunter2\nregion = eu-west-1"
    (tmp_path / "keys").write_text(f"[archive]\n{keys}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-another")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT"):
        monkeypatch.setenv(name, CLOSED)
    own = {"endpoint_url": f"http://127.0.0.1:{server.port}/base", "profile": "archive"}
    with storage.using({"s3://bucket": own}):
        storage.write_bytes(URL, b"x")
    (request,) = server.requests
    assert (server.clients, request.target) == (["obstore"], "/base/bucket/a")
    assert "Credential=own/" in request.headers["Authorization"]
    assert "/eu-west-1/" in request.headers["Authorization"]
    assert "x-amz-security-token" not in request.headers


def test_a_new_file_system_with_equal_options_gets_its_own_place_and_keys(server, monkeypatch):
    storage.write_bytes(URL, b"x")
    with answering(other := Server()) as port:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "second")
        point_at(monkeypatch, "AWS_ENDPOINT_URL", port)
        storage.write_bytes(URL, b"y")
    assert (server.clients, other.clients) == (["obstore"], ["obstore"])
    assert "Credential=second/" in other.requests[0].headers["Authorization"]


def test_a_regions_own_host_is_named(monkeypatch):
    """Only names are worked out here; no request is made."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    fs = s3fs.S3FileSystem(client_kwargs={"region_name": "eu-west-1"}, skip_instance_cache=True)
    assert s3_small._bucket_url(fs, "bucket") == "https://bucket.s3.eu-west-1.amazonaws.com"
    assert s3_small._bucket_url(fs, "a.b") == "https://s3.eu-west-1.amazonaws.com/a.b"


def test_a_refusal_has_the_usual_message_and_shows_no_secret(server, caplog, capfd):
    caplog.set_level(logging.INFO)
    server.answer = lambda _: s3_error(403, "AccessDenied", "Not yours")
    with pytest.raises(storage.DeniedError, match="AccessDenied: Not yours") as caught:
        storage.write_bytes(URL, b"x")
    assert server.clients == ["obstore", "s3fs"]
    assert "testing-secret" not in f"{caught.value}{caplog.text}{capfd.readouterr()}"


def test_an_unknown_profile_has_the_usual_message(server):
    stores = storage.using({"s3://bucket": {"profile": "nobody"}})
    with stores, pytest.raises(tensorfmt.Error, match="nobody"):
        storage.write_bytes(URL, b"x")


def test_a_forked_process_leaves_requests_to_s3fs(server):
    fs = s3fs.S3FileSystem()
    assert s3_small.put(fs, URL, b"x")
    if not (child := os.fork()):
        try:
            os._exit(7 if s3_small.put(fs, URL, b"y") is None else 0)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
