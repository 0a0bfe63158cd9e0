"""Completion records, by which a unit's files are taken over instead of being made again."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.pipeline.job import BuildJob, PartFile, Staged, UnitResult
from tensorfmt.pipeline.writing.readback import read_back
from tensorfmt.versions.leases import Lease
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.seals import Seal

HOMES_KEPT = 3


class Place(NamedTuple):
    """Where some work's files go in a version. A record holds them apart from that."""

    split: str | None  # None if the rows decide it
    part: int  # the number of the first

    def moved(self, file: PartFile) -> PartFile:
        return file._replace(split=self.split or file.split, part=file.part + self.part, checked="")


class Record(NamedTuple):
    result: UnitResult  # with parts numbered from 0
    homes: list[tuple[str, Place]]  # the versions that last held the files, newest first

    def copies_of(self, file: PartFile) -> Iterator[tuple[str, str]]:
        """Each version that may hold a recorded file, and its path there."""
        return ((version, place.moved(file).path) for version, place in self.homes)


def load_record(ledger: Ledger, key: str) -> Record | None:
    if (text := ledger.load(f"done/{key}")) is None:
        return None
    plain = json.loads(text)
    result = UnitResult(
        files=tuple(PartFile(*file) for file in plain["files"]),
        rows_read=plain["rows_read"],
        missing=plain["missing"],
        counts=plain["counts"],
        staged=tuple(Staged(*file) for file in plain["staged"]),
        reused=True,
    )
    return Record(result, [(version, Place(*place)) for version, place in plain["homes"]])


def _save_record(
    job: BuildJob, key: str, result: UnitResult, homes: list[tuple[str, Place]]
) -> None:
    to_zero = Place(None, -homes[0][1].part)
    plain = {
        "files": list(map(to_zero.moved, result.files)),
        "rows_read": result.rows_read,
        "missing": result.missing,
        "counts": result.counts,
        "staged": result.staged,
        "homes": homes[:HOMES_KEPT],
    }
    job.ledger.save(f"done/{key}", json.dumps(plain).encode(), durable=False)


def placed(record: Record, place: Place) -> UnitResult:
    staged = (file._replace(split=place.split or file.split) for file in record.result.staged)
    files = tuple(map(place.moved, record.result.files))
    return replace(record.result, files=files, staged=tuple(staged))


def reuse_or(
    job: BuildJob, key: str, place: Place, make: Callable[[], UnitResult], redo: bool = False
) -> UnitResult:
    """The recorded result of ``key``, moved to ``place``, if it is intact; else a new one."""
    job.lease.require_alive(ask_storage=True)
    record = load_record(job.ledger, key)
    result = (record and not redo and _reused(job, record, place)) or make()
    here, homes = (job.lease.version, place), record.homes if record else []
    if not result.reused or homes[:1] != [here]:
        _save_record(job, key, result, [here, *(home for home in homes if home != here)])
    return result


def _reused(job: BuildJob, record: Record, place: Place) -> UnitResult | None:
    result = placed(record, place)
    files = list(result.files)
    # A shard is checked against its index, so that comes first.
    for position in sorted(range(len(files)), key=lambda i: files[i].kind != "index"):
        copies = record.copies_of(record.result.files[position])
        if (taken := take_over(job, files[position], copies, files)) is None:
            return None
        files[position] = taken
    return replace(result, files=tuple(files))


@functools.lru_cache(maxsize=8)
def _seal(lease: Lease, version: str) -> Seal:
    return Seal(lease.layout, version)


def take_over(
    job: BuildJob, file: PartFile, copies: Iterable[tuple[str, str]], siblings: Sequence[PartFile]
) -> PartFile | None:
    """Link the first intact copy into this version. One that a seal vouches for is not read."""
    job.require_recorded(file.path, file.digest)
    layout, target = job.lease.layout, job.url(file.path)
    sources = {target: (job.lease.version, file.path)}
    for version, path in copies:
        sources[layout.url(version, path)] = version, path
        sources[layout.work("unfinished", version, path)] = "", path
    for source, (version, path) in sources.items():
        try:
            fingerprint = storage.stat(source).fingerprint
            trusted = version and not job.verify
            vouched = trusted and _seal(job.lease, version).vouches_for(
                path, fingerprint, file.digest, job.value_checks
            )
            if source != target:
                storage.link(source, target, job.lease.scratch)
            if not vouched:
                return read_back(job, file, siblings)
            return file._replace(checked=storage.stat(target).fingerprint)
        except (DataError, NotFoundError):
            continue
    return None
