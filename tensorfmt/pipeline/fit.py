"""The stage that fits statistics and vocabularies on the train split.

Each unit's observations are kept, so a refit reads only the inputs that changed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.errors import DataError
from tensorfmt.pipeline.job import BuildJob
from tensorfmt.pipeline.samples import UnitSamples
from tensorfmt.pipeline.units import Unit
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.spec.transforms.step import FittedStep
from tensorfmt.versions.manifest import Version, read_entry

_SPARE_ROWS = 1 << 20
_MOST_TABLES = 256


class _Tally:
    """Merges observations in order, often enough to bound memory and no more."""

    def __init__(self, step: FittedStep, blank: pa.Table) -> None:
        self._step, self._tables, self._rows = step, [blank], 0

    def add(self, observed: pa.Table) -> None:
        self._tables.append(observed)
        self._rows += len(observed)
        crowded = len(self._tables) > _MOST_TABLES and self._rows > len(self._tables[0]) // 2
        if crowded or self._rows > len(self._tables[0]) + _SPARE_ROWS:
            self._tables, self._rows = [self.total()], 0

    def total(self) -> pa.Table:
        return self._step.merge(self._tables)


def _tallies(job: BuildJob, names: Sequence[str]) -> dict[str, _Tally]:
    steps = job.recipe.fitted_steps
    waiting = job.recipe.run_empty(job.states).values()
    return {
        n: _Tally(steps[n], steps[n].observe(column)) for column, n in waiting if n and n in names
    }


def _to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())


def observation_names(job: BuildJob, unit: Unit, names: Sequence[str]) -> dict[str, str]:
    key = job.unit_key(unit, "fit")
    order = list(job.recipe.fitted_steps)
    return {name: f"observed/{key}-{order.index(name)}" for name in names}


def train_units(units: Iterable[Unit]) -> list[Unit]:
    return [unit for unit in units if unit.split in (None, ONLY_SPLIT)]


def observe(context: tuple[BuildJob, Sequence[str]], unit: Unit) -> dict[str, str]:
    """Keep what the unit's train rows show, and say under which names."""
    job, names = context
    job.lease.require_alive(ask_storage=True)
    kept = observation_names(job, unit, names)
    if all(map(job.ledger.load, kept.values())):
        return kept
    tallies = _tallies(job, names)
    for window in UnitSamples(job, unit):
        for column, name in window.columns.values() if ONLY_SPLIT in window.chosen else ():
            if name in tallies:
                observed = job.recipe.fitted_steps[name].observe(window.rows(ONLY_SPLIT, column))
                tallies[name].add(observed)
    for name, tally in tallies.items():
        job.ledger.save(kept[name], _to_bytes(tally.total()))
    return kept


def _with_state(job: BuildJob, name: str, rows: int, data: bytes) -> BuildJob:
    stored = job.store("fitted", "", list(job.recipe.fitted_steps).index(name), rows, data)
    return replace(job, fitted={**job.fitted, name: stored.entry})


def merge(job: BuildJob, names: Sequence[str], observations: Sequence[dict[str, str]]) -> BuildJob:
    """The job with these states fitted and stored."""
    for name, tally in _tallies(job, names).items():
        for kept in observations:
            if (data := job.ledger.load(kept[name])) is None:
                path = job.lease.layout.work(kept[name])
                raise DataError("this file has just been damaged", path=path, remedy="Build again")
            tally.add(pa.ipc.open_file(data).read_all())
        state = job.recipe.fitted_steps[name].finish(tally.total())
        job = _with_state(job, name, len(state), _to_bytes(state))
    return job


def forget_others(job: BuildJob, observations: Iterable[dict[str, str]]) -> None:
    """Delete what was observed of inputs and specs that this build no longer has."""
    layout = job.lease.layout
    wanted = {layout.work(name) for kept in observations for name in kept.values()}
    stale = [f.url for f in storage.list_files(layout.work("observed")) if f.url not in wanted]
    if stale and job.lease.is_alone():
        storage.remove_files(stale, layout.work())


def copy_frozen(job: BuildJob, frozen: Version) -> BuildJob:
    for name in job.recipe.fitted_steps:
        entry = frozen.manifest.fitted[name]
        job = _with_state(job, name, entry.rows, read_entry(frozen.url, entry))
    return job
