"""A built dataset as parts that other tools read, and those parts as a build's source."""

import numpy as np
import pytest

from tests.formats.features.messages import Example, Record, stored
from tests.projects import TABLE, X_AND_Y, tensorfmt_command


def from_example(record):
    features = Example.FromString(record).features.feature
    return list(features["x"].float_list.value), features["y"].int64_list.value[0]


def from_record(record):
    message = Record.FromString(record)
    x, y = message.features["values"].float32_tensor, message.label["values"].int32_tensor
    return list(x.values), y.values[0]


def from_mxnet(record):
    words = np.frombuffer(record, "<f4")
    return words[6:].tolist(), words[1]


@pytest.mark.parametrize(
    ("name", "suffix", "parse", "x", "y", "options"),
    [
        ("tfrecord", "tfrecord", from_example, "x", "y", ""),
        ("sagemaker", "pbr", from_record, "features", "label", ""),
        ("mxnet", "rec", from_mxnet, "payload", "label", 'dtype = "float32"\nshape = [8]'),
    ],
)
def test_a_dataset_is_exported_and_built_again(project, name, suffix, parse, x, y, options):
    values, labels = project.write_tables(1, 500)
    project.build(TABLE + X_AND_Y)
    export = project.folder / "export"
    done = tensorfmt_command("convert", project.out, export, "--to", name, "--shard-rows", 300)
    assert done.returncode == 0, done.stderr
    parts = sorted(export.glob(f"*.{suffix}"))
    assert len(list(export.iterdir())) == len(parts) * (2 if name == "mxnet" else 1)
    rows = [parse(record) for part in parts for record in stored(part)]
    assert (len(parts), rows) == (2, list(zip(values.tolist(), labels.tolist(), strict=True)))

    project.build(
        f'[[source]]\npaths = "export/*.{suffix}"\nformat = "{name}"\n{options}\n'
        f'[fields.x]\ncolumns = "{x}"\n[fields.y]\ncolumns = "{y}"\ndtype = "int32"\n'
        '[shards]\nsize = "4KiB"\n'
    )
    assert len(project.manifest["splits"]["train"]["records"]) > 2
    assert np.array_equal(project.read()["x"], values)
    assert np.array_equal(project.read()["y"], labels)
