"""manifest.json, which lists all that a version holds. docs/layout.md describes every key."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import pyarrow as pa
import pydantic
from pydantic import NonNegativeInt

from tensorfmt import storage
from tensorfmt.digests import digest_of, key_of
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.formats import schema
from tensorfmt.parallel import cached
from tensorfmt.versions.layout import MANIFEST, VERSION, Layout

FORMAT_VERSION = 1
RESTORE = "Run `tensorfmt build --verify` on its spec, or restore the file from a copy"


class _Model(pydantic.BaseModel, frozen=True, defer_build=True):
    """Keys that a later release adds are passed over."""


class Entry(_Model, frozen=True):
    # No step starts with a dot, so a path cannot lead out of the version.
    path: Annotated[str, pydantic.Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]
    rows: NonNegativeInt
    bytes: NonNegativeInt
    digest: str


class SplitFiles(_Model, frozen=True):
    rows: NonNegativeInt
    records: list[Entry]
    index: list[Entry]
    batches: list[Entry]

    @pydantic.model_validator(mode="after")
    def _counts_agree(self) -> "SplitFiles":
        counts = [entry.rows for entry in self.records]
        others = [
            [entry.rows for entry in files] for files in (self.index, self.batches or self.index)
        ]
        if sum(counts) != self.rows or others != [counts, counts]:
            raise ValueError("the row counts disagree")
        return self


class InputEntry(_Model, frozen=True):
    source: int
    path: str
    bytes: int
    fingerprint: str
    # Version 0.2.0 did not record these.
    name: str | None = None
    digest: str | None = None


class UnitEntry(_Model, frozen=True):
    """One unit of work. The last two are set where fitted state is carried."""

    key: str  # of the rows that it reads
    split: str | None
    period: str
    inputs: list[NonNegativeInt]  # positions in the manifest's `inputs`
    summary: str | None = None  # the path of one of the manifest's `summaries`
    state: str | None = None  # a hash of the fitted state that it was built with
    ids: dict[str, NonNegativeInt] = {}  # each vocabulary's tokens at that time


class CountedFile(_Model, frozen=True):
    key: str  # of the rows that were counted
    path: str
    digest: str


class Tally(_Model, frozen=True):
    """What some files added to the vocabularies' counts."""

    period: str
    files: list[CountedFile]
    counts: list[Entry]


class WindowEntry(_Model, frozen=True):
    first: str
    last: str
    absent: list[str]


class Manifest(_Model, frozen=True):
    format_version: int = FORMAT_VERSION
    version: str
    content_digest: str = ""
    fields: list[dict[str, Any]] = pydantic.Field(alias="schema")
    rows_read: int
    rows_written: int
    rows_rejected: int
    missing: dict[str, int]
    splits: dict[str, SplitFiles]
    rejected: list[Entry]
    fitted: dict[str, Entry]
    spec: dict[str, Any]
    recipe: dict[str, Any]
    inputs: list[InputEntry]
    # Version 0.2.0 did not record the rest.
    rows_filtered: int = 0
    lookups: list[dict[str, Any]] = []  # each one's name, and the rows looked up and matched
    key: str | None = None  # of the spec and the inputs, which `version` follows from
    recipe_key: str | None = None
    parent: str | None = None
    variables: dict[str, str] = {}
    date: str | None = None
    window: WindowEntry | None = None
    libraries: dict[str, str] = {}
    summaries: list[Entry] = []
    units: list[UnitEntry] = []
    tallies: list[Tally] = []
    departed: list[str] = []  # days, or else keys of files, that were counted and have no tally

    def _data_entries(self) -> Iterator[Entry]:
        for files in self.splits.values():
            yield from (*files.records, *files.index, *files.batches)
        yield from self.fitted.values()

    def entries(self) -> Iterator[Entry]:
        yield from (*self._data_entries(), *self.rejected, *self.summaries)
        yield from (entry for tally in self.tallies for entry in tally.counts)

    def digest(self) -> str:
        """Covers the schema and the data, and nothing that tells where they were made."""
        files = [(e.path, e.rows, e.bytes, e.digest) for e in self._data_entries()]
        return f"xxh3_128:{key_of(self.fields, files)}"

    def to_bytes(self) -> bytes:
        sealed = self.model_copy(update={"content_digest": self.digest()})
        return sealed.model_dump_json(indent=1, by_alias=True).encode() + b"\n"


@dataclass(frozen=True)
class Version:
    """One version's folder and its manifest."""

    url: str
    manifest: Manifest

    @cached
    def schema(self) -> pa.Schema:
        return schema.from_json(self.manifest.fields, storage.join(self.url, MANIFEST))

    def url_of(self, entry: Entry) -> str:
        return storage.join(self.url, entry.path)


def read_entry(folder: str, entry: Entry) -> bytes:
    """A small listed file, checked against its digest."""
    url = storage.join(folder, entry.path)
    data = storage.read_bytes(url)
    if digest_of(data) != entry.digest:
        cause = f"its digest is {digest_of(data)}, not the recorded {entry.digest}"
        raise DataError(cause, path=url, remedy=RESTORE)
    return data


def read_version(folder: str) -> Version:
    url = storage.join(folder, MANIFEST)
    try:
        plain = json.loads(storage.read_bytes(url))
        if plain["format_version"] > FORMAT_VERSION:
            cause = f"its format version is {plain['format_version']}, and this is {FORMAT_VERSION}"
            raise DataError(cause, path=url, remedy="Upgrade tensorfmt")
        manifest = Manifest.model_validate(plain)
    except pydantic.ValidationError as malformed:
        first = malformed.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise DataError(first["msg"].lower(), path=url, place=place, remedy=RESTORE) from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise DataError("this is not a whole manifest", path=url, remedy=RESTORE) from None
    if manifest.digest() != manifest.content_digest:
        raise DataError("its entries do not give its content_digest", path=url, remedy=RESTORE)
    return Version(folder, manifest)


def parse_latest(content: bytes, url: str) -> str:
    try:
        version: str = json.loads(content)["version"]
        if VERSION.fullmatch(version):
            return version
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise DataError("it names no version", path=url, remedy="Delete it and build again")


def latest_id(layout: Layout) -> str | None:
    try:
        return parse_latest(storage.read_bytes(layout.latest), layout.latest)
    except NotFoundError:
        return None


def stored_version(layout: Layout, version: str) -> Version | None:
    """None also where the manifest is damaged, so that a build writes it again."""
    with suppress(NotFoundError, DataError):
        return read_version(layout.url(version))
    return None


def current_version(layout: Layout) -> Version | None:
    version = latest_id(layout)
    return stored_version(layout, version) if version else None


def find_version(location: storage.Location) -> Version | None:
    """A dataset's current version, or the version whose folder or manifest is named."""
    url = storage.normalize(location)
    if os.path.basename(url) in (MANIFEST, "latest.json"):
        url = storage.parent(url)
    try:
        version = latest_id(Layout(url))
    except storage.DeniedError:  # without the right to list, S3 denies what is missing
        with suppress(storage.DeniedError):
            return read_version(url)
        raise
    if version:
        return read_version(storage.join(url, version))
    return read_version(url) if storage.exists(storage.join(url, MANIFEST)) else None


def open_version(location: storage.Location) -> Version:
    if version := find_version(location):
        return version
    remedy = "Name a build's output folder, or one version in it"
    raise NotFoundError(
        "no dataset is published here", path=storage.normalize(location), remedy=remedy
    )
