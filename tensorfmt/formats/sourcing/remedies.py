"""Readers' remedies name keys of a spec. A caller with no spec passes them in ``read``."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tensorfmt.errors import Error

_OPTIONS = (
    "arrays|as_text|base|comment|delimiter|encoding|features|header|kindless|lists|missing_values"
    "|multilabel|multiline|names|offset|order|per_file|quote|raw|row_names|skip|skip_unknown|slots"
    "|weights"
)
_SETTING = re.compile(rf"`({_OPTIONS})( = [^`]+)?`")
_ONLY_IN_A_SPEC = "; or allow bad rows with [errors] max_rows"


def as_read_options(remedy: str) -> str:
    """``skip = 1`` becomes ``read={'skip': 1}``, which the command respells as a flag."""
    return _SETTING.sub(_passed, remedy.removesuffix(_ONLY_IN_A_SPEC))


def _passed(setting: re.Match[str]) -> str:
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(setting[0].strip("`"))[setting[1]]
        value = value.replace("\t", r"\t") if isinstance(value, str) else value
        return f"`read={ {setting[1]: value} }`"
    return f"`read={{{setting[1]!r}: ...}}`"


@contextmanager
def without_spec() -> Iterator[None]:
    try:
        yield
    except Error as failure:
        failure.remedy = as_read_options(failure.remedy)
        raise
