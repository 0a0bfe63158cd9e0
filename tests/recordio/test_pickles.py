import json
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tensorfmt
from tensorfmt.recordio import Reader, load_sample
from tests.recordio.files import flipped

ATOMS = st.one_of(
    st.none(), st.booleans(), st.integers(-(2**63), 2**64 - 1), st.floats(), st.text(), st.binary()
)
PLAIN = st.recursive(
    ATOMS,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def described(value):
    if isinstance(value, np.ndarray):
        values = value.ravel().tolist()
        return {"ndarray": value.dtype.name, "shape": list(value.shape), "values": values}
    if isinstance(value, tuple):
        return {"tuple": [described(item) for item in value]}
    return {"bytes_hex": value.hex()} if isinstance(value, bytes) else value


def test_paddle_v2_vectors(shared):
    folder = shared / "vectors" / "recordio-go"
    files = json.loads((folder / "expected.json").read_text())["files"]
    names = [name for name in files if name.startswith("v2-")]
    assert len(names) == 4
    for name in names:
        samples = [described(load_sample(record)) for record in Reader(folder / name)]
        assert samples == files[name]["pickled_samples"]


@given(PLAIN)
def test_plain_values(value):
    assert repr(load_sample(pickle.dumps(value, 0))) == repr(value)


@given(
    arrays.arrays(
        st.sampled_from(["?", "u1", ">i4", "<f2", ">f8", "c8", "S3", "U2"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.sampled_from("CF"),
)
def test_arrays_and_scalars(array, order):
    loaded, scalar = load_sample(pickle.dumps((array.copy(order), np.float32(0.1)), 0))
    assert (loaded.shape, loaded.dtype) == (array.shape, array.dtype.newbyteorder("="))
    np.testing.assert_array_equal(loaded, array)
    assert repr(scalar) == "np.float32(0.1)"


def doubled(times):
    value = [0] * 10
    for _ in range(times):
        value = [value] * 10
    return value


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"cbuiltins\nprint\n(S'ran'\ntR.", "names 'builtins.print'"),
        (pickle.dumps(np.array([None]), 0), "dtype 'O8'"),
        (pickle.dumps(np.zeros(1, "i4,i4"), 0), "dtype 'V8'"),
        (pickle.dumps(np.empty((1 << 40, 0)), 0), "far more"),
        (b"cnumpy\nndarray\n((I99999999999\nttR.", "malformed"),
        (pickle.dumps(doubled(7), 0), "far more"),
        (b"(lp0\ng0\na.", "nests"),
        (b"(" * 50_000 + b"t" * 50_000 + b".", "nests"),
        (b"(d(tNs.", "tuple for a key"),
        (pickle.dumps(1 << 64, 0), "64 bits"),
        (pickle.dumps([1], 2), "protocol 0"),
        (b"N.N.", "malformed"),
    ],
    ids=range(12),
)
def test_refusals(data, cause):
    with pytest.raises(tensorfmt.DataError, match=f"^file, record 3: .*{cause}"):
        load_sample(data, "file", "record 3")


def test_cuts_and_flips():
    data = Reader(Path(__file__).parents[1] / "fixtures" / "recordio" / "v2-arrays-00002")[0]
    assert load_sample(data)[0].shape == (4,)
    for at in range(len(data)):
        with pytest.raises(tensorfmt.DataError):
            load_sample(data[:at])
        for bit in range(8):
            with suppress(tensorfmt.DataError):
                load_sample(flipped(data, at, 1 << bit))
