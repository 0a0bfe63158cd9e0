"""``tensorfmt init``: looks at data and writes a spec, with each guess written down."""

import os

from tensorfmt import storage
from tensorfmt.formats import registry
from tensorfmt.formats.sources import find_sources
from tensorfmt.tools.infer import toml
from tensorfmt.tools.infer.fields import table_fields, typed_fields
from tensorfmt.tools.infer.layouts import guess_source
from tensorfmt.tools.infer.profile import profile_table
from tensorfmt.tools.infer.toml import Section

_INTRODUCTION = """\
# A tensorfmt spec. The comments mark guesses: check them, then run `tensorfmt build`.

output = "out"
"""
_MORE = """
# [split]
# ratios = { train = 0.9, test = 0.1 }

# [shuffle]
# seed = 1
"""


def write_spec(path: str, spec: storage.Location, overwrite: bool = False) -> str:
    url, files = storage.normalize(spec), [match.file for match in find_sources(path)]
    if storage.exists(url) and storage.stat(url).size:  # an empty one is the shell's redirection
        storage.refuse_existing(url, overwrite)
    files = [file for file in files if file.url != url]
    source = guess_source(storage.Input(files[0]))
    given = {key: value for key, value, _ in source.keys}
    kind = registry.load(str(given.pop("format")))
    readers = [kind.reader(storage.Input(file), kind.read_options.parse(given)) for file in files]
    if "header" in given:
        fields = table_fields(profile_table(readers, source), bool(given["header"]))
    else:
        fields = typed_fields(readers)
    source.keys.insert(0, ("paths", _from_spec(path, storage.parent(url)), ""))
    slotted = any(key == "slot" for field in fields for key, _, _ in field.keys)
    batches = [Section("[batches]", [("size", 512, "rows in a batch")])] if slotted else []
    text = _INTRODUCTION + "".join(map(toml.write, [source, *fields, *batches])) + _MORE
    storage.write_bytes(url, text.encode())
    return text


def _from_spec(path: str, folder: str) -> str:
    """The data's path as the spec must write it."""
    whole = storage.normalize(path)
    if storage.is_local(whole) and storage.is_local(folder) and not os.path.isabs(path):
        whole = os.path.relpath(whole, folder)
    return whole.replace("{", "{{").replace("}", "}}")
