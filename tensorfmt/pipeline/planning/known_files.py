"""Finds the current version's inputs among a new build's, with the names that they had."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.pipeline.planning.inputs import InputFile
from tensorfmt.pipeline.planning.inventory import Inventory
from tensorfmt.versions.manifest import InputEntry, Manifest


class KnownFile(NamedTuple):
    """A file that the current version was built from."""

    entry: InputFile
    old_name: str
    old_source: int
    is_unchanged: bool  # in content
    has_moved: bool


def known_files(inventory: Inventory, old: Manifest, source: int) -> list[KnownFile]:
    """Found by their place, also if they have been compressed, or else by their content."""
    folder, old_sources, now = (
        inventory.loaded.folder,
        old.spec["source"],
        inventory.sources[source],
    )
    # Where two sources read one file, the entry of this source comes last, and wins.
    entries = sorted(old.inputs, key=lambda entry: entry.source == source)
    before = {storage.normalize(e.path, folder): e for e in entries if e.source < len(old_sources)}
    present = {entry.file.url for files in inventory.sources for entry in files}
    gone = {url: e for url, e in before.items() if url not in present and e.source == source}
    copies = Counter([*(e.digest for e in before.values()), *(entry.digest for entry in now)])
    by_content = {e.digest: e for e in gone.values() if copies[e.digest] == 2}
    unpacked = {storage.without_compression(url): e for url, e in gone.items()}
    known = []
    for entry in now:
        url = entry.file.url
        then = before.get(url) or unpacked.get(storage.without_compression(url))
        # In a window, a new day is no old one, whatever it holds.
        if then := then or (None if entry.period else by_content.get(entry.digest)):
            name = then.name or _name_in_0_2(then, old_sources[then.source]["paths"])
            same = then.digest == entry.digest if then.digest else then.bytes == entry.file.size
            known.append(KnownFile(entry, name, then.source, same, url not in before))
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
