"""Reads a built dataset, from a disk or a bucket."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import Array, no_rows
from tensorfmt.errors import Error, UsageError, suggest
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.reading import display
from tensorfmt.reading.arrays import Ragged, sample_at, stack_batch
from tensorfmt.reading.cache import DiskCache
from tensorfmt.reading.chunks import FIRST, Chunks, Shard
from tensorfmt.reading.epoch import WINDOW_BYTES, Epoch, EpochOptions
from tensorfmt.reading.schedule import Uneven
from tensorfmt.recordio import Records
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.versions.manifest import Version, find_version, open_version

PATIENCE_SECONDS = 600
_SHOWN_SAMPLES = 3


def _shards(versions: Sequence[Version], split: str) -> list[Shard]:
    shards = []
    for version in versions:
        if (files := version.manifest.splits.get(split)) is None:
            remedy = suggest(split, version.manifest.splits)
            raise UsageError(f"there is no split {split!r}", path=version.url, remedy=remedy)
        shards += [
            Shard(version.url, *pair) for pair in zip(files.records, files.index, strict=True)
        ]
    return shards


class Dataset:
    """One split of one or more versions. It stays on them, and can be pickled and forked.

    ``url`` is the first version's folder. ``shards`` and ``batch_files`` are the files' URLs.
    """

    def __init__(
        self,
        versions: Version | Sequence[Version],
        split: str,
        fields: Sequence[str] | None = None,
        cache: DiskCache | None = None,
        patience: float = PATIENCE_SECONDS,
        stores: storage.KeptStores | None = None,
    ) -> None:
        self._versions = versions = [versions] if isinstance(versions, Version) else list(versions)
        self._cache, self._patience = cache, patience
        self._stores = stores or storage.KeptStores([version.url for version in versions])
        self.url, self.split = versions[0].url, split
        self.version = "+".join(version.manifest.version for version in versions)
        self.fields = [fields] if isinstance(fields, str) else fields
        self.codec = codec = SampleCodec(versions[0].schema)
        self.schema = codec.schema if self.fields is None else codec.schema_of(self.fields)
        self.chunks = Chunks(_shards(versions, split), cache, patience, self._stores)
        self.chunk_bytes: int = max(v.manifest.spec["shards"]["chunk"] for v in versions)
        self.shards = [shard.url for shard in self.chunks.shards]
        self.batch_files = [v.url_of(e) for v in versions for e in v.manifest.splits[split].batches]
        self._rows = sum(shard.records.rows for shard in self.chunks.shards)
        self._last: tuple[int, Records | None] = 0, None  # after the first one's position

    def __reduce__(self) -> tuple[Any, ...]:
        versions = [Version(version.url, version.manifest) for version in self._versions]
        return Dataset, (
            versions,
            self.split,
            self.fields,
            self._cache,
            self._patience,
            self._stores,
        )

    @property
    def _title(self) -> str:
        others = f" and {len(self._versions) - 1} more" * (len(self._versions) > 1)
        return f"{self.url}{others}, split {self.split}: {len(self):,} rows"

    def __repr__(self) -> str:
        return display.as_line(self._title, self.schema)

    def _repr_html_(self) -> str:
        samples, glance = [], copy(self)
        glance.chunks = self.chunks.without_patience()
        with suppress(Error):  # the fields can still be shown
            rows = glance.take(range(min(len(self), _SHOWN_SAMPLES)))
            samples = [sample_at(rows, row) for row in range(len(rows))]
        return display.as_html(self._title, self.schema, samples)

    def __arrow_c_schema__(self) -> Any:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """All rows in their stored order, for pyarrow, polars, DuckDB and the like."""
        reader = pa.RecordBatchReader.from_batches(self.schema, self.arrow_batches())
        return reader.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, where: int | slice | Sequence[int] | Array) -> dict[str, Any]:
        """One sample; or, for several positions, the samples stacked as in ``batches``."""
        if isinstance(where, str):
            raise TypeError(f"a dataset is indexed by position. Write data[:][{where!r}]")
        if isinstance(where, slice):
            return stack_batch(self.take(np.arange(*where.indices(len(self)))))
        if np.ndim(where):
            return stack_batch(self.take(where))  # type: ignore[arg-type]
        return sample_at(self.take([operator.index(where)]), 0)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (sample_at(b, row) for b in self.arrow_batches() for row in range(len(b)))

    def take(self, positions: Sequence[int] | Array) -> pa.RecordBatch:
        """These rows in this order, fetching only the chunks that hold them."""
        wanted = np.asarray(positions)
        if not wanted.size:
            return no_rows(self.schema)
        if wanted.dtype.kind not in "iu" or wanted.ndim != 1:
            raise TypeError("positions are a flat sequence of integers")
        if not -len(self) <= int(wanted.min()) <= int(wanted.max()) < len(self):
            raise IndexError(f"a position is outside the split's {len(self):,} rows")
        wanted = wanted.astype(np.int64) % len(self)
        first, records = self._last  # neighbours are often asked for one by one
        if records and first <= int(wanted.min()) and int(wanted.max()) < first + len(records):
            return self.decode(records, wanted - first)
        order = np.argsort(wanted, kind="stable")
        table = self.chunks.table(wanted)
        numbers = np.searchsorted(table[:, FIRST], wanted[order], side="right") - 1
        needed, starts = np.unique(numbers, return_index=True)
        by_chunk = np.split(wanted[order], starts[1:])
        spans = [range(rows[0], rows[-1] + 1) for rows in by_chunk]
        found = self.chunks.read_rows(table[needed], spans, self.codec.record_bytes)
        parts = []
        for rows, (first, records) in zip(by_chunk, found, strict=True):
            parts.append(self.decode(records, rows - first))
            self._last = first, records
        batch = pa.concat_batches(parts)
        return batch if (np.diff(order) > 0).all() else batch.take(np.argsort(order))

    def decode(self, records: Records, rows: Array | None = None) -> pa.RecordBatch:
        """The chosen fields of stored records."""
        return self.codec.decode(records, self.url, self.fields, rows)

    def arrow_batches(self) -> Iterator[pa.RecordBatch]:
        """All rows in their stored order, a chunk at a time."""
        for records in self.chunks.read(self.chunks.table()):
            yield self.decode(records)

    def vocabulary(self, name: str) -> list[str | None]:
        """The tokens of a field's vocabulary, or of a shared one: ``[i]`` is id i's.

        Padding and the unknown token are None. Ids that no token has yet are left out.
        """
        from tensorfmt.reading.ids import vocabulary  # loads every transform

        with self._stores.in_use():
            return vocabulary(self._versions, name)

    def batches(
        self,
        size: int,
        *,
        seed: int | None = None,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        uneven: Uneven = "error",
        ragged: Ragged = "offsets",
        window: int | str = WINDOW_BYTES,
        state: Mapping[str, Any] | None = None,
    ) -> Epoch:
        """One epoch of NumPy batches: shuffled if there is a ``seed``, and resumed from ``state``.

        Ranks get disjoint samples and equally many batches. Where smaller last batches cannot
        achieve that, ``uneven`` must say whether to drop or to repeat samples.
        """
        given = {"size": size, "seed": seed, "epoch": epoch, "rank": rank, "world_size": world_size}
        return Epoch(
            self,
            EpochOptions.parse(given | {"uneven": uneven, "ragged": ragged, "window": window}),
            state,
        )


def open_dataset(
    location: storage.Location | Sequence[storage.Location],
    split: str = ONLY_SPLIT,
    fields: Sequence[str] | None = None,
    *,
    cache: storage.Location | None = None,
    cache_size: int | str | None = None,
    patience: float = PATIENCE_SECONDS,
) -> Dataset:
    """Open a dataset's current version, or the one that ``location`` names; or several as one.

    ``cache`` is a local folder that keeps up to ``cache_size`` of what is read; by default, half
    of the disk's free space. Once open, reading outlasts an outage of ``patience`` seconds.
    """
    locations: list[Any] = (
        [location] if isinstance(location, str | os.PathLike | Dataset) else list(location)
    )
    if not all(isinstance(each, str | os.PathLike) for each in locations):
        remedy = "Give paths or URLs; an open dataset's is its `url`"
        raise UsageError("a dataset is opened by its location", remedy=remedy)
    if not isinstance(cache, str | os.PathLike | None):
        raise UsageError(f"`cache` cannot be {cache!r}", remedy="Name a folder with `cache=...`")
    if not locations:
        raise UsageError("the list of datasets is empty", remedy="Name at least one")
    if cache is None and cache_size is not None:
        raise UsageError("`cache_size` needs a cache", remedy="Name a folder with `cache=...`")
    if not (isinstance(patience, int | float) and patience >= 0):
        raise UsageError(f"`patience` cannot be {patience!r}", remedy="Give 0 or more seconds")
    versions = list(map(open_version, locations))
    digests = [shard.records.digest for shard in _shards(versions, split)]
    kept = None if cache is None else DiskCache(cache, cache_size, digests)
    dataset = Dataset(versions, split, fields, kept, patience)
    if len(versions) > 1:
        from tensorfmt.reading.ids import require_agreement  # loads every transform

        require_agreement(versions, dataset.schema.names)
    return dataset


def dataset_at(path: str) -> Version | None:
    """For commands that take datasets and files alike."""
    return None if "*" in path else find_version(path)


def files_of(path: str, split: str | None) -> str | list[str]:
    """The shards of a split if ``path`` is a dataset, and otherwise ``path`` itself."""
    if version := dataset_at(path):
        return Dataset(version, split or ONLY_SPLIT).shards
    if split:
        raise UsageError("this is not a dataset", path=path, remedy="Leave `split=...` out")
    return path
