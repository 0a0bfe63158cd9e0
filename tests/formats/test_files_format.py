import tensorfmt
from tensorfmt.formats.convert import open_rows


def test_each_file_is_a_row_as_it_is_stored(tmp_path):
    contents = {"cat/a.png": b"\x89PNG", "cat/empty": b"", "dog/é.txt.gz": b"not gzip"}
    for name, content in contents.items():
        tensorfmt.storage.write_bytes(str(tmp_path / "d" / name), content)
    tensorfmt.convert(tmp_path / "d", tmp_path / "a.parquet", source_format="files")
    (batch,) = open_rows(tmp_path / "a.parquet").batches
    assert batch.to_pydict() == {"path": list(contents), "bytes": list(contents.values())}
