"""Turns an inventory into a recipe and units of work.

Planning has two halves, because large inputs must have their rows counted in between: ``draft``
says which, ``count_rows`` counts them wherever tasks run, and ``finish`` cuts the units.
"""

import bisect
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.formats.base import SeekPoint, Survey
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.pipeline.job import BuildJob, PartFile
from tensorfmt.pipeline.options import BuildOptions
from tensorfmt.pipeline.planning.continuity import require_continuity
from tensorfmt.pipeline.planning.inputs import InputFile, require_equal_rows, require_unchanged
from tensorfmt.pipeline.planning.inventory import Inventory, take_inventory
from tensorfmt.pipeline.planning.pairing import pair_by_name, require_one_order
from tensorfmt.pipeline.planning.resolving import make_recipe, splits_by_input
from tensorfmt.pipeline.planning.units import Group, Span, Unit, cut_units, narrow
from tensorfmt.pipeline.publishing.current import Finished, find_finished, idle_status
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.spec.recipe import ENCODER_REVISION, Recipe
from tensorfmt.spec.source_plan import SourcePlan
from tensorfmt.versions.leases import Lease
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import Tally

TINY_BYTES = 256 << 10  # a file this small is weighed by its size, without being opened
GZIP_RATIO = 4
MARKS_IN_FILE = 1024
SURVEY_TASK_BYTES = 512 << 20
_FACTS = "surveys"


class Counting(NamedTuple):
    """Files of one source whose rows one task counts."""

    source: SourcePlan
    files: Sequence[storage.File]
    shard_size: int

    @property
    def label(self) -> str:
        return self.files[0].url.rpartition("/")[2]


def count_rows(_: None, counting: Counting) -> list[Survey]:
    def count(source: storage.Input) -> Survey:
        step = max(source.size // MARKS_IN_FILE, min(counting.shard_size // 16, 1 << 20), 1)
        reader = counting.source.open(source, cores())
        found = reader.survey(step)
        # No unit will read a file that claims to be empty, so its claim is checked here.
        return found if found.rows else Survey(sum(map(len, reader.batches())))

    try:
        return [count(source) for source in storage.open_inputs(counting.files)]
    finally:
        require_unchanged(counting.files)


@dataclass(frozen=True)
class Plan:
    inventory: Inventory
    recipe: Recipe
    units: Sequence[Unit]
    facts: bytes  # row counts and estimates, which spare the next plan from opening these files
    # With `carry`, once the state is fitted:
    tallies: Sequence[Tally] = ()
    counts: Sequence[PartFile] = ()  # their files
    departed: Sequence[str] = ()

    def remember(self, ledger: Ledger) -> None:
        ledger.save(_FACTS, self.facts, durable=False)


class Draft:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.recipe, self._codec = make_recipe(inventory)
        if inventory.current and not inventory.options.force:
            require_continuity(inventory, self.recipe, inventory.current)
        self._spec, self._size = self.recipe.spec, self.recipe.spec.shards.size
        self._split_of = splits_by_input(inventory.loaded)
        self._known = json.loads(Ledger(inventory.layout).load(_FACTS) or "{}")
        self._facts: dict[str, int | Survey] = {}
        self._source_keys = [
            key_of(ENCODER_REVISION, s.format, s.options.model_dump(mode="json"), self._size)
            for s in self.recipe.sources
        ]
        self._groups: list[Group] = []
        wanted = inventory.sources
        if not self._spec.pairs_by_order:
            pairs = pair_by_name(inventory.sources)
            threads = storage.requests_at_once(pairs[0][0].file.url)
            self._groups = list(map_ahead(self._estimate, pairs, threads))
            ranged = [group.piece for group in self._groups if self._wants_ranges(group)]
            wanted = [[piece[n][0].input for piece in ranged] for n in range(len(wanted))]
        self._wanted = wanted
        self.countings = list(self._countings())

    def job(self) -> BuildJob:
        lease = Lease(self.inventory.layout, self.inventory.version)
        return BuildJob(self.recipe, lease, verify=self.inventory.options.verify)

    def _key(self, what: str, number: int, entry: InputFile) -> str:
        return key_of(what, self._source_keys[number], entry.path, entry.digest)

    def _estimate(self, pair: tuple[InputFile, ...]) -> Group:
        piece = tuple((Span(entry),) for entry in pair)
        sizes = [_unpacked_size(entry.file) for entry in pair]
        sources, split = self.recipe.sources, self._split_of(pair[0])
        if any(source.per_file for source in sources):
            return Group(piece, split, self._weigh(1, sum(sizes)), 1)
        most = sum(size * s.reader.expansion for size, s in zip(sizes, sources, strict=True))
        if sum(sizes) <= TINY_BYTES and most <= self._size / 8:
            return Group(piece, split, most)
        largest = sizes.index(max(sizes))
        key = self._key("estimate", largest, pair[largest])
        if key not in self._known:
            reader = sources[largest].open(storage.Input(pair[largest].file))
            self._known[key] = reader.estimate_rows()
        rows = self._facts[key] = self._known[key]
        return Group(piece, split, self._weigh(rows, sum(sizes)), rows)

    def _weigh(self, rows: int, input_bytes: float) -> float:
        varying = 0 if self._codec.record_bytes is not None else 2 * input_bytes
        return rows * (self._codec.least_bytes + 4) + varying

    def _wants_ranges(self, group: Group) -> bool:
        if group.weight <= self._size or group.rows < 2 or self.recipe.needs_whole_files:
            return False
        sizes = [_unpacked_size(spans[0].input.file) for spans in group.piece]
        largest = sizes.index(max(sizes))
        source = storage.Input(group.piece[largest][0].input.file)
        return not source.compressed and self.recipe.sources[largest].open(source).splittable

    def _countings(self) -> Iterator[Counting]:
        for number, inputs in enumerate(self._wanted):
            source = self.recipe.sources[number]
            uncounted = (i for i in inputs if self._key("survey", number, i) not in self._known)
            files = [] if source.per_file else [entry.file for entry in uncounted]
            passed = itertools.accumulate(max(file.size, TINY_BYTES) for file in files)
            shares = zip(files, (total // SURVEY_TASK_BYTES for total in passed), strict=True)
            for _, share in itertools.groupby(shares, lambda s: s[1]):
                yield Counting(source, [file for file, _ in share], self._size)

    def finish(self, counted: Sequence[Sequence[Survey]]) -> Plan:
        """``counted`` holds what ``count_rows`` gave for each of ``countings``."""
        fresh = {
            (id(counting.source), file.url): found
            for counting, founds in zip(self.countings, counted, strict=True)
            for file, found in zip(counting.files, founds, strict=True)
        }
        surveys: list[dict[str, Survey]] = [{} for _ in self._wanted]
        for number, source in enumerate(self.recipe.sources):
            for entry in self._wanted[number]:
                file = entry.file
                if source.per_file:
                    surveys[number][file.url] = Survey(1)
                    continue
                key = self._key("survey", number, entry)
                rows, seek_points = fresh.get((id(source), file.url)) or self._known[key]
                found = Survey(rows, [SeekPoint(*seek_point) for seek_point in seek_points])
                surveys[number][file.url] = self._facts[key] = found
        if self._spec.pairs_by_order:
            groups = list(self._line_up(surveys))
        else:
            groups = [self._counted(group, surveys) for group in self._groups]
        # Where every new input changes the statistics, no unit outlives a change of `paths`.
        units_last = self._spec.carries or self._spec.frozen or not self.recipe.fitted_steps
        units = cut_units(groups, self._size, surveys, by_pattern=bool(units_last))
        return Plan(self.inventory, self.recipe, units, json.dumps(self._facts).encode())

    def _counted(self, group: Group, surveys: Sequence[dict[str, Survey]]) -> Group:
        if group.lead.file.url not in surveys[0]:
            return group
        pair = [spans[0].input for spans in group.piece]
        counts = [found[entry.file.url].rows for entry, found in zip(pair, surveys, strict=True)]
        require_equal_rows([entry.file.url for entry in pair], counts)
        piece = tuple((Span(entry, rows=counts[0]),) for entry in pair)
        weight = self._weigh(counts[0], sum(_unpacked_size(entry.file) for entry in pair))
        return Group(piece, group.split, weight, counts[0])

    def _line_up(self, surveys: Sequence[dict[str, Survey]]) -> Iterator[Group]:
        lines = [
            [Span(entry, rows=found[entry.file.url].rows) for entry in inputs]
            for inputs, found in zip(self.inventory.sources, surveys, strict=True)
        ]
        rows = [[span.rows or 0 for span in line] for line in lines]
        require_one_order(self._spec.source, self.inventory.sources, rows)
        starts = [[0, *itertools.accumulate(counts)] for counts in rows]
        paths = [", ".join(source.paths) for source in self._spec.source]
        require_equal_rows(paths, [line[-1] for line in starts])
        for lead, (start, end) in zip(lines[0], itertools.pairwise(starts[0]), strict=True):
            piece, input_bytes = [], 0.0
            for line, firsts, found in zip(lines, starts, surveys, strict=True):
                low, high = bisect.bisect_right(firsts, start) - 1, bisect.bisect_left(firsts, end)
                piece.append(narrow(line[low:high], start - firsts[low], end - firsts[low], found))
                for file, count in ((span.input.file, span.rows or 0) for span in piece[-1]):
                    input_bytes += _unpacked_size(file) * count / found[file.url].rows
            if end > start:
                split = self._split_of(lead.input)
                weight = self._weigh(end - start, input_bytes)
                weight = min(weight, self._size) if self.recipe.needs_whole_files else weight
                yield Group(tuple(piece), split, weight, end - start)


def begin(loaded: LoadedSpec, options: BuildOptions) -> Draft | Finished:
    """List the inputs; open some only if their version is not already there and untouched."""
    inventory = take_inventory(loaded, options)
    finished = None if options.verify else find_finished(inventory)
    if finished and inventory.current and not options.force and not idle_status(finished):
        require_continuity(inventory, make_recipe(inventory)[0], inventory.current)
    return finished or Draft(inventory)


def _unpacked_size(file: storage.File) -> int:
    return file.size * (GZIP_RATIO if storage.compression_suffix(file.url) else 1)
