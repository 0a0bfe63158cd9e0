"""Records of another message type can parse as ours, with their values lost."""

import pytest

import tensorfmt
from tests.formats.features.messages import Example, Record, delimited, store
from tests.formats.files import read

EXAMPLE = Example(features={"feature": {"grade": {"int64_list": {"value": [2]}}}})
EXAMPLE = EXAMPLE.SerializeToString()
RECORD = Record(features={"values": {"float32_tensor": {"values": [2]}}}).SerializeToString()
OTHERS = {
    "a list with a context": delimited(1, EXAMPLE) * 2 + delimited(2, EXAMPLE),
    "a batch of examples": delimited(1, EXAMPLE) * 2,
    "a batch of batches": delimited(1, delimited(1, EXAMPLE)),
    "names alone": delimited(1, delimited(1, delimited(1, b"tea"))),
    "a name and numbers": delimited(1, delimited(1, b"tea"), delimited(2, b"\x08\x01")),
    "a text and a number": delimited(1, b"hi") + b"\x10\x05",
    "an example beside the payload": EXAMPLE + delimited(7, bytes(500)),
    "a record beside the payload": RECORD + delimited(7, bytes(500)),
}
CASES = [
    (suffix, name, record) for suffix in ("tfrecord", "pbr") for name, record in OTHERS.items()
]
CASES += [("tfrecord", "a record", RECORD), ("pbr", "an example", EXAMPLE)]
CASES += [("pbr", "a batch of records", delimited(1, RECORD) * 2)]


@pytest.mark.parametrize(("suffix", "name", "record"), CASES, ids=lambda given: str(given)[:30])
def test_they_are_refused_and_can_be_read_as_bytes(suffix, name, record, tmp_path):
    path = store(tmp_path / f"a.{suffix}", [record] * 3)
    with pytest.raises(tensorfmt.DataError, match="raw=true"):
        tensorfmt.convert(path, tmp_path / "a.arrow")
    tensorfmt.convert(path, tmp_path / "a.arrow", read={"raw": "true"})
    assert read("arrow", tmp_path / "a.arrow")["record"].to_pylist() == [record] * 3


def test_one_among_examples_is_refused_too(tmp_path):
    path = store(tmp_path / "a.tfrecord", [EXAMPLE, OTHERS["a batch of examples"], EXAMPLE])
    with pytest.raises(tensorfmt.DataError, match="another message type"):
        read("tfrecord", path)
