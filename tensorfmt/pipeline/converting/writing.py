"""One task of a conversion job: converts its files, reads each back, and notes what is done."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.errors import DataError, Error
from tensorfmt.formats import registry
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.conversion.source import ConvertSource
from tensorfmt.formats.conversion.verifying import verify
from tensorfmt.formats.convert import writer_named
from tensorfmt.formats.sourcing.choosing import Choice
from tensorfmt.formats.sourcing.sources import listed
from tensorfmt.parallel import cores, map_ahead, meanwhile, prefetched, taking_turns
from tensorfmt.pipeline.converting import ledger
from tensorfmt.pipeline.converting.ledger import Entry
from tensorfmt.pipeline.converting.planning import ConvertOptions, Item
from tensorfmt.pipeline.converting.summary import Failure
from tensorfmt.pipeline.runner import require_not_cancelled
from tensorfmt.versions.layout import Layout

KEPT_BYTES = 8 << 20  # of rows; a larger source is read a second time for the comparison
SMALL_BYTES = 256 << 10
LARGE_BYTES = 8 << 20  # a source of this size gets threads of its own


class Job(NamedTuple):
    layout: Layout
    options: ConvertOptions
    formats: registry.Registrations


class Share(NamedTuple):
    """The files of one task."""

    items: Sequence[Item]

    @property
    def label(self) -> str:
        more = f" and {len(self.items) - 1:,} more" if self.items[1:] else ""
        return self.items[0].name + more


class Converted(NamedTuple):
    entry: Entry
    rows: int
    bytes: int
    notes: Sequence[str]


class ShareResult(NamedTuple):
    outcomes: Sequence[Converted | Failure]
    record: str | None


class _Kept:
    """Passes batches on, and keeps them for as long as they are few."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._source = batches
        self.batches: list[pa.RecordBatch] | None = []

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        size = 0
        for batch in self._source:
            if self.batches is not None:
                self.batches.append(batch)
                if (size := size + batch.get_total_buffer_size()) > KEPT_BYTES:
                    self.batches = None
            yield batch


def _require_unchanged(source: storage.Input) -> None:
    # One request gives one version of an object whole. If it was a new one, the next run sees that.
    if source.is_loaded and not storage.is_local(source.url):
        return
    if storage.stat(source.url).fingerprint != source.file.fingerprint:
        remedy = "Run again once it is complete"
        raise DataError("the file changed while it was read", path=source.url, remedy=remedy)


def _convert(item: Item, job: Job) -> Converted:
    options, url = job.options, job.layout.url(item.name)
    format_, source = registry.load(options.target_format), storage.load_input(item.source)
    choice = Choice(listed(options.columns), options.cast, format_)
    threads = cores() if source.size >= LARGE_BYTES else 1

    def rows_of(reading: ConvertSource) -> Rows:
        suffix = (format_.suffixes or ("",))[0]
        rows = reading.rows(options.source_format, options.read, choice, suffix, threads)
        return rows._replace(batches=prefetched(rows.batches, threads))

    reading, digested = (
        ConvertSource(source, item.source_name),
        meanwhile(source.content_digest, threads),
    )
    with reading.blamed(), ExitStack() as stack, taking_turns(source.size):
        rows, target = rows_of(reading), Target(url, stack, overwrite=True)
        kept = _Kept(rows.batches)
        write = writer_named(options.target_format, options.write or {}, url)
        write(target, rows._replace(batches=kept))
        digest = digested()
        _require_unchanged(source)
    try:
        files = [sink.stored_file() for sink in target.stored]
        if kept.batches is None:
            rows = rows_of(ConvertSource(source, item.source_name))
        else:
            rows = rows._replace(batches=kept.batches)
        written = storage.load_input(files[0])
        with taking_turns(source.size):
            verify(rows, written, options.target_format, options.write or {}, threads)
    except Exception:
        storage.remove_files([sink.url for sink in target.stored], job.layout.root)
        raise
    entry = Entry(
        [job.layout.name_of(file.url) for file in files],
        [file.fingerprint for file in files],
        [sink.digest for sink in target.stored],
        key_of(item.source.fingerprint, options),
        key_of(digest, options),
    )
    return Converted(entry, reading.count, sum(file.size for file in files), reading.notes)


def convert_some(job: Job, share: Share) -> ShareResult:
    """A file that cannot be converted is a failure in the result, and stops no other."""

    def attempt(item: Item) -> Converted | Failure:
        try:
            return _convert(item, job)
        except Exception as raised:  # such as what a plug-in's library makes of a damaged file
            error = (
                raised if isinstance(raised, Error) else Error(repr(raised), path=item.source.url)
            )
            return Failure(item.source.url, job.layout.url(item.name), error.with_traceback(None))

    items = share.items
    # So that the next run replaces what this one writes, should it be killed before its record.
    claim = ledger.save(job.layout, [Entry([item.name]) for item in items])
    requests = max(map(storage.requests_at_once, (job.layout.root, items[0].source.url)))
    # A small file holds little memory, and most of its time is waiting for a bucket's answers.
    are_small = requests > 1 and all(item.source.size <= SMALL_BYTES for item in items)
    threads = 2 * requests if are_small else requests // 2
    outcomes: list[Converted | Failure] = []
    try:
        for outcome in map_ahead(attempt, items, threads):
            outcomes.append(outcome)
            require_not_cancelled()
    finally:
        entries = [each.entry for each in outcomes if isinstance(each, Converted)]
        # A write whose answer never came may still have landed, so its claim stays.
        unsure = [each for each in outcomes if isinstance(each, Failure) and each.may_pass]
        entries += [Entry([job.layout.name_of(failure.target)]) for failure in unsure]
        record = ledger.save(job.layout, entries) if entries else None
    storage.remove_files([claim], job.layout.root)
    return ShareResult(outcomes, record)
