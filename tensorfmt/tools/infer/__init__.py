"""``tensorfmt init``: looks at data and writes a spec, with each guess written down.

- `layout` and `dates`: which files are data, and their splits, pairs, classes or window.
- `content`, `signatures` and `token_text`: their format.
- `dialect`, `delimiters`, `top_rows`, `headers` and `spellings`: how a text table is written.
- `sources`, `tables`, `cells` and `typed`: what the columns hold, as `findings`.
- `labels`, `classes`, `fields` and `drafting`: the spec, as a `draft`.
"""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tensorfmt import storage
from tensorfmt.formats.sourcing.remedies import without_spec
from tensorfmt.spec.loading import load_spec
from tensorfmt.spec.variables import escape_braces
from tensorfmt.tools.infer.draft import Draft
from tensorfmt.tools.infer.drafting import draft_spec
from tensorfmt.tools.infer.sources import Hints
from tensorfmt.tools.preview import Preview, preview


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
    with without_spec():
        draft, rows = draft_spec(path, url, Hints(source_format, read or {}, label, text))
        trial = _try(draft, url)
    storage.write_bytes(url, draft.toml().encode())
    return Started(draft, rows, trial)


def _try(draft: Draft, url: str) -> Preview:
    folder = storage.parent(url)
    output = escape_braces(storage.join(folder, draft.output))
    loaded = load_spec(tomllib.loads(draft.toml()), output, draft.variables)
    return preview(replace(loaded, url=url, folder=folder), 1)
