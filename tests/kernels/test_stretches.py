import numpy as np
import pytest

from tensorfmt.kernels.stretches import true_positions


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 1])
def test_true_positions_are_numpys(share):
    rng = np.random.default_rng(0)
    for size in (0, 1, 63, 64, 65, 128, 1000):
        mask = rng.random(size) < share
        assert true_positions(mask).tolist() == np.flatnonzero(mask).tolist()
