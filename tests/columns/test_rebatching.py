from itertools import pairwise
from random import Random

import pyarrow as pa
import pytest

from tensorfmt.columns.nesting import Nesting
from tensorfmt.columns.rebatching import numbered, rebatched
from tests.formats.random_columns import FORMS, random_batch


@pytest.mark.parametrize("copy", [True, False])
def test_every_row_comes_once_in_whole_multiples(copy):
    random = Random(0)
    for seed in range(40):
        rows = random_batch(random.sample(FORMS, 2), random.randint(0, 90), seed, seed % 2 == 0)
        cuts = [0, *sorted(random.choices(range(len(rows) + 1), k=seed % 9)), len(rows)]
        size, multiple = random.choice([1, 50, 400, 10**6]), random.choice([1, 2, 7, 100])
        inputs = [rows[start:end] for start, end in pairwise(cuts)]
        batches = list(rebatched(inputs, size, multiple=multiple, copy=copy))
        assert all(batch.equals(rows[at : at + len(batch)]) for at, batch in numbered(batches))
        lengths = [len(batch) for batch in batches]
        assert sum(lengths) == len(rows) and all(lengths)
        odd = [length for length in lengths if length % multiple]
        assert odd == [len(rows) % multiple][: len(odd)] == lengths[len(lengths) - len(odd) :]
        if copy:
            assert lengths == [len(batch) for batch in rebatched([rows], size, multiple=multiple)]


def test_a_large_input_is_sliced_and_small_ones_are_joined():
    rows = pa.record_batch({"x": pa.array(range(1000), pa.int64())})
    sliced = list(rebatched([rows], 800, copy=False))
    assert {batch[0].buffers()[1].address for batch in sliced} == {rows[0].buffers()[1].address}
    joined = rebatched((rows[at : at + 1] for at in range(1000)), 800, copy=False)
    assert [len(batch) for batch in joined] == [len(batch) for batch in sliced] == [100] * 10


@pytest.mark.parametrize("parts", FORMS, ids=str)
def test_a_column_is_rebuilt_from_its_items(parts):
    column = random_batch([parts], 20, nullable=True)[0][3:]
    assert (nesting := Nesting(column)).rebuild(nesting.items).equals(column)
