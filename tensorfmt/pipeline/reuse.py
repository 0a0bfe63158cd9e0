"""Completion records, by which a unit's files are taken over instead of being made again."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from tensorfmt import storage
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.pipeline.job import BuildJob, PartFile, Staged, UnitResult
from tensorfmt.pipeline.readback import read_back
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.ledger import Ledger

HOMES_KEPT = 3
Home = tuple[str, int]  # a version that holds the files, and the number of the first there


def load_record(ledger: Ledger, key: str) -> tuple[UnitResult, list[Home]] | None:
    """The results, with parts numbered from 0, and where they were last stored."""
    if (text := ledger.load(f"done/{key}")) is None:
        return None
    record = json.loads(text)
    files = tuple(PartFile(*file) for file in record["files"])
    done = UnitResult(
        files,
        record["rows_read"],
        record["missing"],
        tuple(Staged(*run) for run in record["staged"]),
        True,
    )
    return done, [(version, part) for version, part in record["homes"]]


def _moved(file: PartFile, by: int) -> PartFile:
    return file._replace(part=file.part + by, checked=False)


def places(layout: Layout, file: PartFile, homes: list[Home]) -> Iterator[str]:
    """Where a recorded file may lie."""
    for version, part in homes:
        yield layout.url(version, _moved(file, part).path)
        yield layout.work("unfinished", version, _moved(file, part).path)


def reuse_or(
    job: BuildJob, key: str, part: int, make: Callable[[], UnitResult], redo: bool = False
) -> UnitResult:
    """The recorded results of ``key``, numbered from ``part``, if intact; else new ones."""
    job.lease.require_alive(ask_storage=True)
    recorded, homes = load_record(job.ledger, key) or (None, [])
    if recorded and not redo and (files := _take_over(job, recorded, part, homes)) is not None:
        done = replace(recorded, files=files)
    else:
        done = make()
    here = (job.lease.version, part)
    if not done.reused or homes[:1] != [here]:
        record = {
            "files": [_moved(file, -part) for file in done.files],
            "rows_read": done.rows_read,
            "missing": done.missing,
            "staged": done.staged,
            "homes": [here, *(home for home in homes if home != here)][:HOMES_KEPT],
        }
        job.ledger.save(f"done/{key}", json.dumps(record).encode())
    return done


def _take_over(
    job: BuildJob, recorded: UnitResult, part: int, homes: list[Home]
) -> tuple[PartFile, ...] | None:
    files = [_moved(file, part) for file in recorded.files]
    # A shard is checked against its index, so that comes first.
    for old, new in sorted(
        zip(recorded.files, files, strict=True), key=lambda f: f[0].kind != "index"
    ):
        job.require_recorded(new.path, new.digest)
        target = job.url(new.path)
        for source in dict.fromkeys([target, *places(job.lease.layout, old, homes)]):
            try:
                if source != target:
                    storage.link(source, target, job.lease.scratch)
                read_back(job, new, files)
                break
            except (DataError, NotFoundError):
                continue
        else:
            return None
    return tuple(file._replace(checked=True) for file in files)
