"""Lists a spec's input files and works out the version they make, reading none of them."""

import functools
import os
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.formats.sources import is_data
from tensorfmt.parallel import map_ahead
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.spec.recipe import ENCODER_REVISION
from tensorfmt.spec.source import Source
from tensorfmt.spec.transforms.user import Code, Function
from tensorfmt.versions.layout import VERSION_LENGTH, Layout
from tensorfmt.versions.manifest import InputEntry, Version, open_version

LIBRARIES = [metadata.version("cramjam"), metadata.version("isal"), zlib.ZLIB_RUNTIME_VERSION]


class InputFile(NamedTuple):
    file: storage.File
    path: str  # as the spec would write it
    name: str  # below the glob's fixed prefix
    duplicate_index: int  # how many earlier files of the source have that name
    pattern: int
    wildcards: tuple[str, ...]

    @property
    def identity(self) -> tuple[str, str, int, str]:
        return self.path, self.name, self.duplicate_index, self.file.fingerprint


@dataclass(frozen=True)
class Inventory:
    loaded: LoadedSpec
    layout: Layout
    sources: Sequence[Sequence[InputFile]]
    code: Sequence[Code]
    frozen: Version | None
    version: str

    def entries(self) -> list[InputEntry]:
        return [
            InputEntry(source=n, path=i.path, bytes=i.file.size, fingerprint=i.file.fingerprint)
            for n, inputs in enumerate(self.sources)
            for i in inputs
        ]


def take_inventory(loaded: LoadedSpec) -> Inventory:
    spec, layout = loaded.spec, Layout(loaded.output)
    sources = [_list(source, loaded, layout) for source in spec.source]
    steps = [step for field in spec.fields.values() for step in field.transform or ()]
    functions = sorted({step.name for step in steps if isinstance(step, Function)})
    code = [Code.read(name, loaded.folder) for name in functions]
    frozen = open_version(storage.normalize(spec.frozen, loaded.folder)) if spec.frozen else None
    version = key_of(
        spec.resolved(),
        [[found.identity for found in inputs] for inputs in sources],
        frozen and [entry.digest for entry in frozen.manifest.fitted.values()],
        frozen and frozen.manifest.recipe["fields"],
        [function.digest for function in code],
        ENCODER_REVISION,
        LIBRARIES,
    )
    return Inventory(loaded, layout, sources, code, frozen, version[:VERSION_LENGTH])


def _list(source: Source, loaded: LoadedSpec, layout: Layout) -> list[InputFile]:
    real, real_folder = Layout(storage.real(layout.root)), functools.cache(storage.real)

    def is_own(url: str, by_name_only: bool) -> bool:
        folder, _, name = url.rpartition("/")
        place = f"{real_folder(folder or '/')}/{name}"  # a link may lead to the output
        inside = place.startswith(real.url(""))
        return url == loaded.url or (inside and (not by_name_only or real.owns(place)))

    found: dict[str, InputFile] = {}
    for number, pattern in enumerate(source.paths):
        whole = storage.normalize(pattern, loaded.folder)
        # Inputs may lie in the output folder, if the pattern itself leads there.
        leads_there = f"{storage.real(whole)}/".startswith(real.url(""))
        excluded = layout.work() if leads_there else layout.root
        matches = [
            match
            for match in storage.find(pattern, loaded.folder, [excluded])
            if is_data(match) and not is_own(match.file.url, leads_there)
        ]
        if not matches:
            cause = "nothing matches but the build's own files"
            raise NotFoundError(cause, path=whole, remedy="Check the path")
        is_folder = not storage.is_pattern(pattern)
        for file, name, wildcards in matches:
            path = f"{storage.fixed_prefix(pattern)}{name}" if wildcards else pattern
            if is_folder and wildcards:  # x/7.bin pairs with y/7.csv
                wildcards = (os.path.splitext(storage.without_compression(name))[0],)
            found.setdefault(file.url, InputFile(file, path, name, 0, number, wildcards))
    inputs, seen = [], Counter[str]()
    for entry in sorted(found.values(), key=lambda entry: os.fsencode(entry.path)):
        inputs.append(
            entry._replace(duplicate_index=seen[entry.name]) if seen[entry.name] else entry
        )
        seen[entry.name] += 1
    return inputs


def pair_by_name(sources: Sequence[Sequence[InputFile]]) -> list[tuple[InputFile, ...]]:
    """One file of each source at a time, in the first source's order."""
    lone = all(len(files) == 1 for files in sources) and not all(f[0].wildcards for f in sources)
    if len(sources) == 1 or lone:
        return list(zip(*sources, strict=True))
    # Where wildcards alone do not tell files apart, their patterns' places in `paths` do.
    distinct = all(len({i.wildcards for i in files}) == len(files) for files in sources)
    keyed = [{(i.wildcards, distinct or i.pattern): i for i in files} for files in sources]
    for files, by_key in zip(sources, keyed, strict=True):
        for entry in files:
            key = entry.wildcards, distinct or entry.pattern
            lacking = [number for number, other in enumerate(keyed, 1) if key not in other]
            if lacking or by_key[key] is not entry:
                raise DataError(
                    f"no file of source {lacking[0]} pairs with it"
                    if lacking
                    else f"it and {by_key[key].path} would pair with the same file",
                    path=entry.file.url,
                    remedy="Files pair by the text that their wildcards matched: correct the "
                    'files or `paths`, or set pair = "order" to line up rows end to end',
                )
    return [tuple(by_key[key] for by_key in keyed) for key in keyed[0]]


def require_equal_rows(paths: Sequence[str], counts: Sequence[int]) -> None:
    for path, count in zip(paths, counts, strict=True):
        if count != counts[0]:
            raise DataError(
                f"it has {count:,} rows, but {paths[0]} has {counts[0]:,}",
                path=path,
                place=f"row {min(count, counts[0]) + 1}",
                remedy="Give sources that sit side by side the same number of rows",
            )


def require_unchanged(files: Sequence[storage.File]) -> None:
    def now(file: storage.File) -> str | None:
        try:
            return storage.stat(file.url).fingerprint
        except NotFoundError:
            return None

    threads = storage.requests_at_once(files[0].url) if files[1:] else 1
    for file, fingerprint in zip(files, map_ahead(now, files, threads), strict=True):
        if fingerprint != file.fingerprint:
            remedy = "Build again once it is complete"
            raise DataError("the file changed during the build", path=file.url, remedy=remedy)
