import pytest

from tensorfmt.cli.spelling import as_flags


@pytest.mark.parametrize(
    ("python", "flags"),
    [
        ("`overwrite=True`", "--overwrite"),
        ("`source_format=...`", "--from ..."),
        ("`shard_rows=10`", "--shard-rows 10"),
        ("`columns=['a', 'b c']`", "--column a --column 'b c'"),
        ("`write={'dim': ..., 'label': ''}`", "--write dim=... --write label=''"),
        ("`read={'header': False, 'raw': True}`", "--no-header --read raw=true"),
        ("`cast={'x; rm': 'float32[3]'}`", "--cast 'x; rm'='float32[3]'"),
        ("`nullable = true`, `columns` or `a=b`", "`nullable = true`, `columns` or `a=b`"),
    ],
)
def test_parameters_are_respelled_as_flags(python, flags):
    assert as_flags(f"Pass {python}") == f"Pass {flags}"
