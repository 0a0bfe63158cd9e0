import pytest
import s3fs
from typer.testing import CliRunner

import tensorfmt
from tensorfmt import storage
from tensorfmt.cli import app
from tensorfmt.versions.catalog import list_versions
from tests.nights import SPEC, build, write_day

UNFITTED = SPEC.replace(', transform = "standardize"', "").replace('"vocab"', "{ hash = 99 }")


@pytest.fixture
def source(tmp_path):
    for day in range(3):
        write_day(tmp_path, day)
    return tmp_path / "out" / build(tmp_path, UNFITTED).version


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.unlink()
    path.write_bytes(data)


def test_a_copy_is_exact_and_current_and_the_next_sends_only_what_is_new(source, tmp_path):
    first = tensorfmt.copy(source.parent, copy := tmp_path / "copy")
    assert contents(copy / source.name) == contents(source) and first.files_sent == first.files
    assert tensorfmt.diff(source.parent, copy).equal
    assert tensorfmt.copy(source, copy).files_sent == 0
    write_day(tmp_path, 3)
    newer = build(tmp_path, UNFITTED).version
    second = tensorfmt.copy(source.parent, copy)
    assert 0 < second.bytes_sent < second.bytes / 2
    assert contents(copy / newer) == contents(source.parent / newer)
    listed = [(each.version, each.status) for each in list_versions(copy)]
    assert listed == [(source.name, "replaced"), (newer, "current")]


def test_a_damaged_source_publishes_nothing_and_a_second_try_resumes(source, tmp_path):
    flip_a_bit(shard := source / "train/records/part-00002.recordio")
    with pytest.raises(tensorfmt.DataError, match=r"part-00002.*digest"):
        tensorfmt.copy(source, copy := tmp_path / "copy")
    with pytest.raises(tensorfmt.NotFoundError):
        tensorfmt.open_dataset(copy / source.name)
    assert not (copy / "latest.json").exists()
    flip_a_bit(shard)
    flip_a_bit(copy / source.name / "train/records/part-00000.recordio")
    resumed = tensorfmt.copy(source, copy)
    assert 2 <= resumed.files_sent < resumed.files
    assert contents(copy / source.name) == contents(source)


def test_a_store_that_changes_what_it_is_given_is_noticed(source, tmp_path, monkeypatch):
    write = storage.Sink.write

    def write_and_pad(sink, data):
        sink._upload.write(memoryview(b"?" * sink.url.endswith(".recordio")))
        return write(sink, data)

    monkeypatch.setattr(storage.Sink, "write", write_and_pad)
    with pytest.raises(tensorfmt.TransientError, match="does not read back"):
        tensorfmt.copy(source, tmp_path / "copy")
    assert not (tmp_path / "copy/latest.json").exists()


def test_a_destination_that_is_no_other_output_folder_is_refused(source, tmp_path):
    for dst, cause in [(source.parent, "already here"), (source, "one version")]:
        with pytest.raises(tensorfmt.UsageError, match=cause):
            tensorfmt.copy(source, dst)
    with pytest.raises(tensorfmt.UsageError, match="a file"):
        tensorfmt.copy(source, tmp_path / "day-0.csv")


@pytest.mark.slow
def test_a_version_goes_to_a_bucket_and_comes_back_the_same(source, tmp_path, s3):
    tensorfmt.copy(source, f"{s3}/out")
    assert tensorfmt.diff(source, f"{s3}/out").equal
    assert tensorfmt.copy(source, f"{s3}/out").files_sent == 0
    tensorfmt.copy(f"{s3}/out", tmp_path / "back")
    assert contents(tmp_path / "back" / source.name) == contents(source)


def test_the_commands_reach_a_store_with_settings_of_its_own(source, s3_port, tmp_path):
    s3fs.S3FileSystem(endpoint_url=(endpoint := f"http://127.0.0.1:{s3_port}")).mkdir("own")
    (stores := tmp_path / "stores.toml").write_text(
        f'stores."s3://own".endpoint_url = "{endpoint}"'
    )
    for command in ("copy", "diff"):
        arguments = [command, str(source), "s3://own/out", "--stores", str(stores)]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
