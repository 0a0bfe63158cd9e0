"""Whatever a format agrees to write reads back as equal, and one changed value does not."""

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import columns, storage
from tensorfmt.formats import registry
from tensorfmt.formats.conversion.source import ConvertSource
from tensorfmt.formats.conversion.verifying import verify
from tensorfmt.formats.sourcing.choosing import Choice

SPARSE = columns.sparse_type(pa.int64(), pa.float32())


def rows_for(table, name):
    """What the format's writer is given, as in a conversion job."""
    format_ = registry.load(name)
    return ConvertSource(table).rows(None, None, Choice(target=format_), format_.suffixes[0], 1)


def tables(last):
    """Tables of three rows, in each of which one value follows from ``last``."""
    label = pa.array([0, 1, last], pa.int32())
    tensor = columns.from_numpy(
        np.array([0.1, 0, -2.5] * 5 + [np.inf, 7, last], "f4").reshape(3, 2, 3)
    )
    pairs = [[{"id": 4, "value": 1.5}, {"id": 1, "value": last}], [], [{"id": 0, "value": 2}]]
    fixed = pa.array([3, 2, 1], pa.int32())
    return {
        "tensor": {"x": tensor},
        "numbers": {"a": pa.array([0.25, np.nan, last]), "label": pa.array([1.0, 0.0, -0.0])},
        "labelled": {"x": tensor, "label": fixed},
        "several": {"x": tensor, "z": fixed, "flag": pa.array([True, False, True]), "label": label},
        "ids": {"ids": pa.array([[5, last], [], [2]]), "label": fixed},
        "sparse": {"label": fixed, "x": pa.array(pairs, SPARSE)},
        "text": {"t": pa.array(['=a,"b"\n', " 007", f"é{last}"]), "label": fixed},
        "bytes": {"record": pa.array([b"", b"\xff", bytes([last])])},
        "gaps": {"a": pa.array([None, last, None]), "b": pa.array(["x", None, None])},
        "views": {"a": pa.array([[0.5], [], [last]], pa.list_view(pa.float64()))},
        "one gap": {"a": pa.array([last, None, None])},
    }


SLOTS = {"label": "label:index:9", "ids": "ids:index:9", "z": "z:index:9", "x": ""}
OPTIONS = {
    "libsvm": {"base": 1},
    "sagemaker": {"dim": 9},
    "multislot": {"padding": 8, "keep_zeros": True},
    "csv": {"separator": "|", "formulas": "escape"},
}
WRITERS = [(name, OPTIONS.get(name, {})) for name in registry.FORMATS if registry.load(name).writer]
WRITERS += [("rml-csv", {"decimals": 0}), ("csv", {"header": False, "missing": "NA"})]


@pytest.mark.parametrize(("name", "write"), WRITERS)
def test_a_file_is_equal_to_its_source_and_to_no_other(tmp_path, name, write):
    url, written = f"{tmp_path}/a{registry.load(name).suffixes[0]}", []
    for (kind, table), other in zip(tables(3).items(), tables(4).values(), strict=True):
        if name == "slots":
            slots = [SLOTS.get(column) for column in table] + ["x:sparse-value:9"] * (
                kind == "sparse"
            )
            write = {"slots": ",".join(filter(None, slots))}
        how = {"target_format": name, "write": write}
        try:
            tensorfmt.convert(pa.table(table), url, overwrite=True, **how)
        except tensorfmt.Error:
            continue
        written.append(kind)
        verify(rows_for(pa.table(table), name), storage.open_input(url), name, write)
        for wrong in (pa.table(other), pa.table(table)[:2]):
            with pytest.raises(tensorfmt.DataError, match="does not read back"):
                verify(rows_for(wrong, name), storage.open_input(url), name, write)
    assert written
