"""Finds the current version's inputs among a new build's, with the names that they had."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.pipeline.inputs import InputFile
from tensorfmt.pipeline.inventory import Inventory
from tensorfmt.versions.manifest import InputEntry, Manifest


class KnownFile(NamedTuple):
    """A file that the current version was built from."""

    entry: InputFile
    old_name: str
    is_unchanged: bool


def known_files(inventory: Inventory, old: Manifest, source: int) -> list[KnownFile]:
    """Found by their place, or by their content if they have moved."""
    if source >= len(old.spec["source"]):
        return []
    folder, patterns = inventory.loaded.folder, old.spec["source"][source]["paths"]
    before = {storage.normalize(e.path, folder): e for e in old.inputs if e.source == source}
    now = inventory.sources[source]
    copies = Counter([*(e.digest for e in before.values()), *(entry.digest for entry in now)])
    gone = before.keys() - {entry.file.url for entry in now}
    moved = {before[url].digest: before[url] for url in gone if copies[before[url].digest] == 2}
    known = []
    for entry in now:
        # In a window, a new day is no old one, whatever it holds.
        if then := before.get(entry.file.url) or (not entry.period and moved.get(entry.digest)):
            same = then.digest == entry.digest if then.digest else then.bytes == entry.file.size
            known.append(KnownFile(entry, then.name or _name_in_0_2(then, patterns), same))
    return known


def _name_in_0_2(entry: InputEntry, patterns: Sequence[str]) -> str:
    """Release 0.2.0 named a file below the fixed prefix of the first pattern that matched it."""
    for pattern in patterns:
        if pattern == entry.path:
            break
        prefix = storage.fixed_prefix(pattern)
        glob = pattern[len(prefix) :].replace("**/", "*").replace("[^", "[!")
        name = entry.path.removeprefix(prefix)
        as_deep = "**" in pattern or name.count("/") == glob.count("/")
        is_folder = not glob or glob.endswith("/")
        if entry.path.startswith(prefix) and (is_folder or (as_deep and fnmatchcase(name, glob))):
            return name
    return entry.path.rpartition("/")[2]


def old_root(file: KnownFile) -> str | None:
    """The folder below which a file has its old name."""
    if not f"/{file.entry.path}".endswith(f"/{file.old_name}"):
        return None
    root = file.entry.path.removesuffix(file.old_name)
    return (root[:-1] or root or ".").replace("{", "{{").replace("}", "}}")
