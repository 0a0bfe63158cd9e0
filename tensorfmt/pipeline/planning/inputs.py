"""Lists a spec's input files and names them, reading none of them."""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tensorfmt import storage
from tensorfmt.errors import DataError, LateError, NotFoundError
from tensorfmt.formats.sourcing.sources import is_data
from tensorfmt.parallel import map_ahead
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.spec.source import Source
from tensorfmt.spec.variables import fill_period, has_period
from tensorfmt.spec.window import periods_in
from tensorfmt.versions.layout import Layout

_NAMED_PERIODS = 5


class InputFile(NamedTuple):
    file: storage.File
    path: str  # as the spec would write it
    name: str  # below the source's root
    duplicate_index: int  # how many earlier files of the source have that name
    pattern: int  # its position in `paths`
    wildcards: tuple[str, ...]
    period: str = ""  # its day or hour in the window
    undated: str = ""  # the URL of its pattern's fixed prefix, where {date} is a wildcard too
    digest: str = ""  # of its content, once the inventory is taken

    @property
    def identity(self) -> tuple[str, str, int, str]:
        return self.path, self.name, self.duplicate_index, self.digest


class Listing:
    """The files that a spec's patterns match at this moment."""

    def __init__(self, loaded: LoadedSpec) -> None:
        self._loaded, self._layout = loaded, Layout(loaded.output)
        self._real = Layout(storage.real(loaded.output))
        self._real_folder = functools.cache(storage.real)
        self.left_out: dict[str, str] = {}  # the reason, by URL
        self.absent: dict[str, NotFoundError] = {}  # by period
        self._lookup_urls: set[str] = set()  # which a source's wildcards leave out
        self.lookups = [self._files_of(lookup, ()) for lookup in loaded.spec.lookup or ()]
        self._lookup_urls = {entry.file.url for inputs in self.lookups for entry in inputs}
        found = [self._files_of(source, loaded.periods) for source in loaded.spec.source]
        self.sources = [[i for i in inputs if i.period not in self.absent] for inputs in found]

    def lateness(self) -> LateError | None:
        """What to raise if the window cannot do without its absent days."""
        spec, periods = self._loaded.spec, sorted(self.absent)
        if not (spec.window and periods):
            return None
        ranges = (spec.split and spec.split.days) or {"": ":"}
        needed = (periods_in(ends, self._loaded.periods) for ends in ranges.values())
        empties_a_split = any(own and set(own) <= set(periods) for own in needed)
        if len(periods) <= spec.window.missing and not empties_a_split:
            return None
        named, more = periods[-_NAMED_PERIODS:], len(periods) - _NAMED_PERIODS
        which = ", ".join(named) + (f" and {more:,} earlier" if more > 0 else "")
        unit, last = spec.window.unit, self.absent[periods[-1]]
        subject = f"{unit}s {which} are" if periods[1:] else f"{unit} {which} is"
        allowing = "" if empties_a_split else ", or raise [window] missing"
        return LateError(
            f"the {subject} late or not ready: {last.cause}",
            path=last.path,
            remedy=f"Build again once the data is there{allowing}",
        )

    def require_window(self) -> None:
        if late := self.lateness():
            raise late

    def _files_of(self, source: Source, periods: Sequence[str]) -> list[InputFile]:
        def find(wanted: tuple[int, str]) -> list[InputFile]:
            try:
                return list(self._matches(source, *wanted))
            except NotFoundError as nothing:
                if not periods:
                    raise
                self.absent.setdefault(wanted[1], nothing)
                return []

        wanted = [(n, period) for period in periods or [""] for n in range(len(source.paths))]
        threads = storage.requests_at_once(storage.normalize(source.paths[0], self._loaded.folder))
        found: dict[str, InputFile] = {}
        for inputs in map_ahead(find, wanted, threads if wanted[1:] else 1):
            for entry in inputs:
                found.setdefault(entry.file.url, entry)
        return sorted(found.values(), key=_SORT_KEYS[source.sort or "bytewise"])

    def _matches(self, source: Source, number: int, period: str) -> Iterator[InputFile]:
        template, folder = source.paths[number], self._loaded.folder
        if url := self._loaded.memory.urls.get(template):
            yield InputFile(storage.stat(url), template, "data", 0, number, ())
            return
        pattern = fill_period(template, period) if period else template
        whole = storage.normalize(pattern, folder)
        # Inputs may lie in the output folder, if the pattern itself leads there.
        leads_there = f"{storage.real(whole)}/".startswith(self._real.url(""))
        excluded = self._layout.work() if leads_there else self._layout.root
        matches = [
            match
            for match in storage.find(pattern, folder, [excluded], on_left_out=self._leave_out)
            if is_data(match)
            and not self._is_own(match.file.url, leads_there)
            and not (match.wildcards and match.file.url in self._lookup_urls)
        ]
        if source.ready:
            ready = fill_period(source.ready, period) if period else source.ready
            markers = _require_ready(ready, template, pattern, matches)
            matches = [match for match in matches if match.file.url not in markers]
        if not matches:
            raise NotFoundError("no data file matches", path=whole, remedy="Check the path")
        is_folder = not storage.is_pattern(pattern)
        root = storage.fixed_prefix(fill_period(template, None)) if period else None
        undated = self._loaded.undated.get(template)
        undated = "" if undated is None else storage.join(storage.normalize(undated, folder), "")
        for file, name, wildcards in matches:
            path = f"{storage.fixed_prefix(pattern)}{name}" if wildcards else pattern
            if is_folder and wildcards:  # x/7.bin pairs with y/7.csv
                wildcards = (os.path.splitext(storage.without_compression(name))[0],)
            if root is not None:
                name, wildcards = path.removeprefix(root), (period, *wildcards)
            yield InputFile(file, path, name, 0, number, wildcards, period, undated)

    def _leave_out(self, url: str, reason: str) -> None:
        self.left_out[url] = reason

    def _is_own(self, url: str, by_name_only: bool) -> bool:
        folder, _, name = url.rpartition("/")
        place = f"{self._real_folder(folder or '/')}/{name}"  # a link may lead to the output
        inside = place.startswith(self._real.url(""))
        return url == self._loaded.url or (inside and (not by_name_only or self._real.owns(place)))


def _require_ready(
    ready: str, template: str, pattern: str, matches: Sequence[storage.Match]
) -> set[str]:
    """The markers' URLs. One lies in each file's folder or above it, but not above the day's."""
    exists, markers = functools.cache(storage.exists), set()
    fixed = storage.fixed_prefix(pattern)
    top = template.rpartition("{")[0].count("/") + 1 if has_period(template) else fixed.count("/")
    for file, name, wildcards in matches:
        depth = f"{fixed}{name}".count("/") if wildcards else pattern.count("/")
        folders = [storage.parent(file.url)]
        for _ in range(depth - top):
            folders.insert(0, storage.parent(folders[0]))
        urls = [storage.join(folder, ready) for folder in folders]
        if not any(map(exists, urls)):
            remedy = "Build again once it is there, or correct `ready`"
            raise NotFoundError("the `ready` file is not there", path=urls[0], remedy=remedy)
        markers.update(urls)
    return markers


def numeric_order(path: str) -> list[Any]:
    """A sort key under which p2 comes before p10."""
    parts = re.split(rb"(\d+)", os.fsencode(path))
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


_SORT_KEYS: dict[str, Callable[[InputFile], Any]] = {
    "bytewise": lambda entry: (entry.period, os.fsencode(entry.path)),
    "numeric": lambda entry: (entry.period, numeric_order(entry.path), entry.path),
    "listed": lambda entry: (entry.period, entry.pattern, os.fsencode(entry.path)),
}


def with_final_names(source: Source, inputs: Sequence[InputFile], folder: str) -> list[InputFile]:
    """Named below `root`; or else below their pattern's fixed prefix, if that tells them apart."""
    roots = [storage.join(storage.normalize(root, folder), "") for root in source.root or ()]
    roots.sort(key=len, reverse=True)
    names = [entry.name for entry in inputs]
    if len(set(names)) < len(names):
        prefixes = list({i.undated or i.file.url.removesuffix(i.name) for i in inputs})
        common = os.path.commonprefix(prefixes).rpartition("/")[0]  # noqa: RUF071 - URLs too
        names = [i.file.url[len(common) + 1 :] if common.strip("/") else i.path for i in inputs]
    named, seen = [], Counter[str]()
    for entry, name in zip(inputs, names, strict=True):
        url = entry.file.url
        name = next((url[len(root) :] for root in roots if url.startswith(root)), name)
        named.append(entry._replace(name=name, duplicate_index=seen[name]))
        seen[name] += 1
    return named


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
    if file := storage.first_changed(files):
        raise changed_meanwhile(file)


def changed_meanwhile(file: storage.File) -> DataError:
    remedy = "Build again once it is complete"
    return DataError("the file changed during the build", path=file.url, remedy=remedy)
