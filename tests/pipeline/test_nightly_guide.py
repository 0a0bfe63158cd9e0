"""docs/nightly.md runs as it is written."""

import re

import pytest

from tests.guides import run_guide


def test_the_second_night_reuses_five_days(tmp_path):
    assert "7, of which 5 reused" in run_guide("nightly.md", tmp_path, blocks=[0])


@pytest.mark.slow
def test_each_night_starts_from_a_model_that_still_fits(tmp_path):
    output = run_guide("nightly.md", tmp_path, blocks=[0, 1])
    cold, *warm = map(float, re.findall(r"accuracy (\S+) before", output))
    assert cold < 0.6
    assert len(warm) == 3
    assert min(warm) > 0.7
