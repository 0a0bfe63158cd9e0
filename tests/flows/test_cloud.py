"""Builds, reads and commands on real S3 and GCS servers, and through a failing network."""

import json
import socket
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import tensorfmt
from tensorfmt import storage
from tensorfmt.flows import build_dataset, convert_files, validate_dataset
from tensorfmt.pipeline.planning.forecast import forecast
from tensorfmt.spec.loading import load_spec
from tensorfmt.storage.buckets import ObjectStore
from tensorfmt.storage.uploads import PartUpload
from tensorfmt.tools import inspection
from tensorfmt.versions import catalog, pruning
from tests.projects import TABLE, X_AND_Y, numbers, table_text, tensorfmt_command
from tests.servers import point_at
from tests.storage.quirks import answering, s3_error

pytestmark = pytest.mark.usefixtures("prefect")

SPEC = TABLE + X_AND_Y + '[shards]\nsize = "16KiB"\nchunk = "2KiB"\n'


def upload(project, bucket):
    for path in project.folder.iterdir():
        if path.is_file():
            storage.write_bytes(f"{bucket}/job/{path.name}", path.read_bytes())
    return f"{bucket}/job/dataset.toml"


@pytest.mark.parametrize(("source", "target"), [("s3", "gcs"), ("gcs", "s3")])
@pytest.mark.parametrize("more", ["", "[shuffle]\nseed = 1"])
def test_any_mix_of_stores_gives_the_same_bytes(project, request, source, target, more):
    project.write_tables(files=2, rows=500)
    local = project.build(SPEC + more)
    spec, output = (
        upload(project, request.getfixturevalue(source)),
        f"{request.getfixturevalue(target)}/out",
    )
    assert build_dataset(spec, output).content_digest == local.content_digest
    assert build_dataset(spec, output).status == "unchanged"
    data = tensorfmt.open_dataset(output)
    assert np.array_equal(data[[999, 3]]["x"], project.read()["x"][[999, 3]])
    assert sum(len(batch["y"]) for batch in data.batches(100, seed=1)) == 1000


@pytest.mark.parametrize("store", ["s3", "gcs"])
def test_a_life_in_a_bucket(project, request, store):
    bucket = request.getfixturevalue(store)
    project.write_tables(files=3, rows=300)
    project.set_spec(SPEC)
    spec, output = upload(project, bucket), f"{bucket}/job/out"
    first = build_dataset(spec)
    storage.write_bytes(f"{bucket}/job/001.csv", table_text(*numbers(300, seed=7)).encode())
    assert build_dataset(spec).reused_units == 2
    assert catalog.rollback(output) == first.version
    assert len(pruning.prune(output, keep_days=0)) == 1
    assert validate_dataset(output) == 900
    copied = tensorfmt_command("convert", output, f"{bucket}/all.parquet", "--json")
    assert json.loads(copied.stdout)["rows"] == 900
    assert inspection.overview(f"{bucket}/all.parquet", None, {}).facts["rows"] == 900


@contextmanager
def requests_seen(monkeypatch):
    import s3fs

    seen, real = [], s3fs.S3FileSystem._call_s3

    async def call(self, method, *arguments, **options):
        seen.append((method, options.get("Key", ""), options.get("Range")))
        return await real(self, method, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(s3fs.S3FileSystem, "_call_s3", call)
        yield seen


def test_plan_only_lists_unchanged_inputs_and_readers_fetch_ranges(project, s3, monkeypatch):
    project.write_tables(files=30, rows=10)
    project.set_spec(SPEC)
    build_dataset(spec := upload(project, s3))
    with requests_seen(monkeypatch) as seen:
        assert forecast(load_spec(spec)).action == "nothing"
    assert 0 < len(seen) < 20
    assert not [key for _, key, _ in seen if key[-5:-4].isdigit() and key.endswith(".csv")]
    with requests_seen(monkeypatch) as seen:
        tensorfmt.open_dataset(f"{s3}/job/out")[0]
    ((_, _, wanted),) = [request for request in seen if request[1].endswith(".recordio")]
    assert int(wanted.rpartition("-")[2]) < 2500


class Outage:
    """A relay to a server. After so many bytes it drops its connections and is down for 1 s."""

    def __init__(self, port, patience):
        self.upstream, self.patience, self.outages, self.sockets = port, patience, 0, []
        self.listen(0)

    def listen(self, port):
        self.listener = socket.create_server(("127.0.0.1", port))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", self.upstream))
                self.sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self.relay, args=ends, daemon=True).start()

    def relay(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                self.patience -= len(data)
                if self.patience < 0 and not self.outages:
                    self.outages += 1
                    self.close()
                    threading.Timer(1, self.listen, [self.port]).start()
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def close(self):
        for each in [self.listener, *self.sockets]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


@pytest.mark.parametrize("patience", [6e6, 17e6], ids=["download", "upload"])
def test_an_outage_in_the_middle_of_a_transfer(project, s3, s3_port, monkeypatch, patience):
    project.write("a.bin", np.random.default_rng(0).bytes(10 << 20))
    local = project.build(
        '[[source]]\npaths = "a.bin"\nformat = "rml-bin"\ndtype = "uint8"\nshape = [-1, 1024]'
    )
    spec, relay = upload(project, s3), Outage(s3_port, patience)
    point_at(monkeypatch, "AWS_ENDPOINT_URL", relay.port)
    assert build_dataset(spec).content_digest == local.content_digest
    assert relay.outages == 1
    relay.close()


@pytest.mark.parametrize("suffix", [".recordio", ".slots"])
@pytest.mark.parametrize("fault", ["truncated", "failed"])
def test_a_bad_upload_publishes_nothing(project, s3, monkeypatch, suffix, fault):
    project.write("000.csv", "1,2\n")
    first = project.build(SPEC, output=f"{s3}/out")
    project.write_tables(files=2, rows=300)
    real = ObjectStore.upload

    def upload_badly(self, url, *more):
        upload = real(self, url, *more)
        if url.endswith(suffix) and fault == "truncated":
            upload.write = lambda data, write=upload.write: write(data[:-1])
        elif url.endswith(suffix):
            upload.url = f"{s3}-absent/key"
        return upload

    with monkeypatch.context() as patch:
        patch.setattr("tensorfmt.storage.s3.S3Store.upload", upload_badly)
        with pytest.raises(tensorfmt.Error, match=suffix):
            project.build(output=f"{s3}/out")
    assert [each.version for each in catalog.list_versions(f"{s3}/out")] == [first.version]
    assert project.build(output=f"{s3}/out").content_digest == project.build().content_digest


def test_a_dataset_opens_without_the_right_to_list(project, s3, s3_port, monkeypatch):
    def answer(request):
        reply = request.forward(s3_port)
        denied = reply.status == 404 or "list-type" in request.query
        return s3_error(403, "AccessDenied", "Access Denied") if denied else reply

    project.write_tables(files=1, rows=20)
    version = project.build(SPEC, output=f"{s3}/out").version
    with answering(answer) as port:
        point_at(monkeypatch, "AWS_ENDPOINT_URL", port)
        for url in (f"{s3}/out", f"{s3}/out/{version}", f"{s3}/out/{version}/manifest.json"):
            assert sum(len(batch["y"]) for batch in tensorfmt.open_dataset(url).batches(8)) == 20
        with pytest.raises(tensorfmt.StorageError, match="ListBucket"):
            tensorfmt.open_dataset(f"{s3}/absent")


def test_no_gcs_object_is_written_twice_in_a_second(project, gcs, monkeypatch):
    written, real = defaultdict(list), PartUpload.commit

    def commit(self):
        written[self.url].append(time.monotonic())
        return real(self)

    project.write_tables(files=2, rows=20)
    monkeypatch.setattr(PartUpload, "commit", commit)
    project.build(SPEC, output=f"{gcs}/out")
    convert_files(project.folder / "*.csv", f"{gcs}/files", "arrow", "csv", {"header": False})
    assert len(written) > 6
    assert [url for url, times in written.items() if (np.diff(times) < 1).any()] == []


def test_a_spec_names_its_own_endpoint(project, s3, s3_port, monkeypatch):
    point_at(monkeypatch, "AWS_ENDPOINT_URL", 9)
    stores = f'[stores."{s3}"]\nendpoint_url = "http://127.0.0.1:{s3_port}"\n'
    project.write_tables(files=1, rows=20)
    built = project.build(SPEC + stores, output=f"{s3}/out")
    assert built.version == project.build(SPEC).version
    point_at(monkeypatch, "AWS_ENDPOINT_URL", s3_port)
    assert len(tensorfmt.open_dataset(f"{s3}/out")) == 20
