"""The ``.idx`` beside a ``.rec``: for each record a line of a key, a tab and its byte offset."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.formats.base import Target
from tensorfmt.formats.mxnet.header import Headers
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.recordio import Chunk, Loss, SalvageReport, read_chunks

_REMEDY = "Restore both files, rebuild the index with `tensorfmt reindex`, or set index=false"
_LINES_AT_ONCE = 1 << 16
_TYPES = {"key": pa.string(), "offset": pa.int64()}


def index_url(url: str) -> str:
    return (url[:-4] if url.lower().endswith(".rec") else url) + ".idx"


def index_of(url: str) -> storage.File | None:
    try:
        return storage.stat(index_url(url))
    except NotFoundError:
        return None


def joined_integers(parts: list[Array]) -> Array:
    return np.concatenate([np.empty(0, np.int64), *parts], dtype=np.int64, casting="unsafe")


class Index(NamedTuple):
    """An ``.idx`` file, sorted by offset. Keys are text, since MXNet allows any."""

    url: str
    keys: pa.Array
    offsets: Array

    @classmethod
    def read(cls, file: storage.File) -> "Index":
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(storage.read_bytes(file.url) or b"\n"),
                pyarrow.csv.ReadOptions(column_names=list(_TYPES), use_threads=False),
                pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=_TYPES, null_values=[]),
            ).sort_by("offset")
        except pa.ArrowInvalid:
            cause = "a line is not a key, a tab and an offset"
            raise DataError(cause, path=file.url, remedy=_REMEDY) from None
        keys, offsets = (column.combine_chunks() for column in table.columns)
        if len(keys.unique()) < len(keys):
            cause = "two lines have the same key, so that one record is hidden"
            raise DataError(cause, path=file.url, remedy=_REMEDY)
        return cls(file.url, keys, columns.to_numpy(offsets))

    def check(self, starts: Array, first: int, size: int) -> None:
        """``starts`` are those of all the records between bytes ``first`` and ``size``."""
        listed = self.offsets[self.offsets.searchsorted(first) if first else 0 :]
        if np.array_equal(listed, starts):
            return
        if np.array_equal(listed[listed < size], starts):
            cause = f"it lists {len(listed) - len(starts):,} records past the end of their file"
            remedy = "Copy the .rec file again, or keep what is left with `tensorfmt salvage`"
            raise DataError(cause, path=self.url, remedy=remedy)
        if len(stray := np.setdiff1d(listed, starts)):
            cause = f"it lists a record at byte {stray[0]}, where none starts"
        elif len(missed := np.setdiff1d(starts, listed)):
            cause = f"it lacks the record at byte {missed[0]}"
        else:
            cause = "it lists a record twice"
        raise DataError(cause, path=self.url, remedy=_REMEDY)

    def keys_at(self, starts: Array) -> pa.Array | None:
        """The keys of the records at these offsets, or None if the index lacks one."""
        if not np.isin(starts, self.offsets).all():
            return None
        return self.keys.take(columns.from_numpy(self.offsets.searchsorted(starts)))


def write_lines(sink: storage.Sink, keys: pa.Array, offsets: Array) -> None:
    for first in range(0, len(keys), _LINES_AT_ONCE):
        part = slice(first, first + _LINES_AT_ONCE)
        key, offset = (c.cast(pa.string()) for c in (keys[part], columns.from_numpy(offsets[part])))
        bounds, text = columns.text_buffers(
            pc.binary_join_element_wise(key, "\t", offset, "\n", "")
        )
        sink.write(text[bounds[0] : bounds[-1]].data)


class Collector:
    """Each record's offset and id, for a new index."""

    def __init__(self) -> None:
        self.starts: list[Array] = []
        self._ids: list[Array] = []

    def add(self, chunk: Chunk) -> None:
        if chunk.dialect == "mxnet" and chunk.starts is not None:
            headers = Headers(chunk.records)
            self.starts.append(chunk.starts)
            self._ids.append(np.where(headers.whole, headers.fields["id"].view(np.int64), -1))

    def keys(self, old: Index | None, kept: Array | slice = slice(None)) -> pa.Array:
        """The old keys if none is missing, else the ids if they can serve, else 0, 1, 2..."""
        if old and (keys := old.keys_at(joined_integers(self.starts)[kept])) is not None:
            return keys
        ids = joined_integers(self._ids)[kept]
        usable = ids.min(initial=0) >= 0 and len(np.unique(ids)) == len(ids)
        return columns.from_numpy(ids if usable else np.arange(len(ids)))


def _readable(file: storage.File | None) -> Index | None:
    with suppress(DataError):
        return Index.read(file) if file else None
    return None


def rebuild_index(path: storage.Location, overwrite: bool = False) -> tuple[str, int]:
    """Write the index of a ``.rec`` file. Gives the index's URL and the number of records."""
    source, found = storage.open_input(path), Collector()
    with source.open() as stream, storage.create(index_url(source.url), overwrite=overwrite) as out:
        for chunk in read_chunks(stream, source.url, source.size, dialect="mxnet"):
            found.add(chunk)
        keys = found.keys(_readable(index_of(source.url)))
        write_lines(out, keys, joined_integers(found.starts))
    return out.url, len(keys)


def salvage_index(
    source: storage.Input, target: Target, found: Collector, report: SalvageReport
) -> None:
    """Index the records that were kept, and report those listed past the source's end."""
    if not (file := index_of(source.url)):
        target.without(index_url(target.url))
        return
    old, starts = _readable(file), joined_integers(found.starts)
    firsts = np.array([loss.offset for loss in report.lost], np.int64)
    sizes = np.array([loss.size for loss in report.lost], np.int64)
    passed = (firsts + sizes).searchsorted(starts, "right")
    kept = firsts.searchsorted(starts, "right") == passed
    moved = starts - starts_of(sizes)[passed]
    write_lines(target.beside(index_url(target.url)), found.keys(old, kept), moved[kept])
    if old and (missing := int((old.offsets >= source.size).sum())):
        reason = f"the file ends before records that {old.url} lists"
        report.lost.append(Loss(source.size, 0, reason, missing))
