"""With `carry`, each train file is in the vocabularies' counts once.

What one build counts of one unit is a tally. It is stored with each version for as long as any of
its files is an input, so that it can be taken back when one of them is corrected.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.errors import DataError
from tensorfmt.pipeline.fitting.fit import train_units
from tensorfmt.pipeline.job import BuildJob, PartFile
from tensorfmt.pipeline.planning.units import AlignedSpans, Unit
from tensorfmt.pipeline.writing.reuse import take_over
from tensorfmt.versions.manifest import RESTORE, CountedFile, Entry, Tally, Version, read_entry

MOST_DEPARTED = 100_000


class Recount(NamedTuple):
    """What one build does to the counts."""

    new: list[Unit]  # cut down to the files that are to be counted
    kept: list[Tally]
    withdrawn: list[Entry]
    departed: list[str]  # days, or else files' keys, that were counted and are no longer inputs


def _counted_file(piece: AlignedSpans) -> CountedFile:
    key = key_of([(*s.input.identity, s.first, s.rows) for spans in piece for s in spans])[:16]
    lead = piece[0][0].input
    return CountedFile(key=key, path=storage.without_compression(lead.path), digest=lead.digest)


def tally_of(unit: Unit, counts: Sequence[PartFile]) -> Tally:
    files = list(map(_counted_file, unit.pieces))
    return Tally(period=unit.period, files=files, counts=[file.entry for file in counts])


def plan_recount(
    units: Sequence[Unit], periods: Sequence[str], parent: Version | None, same_recipe: bool
) -> Recount:
    """Under another recipe the same rows give other tokens, so all that is present counts anew."""
    train = train_units(units)
    if parent is None:
        return Recount(train, [], [], [])
    tallies, departed = parent.manifest.tallies, parent.manifest.departed
    files = [list(map(_counted_file, unit.pieces)) for unit in train]
    present = {file.key for own in files for file in own}
    counted = {*departed, *(f.key for t in tallies for f in t.files)} if same_recipe else set()
    # A day that is written again often gets other file names, so a day is matched as a whole.
    traces = {
        trace
        for unit, own in zip(train, files, strict=True)
        for file in own
        if not counted & {file.key, unit.period}
        for trace in ([unit.period] if unit.period else [file.path, file.digest])
    }
    kept, withdrawn, gone = [], [], []
    for tally in tallies:
        keys = {file.key for file in tally.files}
        outdated = (f for f in tally.files if f.key not in present or not same_recipe)
        if any(traces & {tally.period, file.path, file.digest} for file in outdated):
            withdrawn += tally.counts
            counted -= keys
        elif keys & present or tally.period in periods:
            kept.append(tally)
        else:
            gone += [tally.period] if tally.period else sorted(keys)
    new = []
    for unit, own in zip(train, files, strict=True):
        pieces = zip(unit.pieces, own, strict=True)
        if wanted := tuple(piece for piece, f in pieces if not counted & {f.key, unit.period}):
            new.append(replace(unit, pieces=wanted))
    return Recount(new, kept, withdrawn, [*dict.fromkeys([*departed, *gone])][-MOST_DEPARTED:])


class TallyToKeep(NamedTuple):
    source: str  # the folder of the version that holds it
    tally: Tally
    first_part: int

    @property
    def label(self) -> str:
        return self.tally.period or self.tally.files[0].path


def keep_tally(job: BuildJob, wanted: TallyToKeep) -> list[PartFile]:
    """Puts its counts in this version."""
    files, (folder, _, version) = [], wanted.source.rpartition("/")
    for part, entry in enumerate(wanted.tally.counts, wanted.first_part):
        file = PartFile("counts", "", part, entry.rows, entry.bytes, entry.digest)
        if folder != job.lease.layout.root:
            content = read_entry(wanted.source, entry)
            files.append(job.store("counts", "", part, entry.rows, content))
        elif taken := take_over(job, file, [(version, entry.path)], ()):
            files.append(taken)
        else:
            path = storage.join(wanted.source, entry.path)
            raise DataError("it is damaged or gone", path=path, remedy=RESTORE)
    return files
