"""All that a build starts from, and the id of the version that it makes."""

import logging
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata

from tensorfmt import storage
from tensorfmt.digests import digest_of, key_of
from tensorfmt.errors import DataError, NotFoundError, UsageError
from tensorfmt.formats import registry
from tensorfmt.pipeline.options import BuildOptions
from tensorfmt.pipeline.planning.function_files import current_code
from tensorfmt.pipeline.planning.input_digests import InputDigests
from tensorfmt.pipeline.planning.inputs import (
    InputFile,
    Listing,
    changed_meanwhile,
    with_final_names,
)
from tensorfmt.pipeline.runner import pause
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.spec.recipe import ENCODER_REVISION, sql_library
from tensorfmt.spec.transforms.vocabulary import Vocab
from tensorfmt.spec.user_code import UserCode
from tensorfmt.versions.history import History, Sighting
from tensorfmt.versions.layout import VERSION_LENGTH, Layout
from tensorfmt.versions.manifest import InputEntry, Version, open_version, stored_version

# Their versions decide the stored bytes.
LIBRARIES = {
    "cramjam": metadata.version("cramjam"),
    "isal": metadata.version("isal"),
    "zlib": zlib.ZLIB_RUNTIME_VERSION,
}
POLL_SECONDS = 30

log = logging.getLogger("tensorfmt")


@dataclass(frozen=True)
class Inventory:
    loaded: LoadedSpec
    options: BuildOptions
    layout: Layout
    sighting: Sighting
    listing: Listing
    digests: InputDigests
    sources: Sequence[Sequence[InputFile]]
    lookups: Sequence[Sequence[InputFile]]
    token_files: Mapping[str, bytes]  # what vocabularies start from, by path
    code: UserCode
    frozen: Version | None
    current: Version | None
    parent: Version | None  # whose fitted state is carried on
    original: Version | None  # which is built again from its own fitted state
    key: str  # of all the above but the parent
    version: str

    def entries(self) -> list[InputEntry]:
        return [
            InputEntry(
                source=number,
                path=entry.path,
                bytes=entry.file.size,
                fingerprint=entry.file.fingerprint,
                name=entry.name,
                digest=entry.digest,
            )
            for number, inputs in enumerate([*self.sources, *self.lookups])
            for entry in inputs
        ]

    def check_again(self) -> bool:
        """Raises if an input has changed. True if none has been added either."""
        # Listing again is quicker, in a bucket, than asking for each file.
        listing = Listing(self.loaded)
        now = {
            i.file.url: i.file for inputs in (*listing.sources, *listing.lookups) for i in inputs
        }
        files = [entry.file for inputs in (*self.sources, *self.lookups) for entry in inputs]
        for file, closed in zip(files, storage.require_closed(files), strict=True):
            if not now.get(file.url) == closed == file:
                raise changed_meanwhile(file)
        return now.keys() == {file.url for file in files}


def take_inventory(loaded: LoadedSpec, options: BuildOptions) -> Inventory:
    spec, layout = loaded.spec, Layout(loaded.output)
    like = _like(options, layout)
    sighting, listing = _look(loaded) if like else _look_until_complete(loaded, options.wait)
    digests = InputDigests(layout)
    listed = [*listing.sources, *listing.lookups]
    found = _as_recorded(listed, like) if like else listed
    sources = [
        digests.add_to(with_final_names(source, inputs, loaded.folder))
        for source, inputs in zip(spec.sources_and_lookups, found, strict=True)
    ]
    if like:
        _require_recorded_content(sources, like)
    steps = [step for field in spec.fields.values() for step in field.transform or ()]
    paths = sorted({step.tokens for step in steps if isinstance(step, Vocab) and step.tokens})
    token_files = {path: _read_closed(storage.normalize(path, loaded.folder)) for path in paths}
    frozen = open_version(storage.normalize(spec.frozen, loaded.folder)) if spec.frozen else None
    inputs_key = key_of(
        spec.resolved(),
        [registry.load(source.format).revision for source in spec.sources_and_lookups],
        loaded.periods,
        [[entry.identity for entry in inputs] for inputs in sources],
        [digest_of(content) for content in token_files.values()],
        frozen and [entry.digest for entry in frozen.manifest.fitted.values()],
        frozen and frozen.manifest.recipe["fields"],
        ENCODER_REVISION,
        LIBRARIES | sql_library(spec),
    )
    current = stored_version(layout, sighting.current) if sighting.current else None
    carries = spec.carries and not options.refit and not like
    parent = (current or _lost_current(layout, sighting)) if carries else None
    code = current_code(
        loaded,
        layout,
        lambda code: _lineage(key_of(inputs_key, code.digest), parent, like, layout)[0],
    )
    key = key_of(inputs_key, code.digest)
    version, parent, original = _lineage(key, parent, like, layout)
    return Inventory(
        loaded,
        options,
        layout,
        sighting,
        listing,
        digests,
        sources[: len(spec.source)],
        sources[len(spec.source) :],
        token_files,
        code,
        frozen,
        current,
        parent,
        original,
        key,
        version,
    )


def _lineage(
    key: str, parent: Version | None, like: Version | None, layout: Layout
) -> tuple[str, Version | None, Version | None]:
    """The version's id, its parent, and the original that it repeats."""
    original = like
    if parent and parent.manifest.key == key:  # a repeated night
        original, earlier = parent, parent.manifest.parent
        parent = stored_version(layout, earlier) if earlier else None
    if original and original.manifest.key == key:
        return original.manifest.version, parent, original
    basis = original or parent
    version = key_of(key, basis.manifest.version, bool(like)) if basis else key
    return version[:VERSION_LENGTH], parent, original


def _look(loaded: LoadedSpec) -> tuple[Sighting, Listing]:
    return Sighting.take(Layout(loaded.output)), Listing(loaded)


def _look_until_complete(loaded: LoadedSpec, wait: float | None) -> tuple[Sighting, Listing]:
    """The newest day is awaited even where the window could do without it."""
    if wait is None:
        wait = loaded.spec.window.wait if loaded.spec.window else 0
    began, logged = time.monotonic(), ""
    while True:
        sighting, listing = _look(loaded)
        late, waited = listing.lateness(), time.monotonic() - began
        lacks_newest = bool(loaded.periods) and loaded.periods[-1] in listing.absent
        if late and waited >= wait:
            late.cause += f", after waiting {waited:,.0f} s" if wait else ""
            raise late
        if waited >= wait or not (late or lacks_newest):
            return sighting, listing
        if (absent := ", ".join(sorted(listing.absent))) != logged:
            log.warning("Waiting up to %.0f s for %s", wait - waited, logged := absent)
        pause(min(max(waited / 4, 0.5), POLL_SECONDS, wait - waited))


def _read_closed(url: str) -> bytes:
    storage.require_closed([storage.stat(url)])
    return storage.read_bytes(url)


def _lost_current(layout: Layout, sighting: Sighting) -> Version | None:
    """With no readable current version, fitting afresh would move ids without a word."""
    last = sighting.current or next(reversed(History(layout).versions), None)
    if last and not (found := stored_version(layout, last)):
        raise DataError(
            "the version whose ids are to be carried on cannot be read",
            path=layout.url(last),
            remedy="Roll back to an earlier one, or give new ids with `refit=True`",
        )
    return found if last else None


def _like(options: BuildOptions, layout: Layout) -> Version | None:
    if options.like is None:
        return None
    like = open_version(options.like)
    if options.refit:
        raise UsageError("`like` keeps the state that `refit` replaces", remedy="Give one of them")
    if storage.real(storage.parent(like.url)) == storage.real(layout.root):
        cause = "a version is built again in another place than its own"
        raise UsageError(cause, path=layout.root, remedy="Name one with `output=...`")
    return like


def _as_recorded(sources: Sequence[Sequence[InputFile]], like: Version) -> list[list[InputFile]]:
    """Without the files that came later."""
    found = {(n, entry.path) for n, inputs in enumerate(sources) for entry in inputs}
    recorded = {(entry.source, entry.path) for entry in like.manifest.inputs}
    for source, path in sorted(recorded - found):
        if source < len(sources):
            cause = f"{like.url} was built from this file, which the spec no longer finds"
            raise NotFoundError(cause, path=path, remedy="Restore it, or correct `paths`")
    return [[i for i in inputs if (n, i.path) in recorded] for n, inputs in enumerate(sources)]


def _require_recorded_content(sources: Sequence[Sequence[InputFile]], like: Version) -> None:
    recorded = {entry.path: entry.digest for entry in like.manifest.inputs if entry.digest}
    for entry in (entry for inputs in sources for entry in inputs):
        then = recorded.get(entry.path, entry.digest)
        # Digests of two kinds, from two kinds of store, cannot be compared.
        if then != entry.digest and then.partition(":")[0] == entry.digest.partition(":")[0]:
            cause = f"it has changed since {like.url} was built from it"
            raise DataError(cause, path=entry.file.url, remedy="Restore it")
