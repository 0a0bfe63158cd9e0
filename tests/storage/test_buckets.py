"""S3's and GCS's real manners, played by a proxy in front of the test servers."""

import gzip
import io
import json
import re
import threading
from contextlib import ExitStack
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt import storage
from tensorfmt.formats.convert import open_rows
from tensorfmt.storage import buckets, connect, uploads
from tests.servers import point_at
from tests.storage.quirks import Reply, Request, answering, s3_error


@pytest.fixture
def proxy(monkeypatch):
    """Puts ``answer`` between tensorfmt and the server that a variable names."""
    with ExitStack() as stack:

        def start(answer, variable="AWS_ENDPOINT_URL"):
            point_at(monkeypatch, variable, stack.enter_context(answering(answer)))

        yield start


def with_generations(port):
    """The emulator ignores ifGenerationMatch; GCS answers 412."""
    lock = threading.Lock()

    def answer(request):
        with lock:
            if (wanted := request.query.get("ifGenerationMatch")) is not None:
                name = quote(re.search(rb'"name": "(.*?)"', request.body)[1], safe="")
                target = f"{request.path.removeprefix('/upload')}/{name}"
                now = Request("GET", target, {}, b"").forward(port)
                if wanted != (json.loads(now.body)["generation"] if now.status == 200 else "0"):
                    return Reply(412, {})
            return request.forward(port)

    return answer


@pytest.fixture(params=["s3", "gcs"])
def bucket(request, proxy):
    """A bucket's URL, a function that answers as its server does, and one to replace that."""
    url, port = (request.getfixturevalue(request.param + end) for end in ("", "_port"))
    if request.param == "s3":
        return url, lambda each: each.forward(port), proxy
    return url, with_generations(port), lambda answer: proxy(answer, "STORAGE_EMULATOR_HOST")


def count_up(url):
    storage.update(url, lambda old: (old or b"") + b"+", "")


def test_a_rival_that_writes_the_same_bytes_loses_no_update(bucket):
    url, server, start = bucket
    start(server)
    for before in (None, b"++"):
        seen = []

        def change(old, seen=seen):
            seen.append(old)
            if len(seen) == 1:
                count_up(f"{url}/count")
            return (old or b"") + b"+"

        storage.update(f"{url}/count", change, "")
        assert seen == [before, (before or b"") + b"+"]
    assert storage.read_bytes(f"{url}/count") == b"++++"


def test_a_lost_answer_is_not_taken_for_a_rival(bucket):
    url, server, start = bucket
    statuses = []

    def answer(request):
        reply = server(request)
        if request.method in ("PUT", "POST"):
            statuses.append(reply.status)
            return None if reply.status == 200 else reply
        return reply

    start(answer)
    count_up(f"{url}/count")
    assert (statuses, storage.read_bytes(f"{url}/count")) == ([200, 412], b"+")


def test_ceph_wants_an_etag_without_quotes(s3, s3_port, proxy, monkeypatch):
    refused = '"'

    def answer(request):
        if (tag := request.headers["If-Match"]) and tag.startswith(refused):
            return s3_error(412, "PreconditionFailed", "")
        return request.forward(s3_port)

    proxy(answer)
    monkeypatch.setattr(buckets, "RETRY_DELAYS", (0, 0))
    count_up(f"{s3}/count")
    count_up(f"{s3}/count")
    assert storage.read_bytes(f"{s3}/count") == b"++"
    refused = ""
    with pytest.raises(tensorfmt.StorageError, match="refuses a conditional write"):
        count_up(f"{s3}/count")


def test_r2_wants_equal_parts(s3, s3_port, proxy, monkeypatch):
    sizes = {}

    def answer(request):
        if number := request.query.get("partNumber"):
            sizes[int(number)] = len(request.body)
        return request.forward(s3_port)

    proxy(answer)
    monkeypatch.setattr(uploads, "PART_BYTES", 5 << 20)
    with storage.create(f"{s3}/large") as sink:
        for size in (3 << 20, 4 << 20, 1, (3 << 20) + 6):
            sink.write(bytes(size))
    assert sizes == {1: 5 << 20, 2: 5 << 20, 3: 7}


@pytest.mark.parametrize(
    ("status", "code", "remedy"),
    [
        (403, "InvalidObjectState", "Restore"),
        (400, "ExpiredToken", "Renew"),
        (403, "SignatureDoesNotMatch", "credentials"),
        (403, "AccessDenied", "ListBucket"),
    ],
)
def test_the_servers_own_message_is_kept(proxy, status, code, remedy):
    proxy(lambda request: s3_error(status, code, "In the server's words."))
    for call in (storage.stat, storage.read_bytes):
        with pytest.raises(
            tensorfmt.StorageError, match=f"{code}: In the server's words.*{remedy}"
        ):
            call("s3://bucket/key")


def test_an_upload_that_the_server_forgot_says_so(s3, s3_port, proxy, monkeypatch):
    gone = s3_error(404, "NoSuchUpload", "It may have been aborted.")
    proxy(lambda request: gone if "partNumber" in request.query else request.forward(s3_port))
    monkeypatch.setattr(uploads, "PART_BYTES", 10)
    with pytest.raises(tensorfmt.TransientError, match="NoSuchUpload: It may have been aborted"):
        storage.write_bytes(f"{s3}/large", bytes(15))


def test_keys_with_an_empty_segment_are_found(s3):
    keys = ["d//b.csv", "d/a.csv", "d/e///b.csv"]
    for key in keys:
        storage.write_bytes(f"{s3}/{key}", key.encode())
    for pattern, wanted in {
        "d": keys,
        "**/*.csv": keys,
        "d/*.csv": keys[:2],
        "d/b*": keys[:1],
        "d/?/*.csv": keys[2:],
        "*/e/*.csv": keys[2:],
    }.items():
        found = storage.find(pattern, s3)
        assert [storage.read_bytes(match.file.url).decode() for match in found] == wanted


def test_only_what_a_pattern_can_match_is_listed(bucket):
    url, server, start = bucket
    for key in ["01-a.tsv", "02-a.tsv", "eu/dt=01/a.tsv", "eu/dt=02/a.tsv", "us/dt=02/a.tsv"]:
        storage.write_bytes(f"{url}/{key}", b"1")
    replies = []
    start(lambda request: replies.append(reply := server(request)) or reply)
    assert [match.name for match in storage.find("02-*.tsv", url)] == ["02-a.tsv"]
    assert not any(b"01-a" in reply.body for reply in replies)
    assert [m.wildcards for m in storage.find("*/dt=02/*.tsv", url)] == [("eu", "a"), ("us", "a")]
    assert not any(b"dt=01" in reply.body for reply in replies)


def parquet_bytes():
    pq.write_table(pa.table({"x": [1, 2]}), stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
def test_gcs_objects_with_content_encoding_gzip(proxy, name):
    plain = parquet_bytes() if name == "a.parquet" else b"x\n1\n2\n"
    stored = gzip.compress(plain)
    info = {"name": name, "size": len(stored), "generation": "1", "contentEncoding": "gzip"}

    def answer(request):
        if request.query.get("alt") != "media":
            return Reply(200, {}, json.dumps(info if name in request.path else {}).encode())
        if "gzip" not in request.headers.get("Accept-Encoding", ""):
            return Reply(200, {}, plain)
        first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        return Reply(206, {"Content-Encoding": "gzip"}, stored[first : last + 1])

    proxy(answer, "STORAGE_EMULATOR_HOST")
    form = ("parquet", {}) if name == "a.parquet" else ("csv", {"header": True})
    rows = open_rows(f"gs://bucket/{name}", *form, cast="int64")
    assert pa.Table.from_batches(rows.batches).to_pydict() == {"x": [1, 2]}
    assert type(connect.store_of("gs://bucket").fs).__name__ == "ExtendedGcsFileSystem"


def test_patterns_match_on_minio_which_refuses_to_list_a_double_slash(s3, s3_port, proxy):
    def as_minio(request):
        if "//" in request.query.get("prefix", ""):
            return s3_error(400, "XMinioInvalidObjectName", "unsupported characters")
        return request.forward(s3_port)

    storage.write_bytes(f"{s3}/logs/part-0.csv", b"1")
    Request("PUT", f"/{s3.removeprefix('s3://')}/logs/", {}, b"").forward(s3_port)  # a marker
    proxy(as_minio)
    for pattern in ("part-*.csv", "*.csv"):
        assert [match.name for match in storage.find(f"{s3}/logs/{pattern}")] == ["part-0.csv"]
