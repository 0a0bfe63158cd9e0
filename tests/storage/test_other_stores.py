"""The web, HDFS, Azure, memory, a full disk and a container."""

import errno
import json
import os
import uuid

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tensorfmt
from tensorfmt import parallel, storage
from tensorfmt.storage import uploads
from tests.storage.quirks import Reply, answering


@pytest.mark.parametrize("dated", [True, False])
def test_a_web_input_without_an_etag_counts_as_changed(dated):
    def answer(request):  # like Python's own server, it ignores Range
        if request.path == "/private.csv":
            return Reply(403, {})
        headers = {"Last-Modified": f"Mon, 01 Jan 2024 00:00:0{edit} GMT"} if dated else {}
        return Reply(200, headers, b"1,%d\n" % edit)

    with answering(answer) as port:
        fingerprints = []
        for edit in (1, 1, 2):
            source = storage.open_input(f"http://127.0.0.1:{port}/a.csv")
            assert source.read(2, 3) == b"%d" % edit
            fingerprints.append(source.file.fingerprint)
        assert fingerprints[0] == fingerprints[1] != fingerprints[2]
        with pytest.raises(tensorfmt.StorageError, match="permission denied"):
            storage.stat(f"http://127.0.0.1:{port}/private.csv")


def hdfs():
    """A name node and a data node in one, for files in one folder."""
    files = {}

    def status(path):
        name = path.rpartition("/")[2]
        return {"type": "FILE", "length": len(files[path]), "pathSuffix": name}

    def answer(request):
        path, query = request.path.removeprefix("/webhdfs/v1"), request.query
        op, result = query["op"], {}
        if op in ("CREATE", "APPEND"):
            if "node" not in query:
                node = f"http://{request.headers['Host']}{request.target}&node=1"
                return Reply(307, {"Location": node})
            files[path] = (files[path] if op == "APPEND" else b"") + request.body
        elif op == "RENAME":
            if query["destination"] not in files or query.get("renameoptions") == "OVERWRITE":
                files[query["destination"]] = files.pop(path)
        elif op == "DELETE":
            files.pop(path, None)
        elif path == "/data":
            listing = {"FileStatus": list(map(status, files))}
            result = {"FileStatuses": listing, "FileStatus": {"type": "DIRECTORY", "length": 0}}
        elif path not in files:
            missing = {"exception": "FileNotFoundException", "message": path}
            return Reply(404, {}, json.dumps({"RemoteException": missing}).encode())
        elif op == "OPEN":
            return Reply(200, {}, files[path][int(query["offset"]) :][: int(query["length"])])
        else:
            result = {"FileStatus": status(path)}
        return Reply(200, {}, json.dumps(result).encode())

    return answer


@pytest.fixture(params=["memory", "webhdfs"])
def folder(request):
    with answering(hdfs()) as port:
        memory = f"memory://{uuid.uuid4().hex}"
        yield memory if request.param == "memory" else f"webhdfs://127.0.0.1:{port}/data"


def test_other_file_systems_show_a_file_whole_or_not_at_all(folder, monkeypatch):
    monkeypatch.setattr(uploads, "PART_BYTES", 4)
    storage.write_bytes(url := f"{folder}/a.csv", b"old")
    with pytest.raises(KeyboardInterrupt), storage.create(url) as sink:
        sink.write(b"half of it")
        raise KeyboardInterrupt
    assert [file.url for file in storage.list_files(folder)] == [url]
    assert storage.read_bytes(url) == b"old"
    storage.write_bytes(url, b"all of it")
    (match,) = storage.find(f"{folder}/*.csv")
    assert (match.name, storage.Input(match.file).read(4)) == ("a.csv", b"of it")


def test_an_azure_url_names_a_container_and_an_account(monkeypatch):
    class Azure(MemoryFileSystem):
        """Reads URLs as adlfs does."""

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.replace("abfss://", "").replace(f"@{host}", ""))

    host = "account.dfs.core.windows.net"
    monkeypatch.setattr(fsspec, "get_filesystem_class", {"abfs": Azure}.get)
    storage.write_bytes(url := f"abfss://container@{host}/d/a.csv", b"1")
    assert [m.file.url for m in storage.find(f"abfss://container@{host}/d/*.csv")] == [url]
    with pytest.raises(tensorfmt.UsageError, match="credentials"):
        storage.normalize(f"abfss://container:hunter2@{host}/d")


def test_an_update_that_changes_nothing_needs_no_space(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "latest").write_bytes(b"1")
    monkeypatch.setattr(os, "mkdir", full)
    seen, url, lock = [], str(tmp_path / "latest"), str(tmp_path / ".work" / "lock")
    storage.update(url, seen.append, lock)
    assert seen == [b"1"]
    with pytest.raises(tensorfmt.StorageError, match="Free some space"):
        storage.update(url, lambda old: b"2", lock)


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/pod/job", {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "max 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu:/docker/1", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
    ],
)
def test_cores_stay_within_a_containers_quota(tmp_path, monkeypatch, groups, files, limit):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(32), raising=False)
    monkeypatch.setattr(parallel._cpu_limit.__wrapped__, "__defaults__", (tmp_path,))
    monkeypatch.setattr(parallel, "_cpu_limit", parallel._cpu_limit.__wrapped__)
    assert parallel.cores() == (limit or 32)
