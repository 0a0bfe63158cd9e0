"""``tensorfmt init``: looks at data and writes a spec, with each guess written down.

layout, dates                       which files are data; splits, pairs, classes, a window
content, signatures, token_text     their format
dialect, headers, spellings         how a text table is written
sources, tables, cells, typed       what the columns hold, as ``findings``
labels, fields, drafting            the spec, as a ``draft``
"""

import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tensorfmt import storage
from tensorfmt.errors import Error
from tensorfmt.formats.csv.options import CsvOptions
from tensorfmt.spec.loading import load_spec
from tensorfmt.tools.infer.draft import Draft
from tensorfmt.tools.infer.drafting import draft_spec
from tensorfmt.tools.infer.sources import Hints
from tensorfmt.tools.preview import Preview, preview

_SETTING = re.compile(r"`(\w+) = ([^`]+)`")


class Started(NamedTuple):
    draft: Draft
    rows: int
    trial: Preview


def write_spec(
    path: str,
    spec: storage.Location,
    overwrite: bool = False,
    source_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    label: str | None = None,
    text: Collection[str] = (),
) -> Started:
    """Writes nothing unless the spec gives samples for the data's first rows."""
    url = storage.normalize(spec)
    if storage.exists(url) and storage.stat(url).size:  # an empty one is the shell's redirection
        storage.refuse_existing(url, overwrite)
    try:
        draft, rows = draft_spec(path, url, Hints(source_format, read or {}, label, text))
        trial = _try(draft, url)
    except Error as failure:
        failure.remedy = _without_spec(failure.remedy)
        raise
    storage.write_bytes(url, draft.toml().encode())
    return Started(draft, rows, trial)


def _try(draft: Draft, url: str) -> Preview:
    folder = storage.parent(url)
    output = storage.join(folder, draft.output).replace("{", "{{").replace("}", "}}")
    loaded = load_spec(tomllib.loads(draft.toml()), output, draft.variables)
    return preview(replace(loaded, url=url, folder=folder), 1)


def _without_spec(remedy: str) -> str:
    """Readers name keys of a spec, and there is none yet. Their options are passed in ``read``."""

    def passed(setting: re.Match[str]) -> str:
        if setting[1] not in {*CsvOptions.model_fields, "raw", "base", "weights", "multilabel"}:
            return setting[0]
        value = tomllib.loads(setting[0].strip("`"))[setting[1]]
        value = value.replace("\t", r"\t") if isinstance(value, str) else value
        return f"`read={ {setting[1]: value} }`"

    remedy = _SETTING.sub(passed, remedy.removesuffix("; or allow bad rows with [errors] max_rows"))
    return re.sub(
        r"`(skip|encoding|delimiter|names|missing_values|features|slots|as_text)`",
        r"`read={'\1': ...}`",
        remedy,
    )
