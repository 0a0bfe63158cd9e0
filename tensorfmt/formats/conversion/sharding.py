"""Rows written as numbered parts in a folder, all of them or none."""

import math
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Annotated

import pyarrow as pa
import pydantic

from tensorfmt import storage
from tensorfmt.columns.bad_rows import BadRowError
from tensorfmt.columns.rebatching import Cutter
from tensorfmt.errors import Error, UsageError
from tensorfmt.formats.base import Rows, Target
from tensorfmt.parallel import map_ahead
from tensorfmt.settings import ByteSize, Settings

MOST_PARTS = 100_000  # past five digits, names would sort out of order
_TRIAL_BYTES = 1 << 20

Writer = Callable[[Target, Rows], None]


class ShardLimits(Settings):
    shard_rows: Annotated[int, pydantic.Field(gt=0)] | None = None
    shard_size: ByteSize | None = None


class _Trial(Target):
    """Stores nothing, and so only measures."""

    def beside(self, url: str) -> storage.Sink:
        self.stored.append(storage.Sink(url, self))
        return self.stored[-1]

    def without(self, url: str) -> None:
        pass

    def write(self, data: memoryview) -> None:
        pass


def existing_parts(folder: str, suffix: str) -> list[storage.File]:
    """The parts of this format that are in the folder, and their companions."""
    part = re.compile(rf"part-\d{{5}}{re.escape(suffix)}(\.schema\.json|\.idx)?")
    files = storage.list_files(folder, 1)
    parts = [file for file in files if part.fullmatch(file.url.rpartition("/")[2])]
    indexes = {part.url.removesuffix(suffix) + ".idx" for part in parts}
    return parts + [file for file in files if file.url in indexes]


def write_parts(
    write: Writer, rows: Rows, folder: str, suffix: str, limits: ShardLimits, old: Sequence[str]
) -> list[tuple[str, int]]:
    """Replace the files ``old`` by new parts, and give each new file's URL and size."""
    is_new = storage.is_local(folder) and not os.path.lexists(folder)
    hidden = f".tensorfmt-{uuid.uuid4().hex}.tmp"
    staging = storage.join(storage.parent(folder) if is_new else folder, hidden)
    try:
        with _named_as(staging, folder):
            files = list(_stage(write, rows, staging, suffix, limits))
        if is_new and not os.path.lexists(folder):
            storage.move_folder(staging, folder)
        else:
            _swap_in(staging, folder, [name for name, _ in files], old)
    finally:
        storage.remove_folder(staging)
    return [(storage.join(folder, name), size) for name, size in files]


@contextmanager
def _named_as(staging: str, folder: str) -> Iterator[None]:
    try:
        yield
    except Error as failure:
        failure.path = failure.path.replace(staging, folder)
        raise


def _stage(
    write: Writer, rows: Rows, staging: str, suffix: str, limits: ShardLimits
) -> Iterator[tuple[str, int]]:
    cutter, size = Cutter(rows.batches), limits.shard_size or math.inf
    # Stored bytes for each unpacked one: from a trial at first, then from the part before.
    growth = 1.0
    if limits.shard_size and (run := cutter.peek(min(size, _TRIAL_BYTES))):
        with ExitStack() as stack:
            trial = _Trial(storage.join(staging, f"part-00000{suffix}"), stack, False)
            write(trial, Rows(rows.schema, run, sum(map(len, run))))
        growth = max(trial.stored[0].size, 1) / cutter.taken
    before = written = 0

    def counted(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        nonlocal written
        for batch in batches:
            written += len(batch)
            yield batch

    for number in range(MOST_PARTS):
        count = None
        if rows.count is not None and limits.shard_rows and not limits.shard_size:
            count = min(limits.shard_rows, rows.count - number * limits.shard_rows)
        with ExitStack() as stack:
            target = Target(storage.join(staging, f"part-{number:05}{suffix}"), stack, True)
            batches = cutter.take(size / growth, limits.shard_rows or math.inf)
            try:
                write(target, Rows(rows.schema, counted(batches), count))
            except BadRowError as refusal:
                if refusal.path == target.url:  # the writer counts from the part's first row
                    refusal.bad_row = refusal.bad_row._replace(row=before + refusal.bad_row.row)
                raise
        before = written
        yield from ((sink.url.rpartition("/")[2], sink.size) for sink in target.stored)
        if not cutter.has_more():
            return
        growth = max(target.stored[0].size, 1) / cutter.taken
    raise UsageError(f"there would be more than {MOST_PARTS} parts", remedy="Make them larger")


def _swap_in(staging: str, folder: str, names: Sequence[str], old: Sequence[str]) -> None:
    """Old and new parts are never there together, and a failure puts the old ones back."""
    kept = [(url, storage.join(staging, "old-" + url.rpartition("/")[2])) for url in old]
    new = [(storage.join(folder, name), storage.join(staging, name)) for name in names]
    threads = storage.requests_at_once(folder)

    def replace(going: Sequence[tuple[str, str]], coming: Sequence[tuple[str, str]]) -> None:
        list(map_ahead(storage.remove, [url for url, _ in going], threads))
        list(map_ahead(lambda pair: storage.link(pair[1], pair[0]), coming, threads))

    list(map_ahead(lambda pair: storage.link(*pair), kept, threads))
    try:
        replace(kept, new)
    except BaseException:
        with suppress(Error):
            replace(new, kept)
        raise
