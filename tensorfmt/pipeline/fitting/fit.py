"""The stage that fits statistics and vocabularies on the train split.

Each unit's observations are kept, so a refit reads only the inputs that changed.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.errors import DataError, UsageError
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.pipeline.job import BuildJob
from tensorfmt.pipeline.planning.units import Unit
from tensorfmt.pipeline.samples.unit_samples import UnitSamples
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.spec.transforms.step import FittedStep
from tensorfmt.spec.transforms.tokens import TokenCounts
from tensorfmt.spec.transforms.vocabulary import Vocab, read_tokens
from tensorfmt.versions.fitted import WAITING, from_bytes, pack, to_bytes, unpack
from tensorfmt.versions.manifest import Entry, Version, read_entry

_MOST_TABLES = 256

log = logging.getLogger("tensorfmt")


class _StatisticsSum:
    """Merges observations in order, often enough to bound memory and no more."""

    def __init__(self, step: FittedStep, blank: pa.Array) -> None:
        self._step, self._tables = step, [step.observe(blank)]

    def observe(self, column: pa.Array) -> None:
        self.add(self._step.observe(column))

    def add(self, observed: pa.Table) -> None:
        self._tables.append(observed)
        if len(self._tables) > _MOST_TABLES or len(self._tables) * len(observed) > 1 << 20:
            self._tables = [self.total()]

    def total(self) -> pa.Table:
        return self._step.merge(self._tables)


class _TokenSum:
    def __init__(self, step: Vocab) -> None:
        self.step, self.counts = step, TokenCounts()

    def observe(self, column: pa.Array) -> None:
        self.step.count(column, self.counts)

    def add(self, observed: pa.Table, times: int = 1) -> None:
        for batch in observed.to_batches():
            self.counts.add(batch["token"], columns.to_numpy(batch["count"]) * times)

    def total(self) -> pa.Table:
        return self.counts.finish()


def _sums(job: BuildJob, names: Sequence[str]) -> dict[str, _StatisticsSum | _TokenSum]:
    steps = job.recipe.fitted_steps
    blanks = {name: column for column, name in job.recipe.run_empty(job.states).values()}
    return {
        name: _TokenSum(step) if isinstance(step, Vocab) else _StatisticsSum(step, blanks[name])
        for name, step in ((name, steps[name]) for name in names)
    }


def observation_name(job: BuildJob, unit: Unit, names: Sequence[str]) -> str:
    return f"observed/{job.unit_key(unit, 'fit', names)}"


def train_units(units: Iterable[Unit]) -> list[Unit]:
    return [unit for unit in units if unit.split in (None, ONLY_SPLIT)]


def observe(context: tuple[BuildJob, Sequence[str]], unit: Unit) -> str:
    """Keep what the unit's train rows show, and say under which name."""
    job, names = context
    job.lease.require_alive(ask_storage=True)
    if job.ledger.load(kept := observation_name(job, unit, names)):
        log.info("Reused what was observed of %s", unit.label)
        return kept
    sums, samples = _sums(job, names), UnitSamples(job, unit)
    for block in samples:
        for column, name in block.columns.values() if ONLY_SPLIT in block.chosen else ():
            if name in sums:
                sums[name].observe(block.rows(ONLY_SPLIT, column))
    totals = ((name, sums.pop(name).total()) for name in names)  # each is freed once it is packed
    job.ledger.save(kept, pack(totals), durable=False)
    log.info("Observed %d rows of %s", samples.rows_read, unit.label)
    return kept


def load_observation(job: BuildJob, name: str) -> bytes:
    if (observed := job.ledger.load(name)) is None:
        path = job.lease.layout.work(name)
        raise DataError("this file has just been damaged", path=path, remedy="Build again")
    return observed


class Start(NamedTuple):
    """What vocabularies hold before the new units are counted."""

    token_files: Mapping[str, bytes]
    parent: Version | None
    old_names: Mapping[str, str]  # each one's name in the parent
    withdrawn: Sequence[Entry]  # the parent's counts of units that have since been corrected


def merge(job: BuildJob, names: Sequence[str], observed: Sequence[str], start: Start) -> BuildJob:
    """The job with these states fitted and stored."""
    sums = _sums(job, names)
    tokens = {name: summed for name, summed in sums.items() if isinstance(summed, _TokenSum)}
    begun = map_ahead(lambda name: _begin(name, tokens[name], start), tokens, cores())
    admitted = dict(zip(tokens, begun, strict=True))
    for entry in start.withdrawn:
        assert start.parent
        tables = unpack(read_entry(start.parent.url, entry))
        for name in (name for name in tokens if start.old_names.get(name) in tables):
            tokens[name].add(tables[start.old_names[name]], -1)
            tokens[name].counts.clear_debts()  # a full vocabulary kept no count of these tokens
    for kept in observed:
        tables = unpack(load_observation(job, kept))
        list(map_ahead(lambda named: sums[named[0]].add(named[1]), tables.items(), cores()))
        del tables
    tokens.clear()

    def finish(name: str) -> dict[str, Entry]:
        step, grows = job.recipe.fitted_steps[name], job.recipe.spec.carries
        if not isinstance(step, Vocab):
            states = {name: step.finish(sums.pop(name).total())}
        else:
            state, waiting = step.admit(sums.pop(name).total(), admitted[name], grows)
            states = {name: state} | ({WAITING + name: waiting} if len(waiting) else {})
        return {n: job.store_state(n, len(table), to_bytes(table)) for n, table in states.items()}

    fitted = {
        n: entry for stored in map_ahead(finish, names, cores()) for n, entry in stored.items()
    }
    pa.default_memory_pool().release_unused()  # the counts were this build's largest tables
    log.info("Fitted %d states on %d units", len(names), len(observed))
    return replace(job, fitted={**job.fitted, **fitted})


def _begin(name: str, summed: _TokenSum, start: Start) -> int:
    """Put in the tokens that have their ids already, and say how many they are."""
    parent, old_name = start.parent, start.old_names.get(name, "")

    def add_stored(state: str) -> None:
        if parent and state in parent.manifest.fitted:
            table = from_bytes(read_entry(parent.url, parent.manifest.fitted[state]))
            # A parent that carried nothing does not say what it counted, so all is counted anew.
            summed.add(table, 1 if parent.manifest.tallies or parent.manifest.departed else 0)

    add_stored(old_name)
    if path := summed.step.tokens:
        listed = read_tokens(start.token_files[path], path)
        summed.counts.add(listed, np.zeros(len(listed), np.int64))
    if (admitted := len(summed.counts)) > (summed.step.max_size or admitted):
        cause = f"{name} starts with {admitted:,} tokens, which is more than its max_size"
        raise UsageError(cause, place="fields", remedy="Raise max_size")
    add_stored(WAITING + old_name)
    return admitted


def forget_others(job: BuildJob, observed: Iterable[str]) -> None:
    """Delete what was observed of inputs and specs that this build no longer has."""
    layout = job.lease.layout
    wanted = set(map(layout.work, observed))
    stale = [f.url for f in storage.list_files(layout.work("observed")) if f.url not in wanted]
    if stale and job.lease.is_alone():
        storage.remove_files(stale, layout.work())


def copy_states(job: BuildJob, source: Version, names: Iterable[str]) -> BuildJob:
    fitted = dict(job.fitted)
    for name in names:
        entry = source.manifest.fitted[name]
        state = read_entry(source.url, entry)
        fitted[name] = (
            entry if source.url == job.folder else job.store_state(name, entry.rows, state)
        )
    return replace(job, fitted=fitted)
