"""What every task of a build is given, and what it gives back."""

import functools
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.digests import key_of, strict_json
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.formats import registry
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.parallel import cached
from tensorfmt.pipeline.planning.inventory import LIBRARIES
from tensorfmt.pipeline.planning.units import Unit
from tensorfmt.spec.field_plan import States
from tensorfmt.spec.recipe import Recipe
from tensorfmt.spec.slotting import Slotting, stored_schema
from tensorfmt.versions.fitted import WAITING, load_state
from tensorfmt.versions.layout import MANIFEST, part_path
from tensorfmt.versions.leases import Lease
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import Entry, read_version
from tensorfmt.versions.seals import value_checks


class PartFile(NamedTuple):
    """A numbered file of the version."""

    kind: str
    split: str
    part: int
    rows: int
    bytes: int
    digest: str
    checked: str = ""  # its fingerprint when this build read it back, or a seal vouched for it

    @property
    def path(self) -> str:
        return part_path(self.kind, self.split, self.part)

    @property
    def entry(self) -> Entry:
        return Entry(path=self.path, rows=self.rows, bytes=self.bytes, digest=self.digest)


class Staged(NamedTuple):
    """A file of one split's records that wait for the shuffle. ``staging`` gives its layout."""

    split: str
    name: str
    slices: int  # of all keys
    first: int  # the first slice that it holds
    end: int
    buckets: int
    record_bytes: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class UnitResult:
    """One unit's results so far."""

    files: tuple[PartFile, ...] = ()
    rows_read: int = 0
    missing: Mapping[str, int] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)  # as `UnitSamples` gives them
    staged: tuple[Staged, ...] = ()
    reused: bool = False  # whether its shards were taken over
    new_batches: bool = False
    lacks_staging: bool = False  # a shuffled shard was not made, since staged files are gone
    label: str = ""


_cached_state = functools.lru_cache(maxsize=64)(load_state)
_loading_states = threading.Lock()  # or each worker would load a large vocabulary for itself


@functools.lru_cache(maxsize=2)
def _recorded_digests(manifest: storage.File) -> dict[str, str]:
    entries = read_version(storage.parent(manifest.url)).manifest.entries()
    return {entry.path: entry.digest for entry in entries}


@dataclass(frozen=True)
class BuildJob:
    recipe: Recipe
    lease: Lease
    fitted: Mapping[str, Entry] = field(default_factory=dict)
    fitted_in: str | None = None  # the folder that holds them, if not the version's own
    verify: bool = False  # whether files are read back even if a seal vouches for them
    threads: int = 1  # for reading one unit
    known_ids: Mapping[str, int] = field(default_factory=dict)  # limits on vocabularies
    formats: registry.Registrations = field(default_factory=registry.Registrations)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def folder(self) -> str:
        return self.lease.layout.url(self.lease.version)

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.lease.layout, self.lease.scratch)

    @property
    def is_fitted(self) -> bool:
        return self.fitted.keys() >= self.recipe.fitted_steps.keys()

    @cached
    def states(self) -> States:
        steps, folder = self.recipe.fitted_steps, self.fitted_in or self.folder
        with _loading_states:
            states = {
                n: _cached_state(steps[n], folder, e) for n, e in self.fitted.items() if n in steps
            }
        return states | {n: states[n]._replace(known=ids) for n, ids in self.known_ids.items()}

    @cached
    def fitted_key(self) -> str:
        return key_of(sorted((name, entry.digest) for name, entry in self.fitted.items()))

    def spread_over(self, workers: int, units: int) -> "BuildJob":
        """With fewer units than workers, the idle ones help to read."""
        return replace(self, threads=workers // units) if 0 < 2 * units <= workers else self

    def as_seen_by(self, unit: Unit) -> "BuildJob":
        """With the vocabularies as small as they were when the unit was first built."""
        if unit.state is None or unit.state.key == self.fitted_key:
            return self
        return replace(self, known_ids=unit.state.ids)

    @cached
    def value_checks(self) -> list[Any]:
        return value_checks(strict_json(self.recipe.spec.checks.model_dump(mode="json")))

    @cached
    def schema(self) -> pa.Schema:
        """Until all is fitted, only the fields that need nothing more have their true `dim`."""
        blank = {} if self.is_fitted else self.recipe.blank_states()
        return stored_schema(self.recipe, {**blank, **self.states})

    @cached
    def codec(self) -> SampleCodec:
        return SampleCodec(self.schema)

    @cached
    def slotting(self) -> Slotting:
        return Slotting(self.recipe, self.schema)

    @property
    def packing(self) -> list[Any]:
        """All that decides a file's bytes, given its records."""
        shards = self.recipe.spec.shards
        return [shards.compression, shards.chunk, LIBRARIES]

    def unit_key(self, unit: Unit, *purpose: Any) -> str:
        """It leaves out the unit's split and number, which change as a window slides."""
        fitted = unit.state.key if unit.state else self.fitted_key
        return key_of(self.recipe.fingerprint, fitted, unit.key, unit.split is None, purpose)

    def url(self, path: str) -> str:
        return storage.join(self.folder, path)

    @contextmanager
    def create(self, kind: str, split: str, part: int) -> Iterator[storage.Sink]:
        path = part_path(kind, split, part)
        with storage.create(self.url(path), scratch=self.lease.scratch) as sink:
            yield sink
            self.lease.require_alive()
            self.require_recorded(path, sink.digest)

    def require_recorded(self, path: str, digest: str) -> None:
        """Asked for each file, since another build may publish this version at any moment."""
        try:
            recorded = _recorded_digests(storage.stat(self.url(MANIFEST)))
        except (NotFoundError, DataError):
            return
        if recorded.get(path) != digest:
            raise DataError(
                "building it again gives other bytes, and a published version never changes",
                path=self.url(path),
                remedy="Check that the spec's functions give the same result every time",
            )

    def store(self, kind: str, split: str, part: int, rows: int, data: storage.Bytes) -> PartFile:
        with self.create(kind, split, part) as sink:
            sink.write(data)
        return PartFile(kind, split, part, rows, sink.size, sink.digest)

    def store_state(self, name: str, rows: int, data: storage.Bytes) -> Entry:
        names = list(self.recipe.fitted_steps)
        part = names.index(name.removeprefix(WAITING)) + len(names) * name.startswith(WAITING)
        return self.store("fitted", "", part, rows, data).entry
