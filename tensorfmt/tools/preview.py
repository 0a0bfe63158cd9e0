"""The first samples that a spec would give. It reads only the first rows, and writes nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import storage
from tensorfmt.errors import DataError, LateError, NotFoundError, UsageError, suggest
from tensorfmt.formats.glancing import at_a_glance
from tensorfmt.parallel import cached
from tensorfmt.pipeline.job import BuildJob
from tensorfmt.pipeline.planning.inputs import InputFile, Listing, with_final_names
from tensorfmt.pipeline.planning.pairing import pair_by_name
from tensorfmt.pipeline.planning.resolving import make_recipe, splits_by_input
from tensorfmt.pipeline.planning.units import Span, Unit
from tensorfmt.pipeline.samples.unit_samples import SampleBlock, UnitSamples
from tensorfmt.reading.arrays import sample_at
from tensorfmt.spec.field_plan import States
from tensorfmt.spec.loading import LoadedSpec, load_spec
from tensorfmt.spec.recipe import Recipe
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.spec.transforms.step import FittedStep
from tensorfmt.spec.transforms.tokens import TokenCounts
from tensorfmt.spec.transforms.vocabulary import Vocab, read_tokens
from tensorfmt.spec.user_code import UserCode, read_code
from tensorfmt.versions.fitted import load_state
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.leases import Lease
from tensorfmt.versions.manifest import Version, current_version, open_version

FITTED_ROWS, FITTED_BYTES = 10_000, 16 << 20  # fitting stops at the first of these
SEARCHED_ROWS = 2_000_000  # for the rows of a rare split
_NO_OUTPUT = ".tensorfmt-no-output"


class Preview(NamedTuple):
    schema: pa.Schema
    samples: list[dict[str, Any]]
    notes: list[str]  # how a build's samples may differ


class _Inputs(NamedTuple):
    loaded: LoadedSpec
    sources: Sequence[Sequence[InputFile]]
    lookups: Sequence[Sequence[InputFile]]
    code: UserCode
    frozen: Version | None


@dataclass(frozen=True)
class _PreviewJob(BuildJob):
    """Holds its fitted state in memory."""

    learned: States = field(default_factory=dict)

    @cached
    def states(self) -> States:
        return self.learned

    @property
    def is_fitted(self) -> bool:
        return self.learned.keys() >= self.recipe.fitted_steps.keys()


def load_to_preview(spec: str, output: str | None, variables: Mapping[str, str]) -> LoadedSpec:
    """A preview writes nothing, so it can do without an output."""
    with suppress(UsageError):
        return load_spec(spec, output, variables)
    return load_spec(spec, _NO_OUTPUT, variables)  # which raises every other fault again


def preview(loaded: LoadedSpec, count: int, split: str | None = None) -> Preview:
    return at_a_glance(partial(_preview, loaded, count, split))


def _preview(loaded: LoadedSpec, count: int, split: str | None) -> Preview:
    names = loaded.spec.split_names
    split = split or (ONLY_SPLIT if ONLY_SPLIT in names else names[0])
    if split not in names:
        cause = f"the spec has no split {split!r}"
        raise UsageError(cause, path=loaded.url, remedy=suggest(split, names))
    notes = ["a build shuffles these samples"] if loaded.spec.shuffle else []
    with storage.using(loaded.spec.stores):
        inputs = _list_inputs(loaded, notes)
        recipe, _ = make_recipe(inputs)
        # A build joins small blocks, which would read far ahead where few columns are picked.
        recipe = replace(recipe, sources=[replace(s, least_batch_bytes=1) for s in recipe.sources])
        job = _job(inputs, recipe, _states(inputs, recipe, notes))
        samples = list[dict[str, Any]]()
        for block in _blocks(job, inputs, split, notes) if count else ():
            batch = block.batch(split, job.schema)[: count - len(samples)]
            samples += [sample_at(batch, row) for row in range(len(batch))]
            if len(samples) == count:
                break
    return Preview(job.schema, samples, list(dict.fromkeys(notes)))


def _list_inputs(loaded: LoadedSpec, notes: list[str]) -> _Inputs:
    spec, listing = loaded.spec, Listing(loaded)
    try:
        listing.require_window()
    except LateError as late:
        if not listing.sources[0]:
            late.remedy = (
                "Pass the day after the data's last, as `variables={'date': 'YYYY-MM-DD'}`"
            )
            raise
        notes.append(f"a build would stop, since {late.cause}")
    named = [
        # A fingerprint stands in for the digest, which would take reading the whole file.
        [
            i._replace(digest=i.file.fingerprint)
            for i in with_final_names(source, own, loaded.folder)
        ]
        for source, own in zip(
            spec.sources_and_lookups, (*listing.sources, *listing.lookups), strict=True
        )
    ]
    frozen = open_version(storage.normalize(spec.frozen, loaded.folder)) if spec.frozen else None
    count = len(spec.source)
    return _Inputs(loaded, named[:count], named[count:], read_code(spec, loaded.folder), frozen)


def _job(inputs: _Inputs, recipe: Recipe, states: States) -> _PreviewJob:
    return _PreviewJob(recipe, Lease(Layout(inputs.loaded.output), "preview"), learned=dict(states))


def _unit(inputs: _Inputs, split: str) -> Unit:
    """All files that may hold rows of the split. They are opened only when they are reached."""
    split_of = splits_by_input(inputs.loaded)
    if inputs.loaded.spec.pairs_by_order:  # rows pair from the very start, so none can be passed
        return Unit((tuple(tuple(map(Span, files)) for files in inputs.sources),))
    pairs = [pair for pair in pair_by_name(inputs.sources) if split_of(pair[0]) in (None, split)]
    pieces = tuple(tuple((Span(entry),) for entry in pair) for pair in pairs)
    return Unit(pieces, split_of(pairs[0][0]) if pairs else split)


def _blocks(job: BuildJob, inputs: _Inputs, split: str, notes: list[str]) -> Iterator[SampleBlock]:
    """Those that hold rows of the split."""
    unit, split_of, seen = _unit(inputs, split), splits_by_input(inputs.loaded), 0
    samples = UnitSamples(job, unit, preview=True)
    for block in samples if unit.pieces else ():
        if samples.rejected:
            notes.append("bad rows were set aside, as [errors] max_rows allows")
        if unit.split is None and split_of(inputs.sources[0][0]):
            block = _by_file(block, inputs, split)
        if split in block.chosen:
            yield block
        if (seen := seen + len(block.lead)) > SEARCHED_ROWS:
            notes.append(f"only the first {seen:,} rows were searched for samples of {split}")
            return


def _by_file(block: SampleBlock, inputs: _Inputs, split: str) -> SampleBlock:
    """For a unit that spans the files of several splits."""
    split_of, good = splits_by_input(inputs.loaded), next(iter(block.chosen.values()), ())
    rows = np.flatnonzero(block.lead.by_file(lambda entry: split_of(entry) == split))
    rows = rows if good is None else np.intersect1d(rows, good)
    return replace(block, chosen={split: rows} if len(rows) else {})


def _states(inputs: _Inputs, recipe: Recipe, notes: list[str]) -> States:
    if not recipe.fitted_steps:
        return {}
    if inputs.frozen:
        return _stored_states(recipe, inputs.frozen)
    current = current_version(Layout(inputs.loaded.output))
    if current and _fits(current, recipe):
        with suppress(DataError, NotFoundError):  # damaged, which `validate` reports
            states = _stored_states(recipe, current)
            version = current.manifest.version
            notes.append(f"statistics and vocabularies are those of the current version, {version}")
            return states
    learned, rows = dict[str, Any](), 0
    for names in recipe.fit_rounds():
        seen, rows = _first_values(_job(inputs, recipe, learned), inputs, names)
        for name in names:
            learned[name] = _fit(recipe.fitted_steps[name], seen[name], inputs.loaded)
    notes.append(
        f"statistics and vocabularies were fitted on the first {rows:,} train rows only, "
        "so a build may give other values and ids"
    )
    return learned


def _fits(version: Version, recipe: Recipe) -> bool:
    """Whether the version fitted the same steps on the same columns."""

    def basis(described: Any) -> Any:
        fitted = {plan.name for plan in recipe.fields if any(plan.fitted_steps())}
        plans = [plan for plan in described["fields"] if plan["name"] in fitted]
        return plans, described.get("rows")

    has_all = version.manifest.fitted.keys() >= recipe.fitted_steps.keys()
    return has_all and basis(version.manifest.recipe) == basis(recipe.described)


def _stored_states(recipe: Recipe, version: Version) -> States:
    steps, entries = recipe.fitted_steps, version.manifest.fitted
    return {name: load_state(step, version.url, entries[name]) for name, step in steps.items()}


def _first_values(
    job: BuildJob, inputs: _Inputs, names: Sequence[str]
) -> tuple[dict[str, list[pa.Array]], int]:
    """What the steps that learn these states are given in the first train rows, and how many."""
    seen, rows, size = defaultdict[str, list[pa.Array]](list), 0, 0
    for column, name in job.recipe.run_empty(job.states).values():
        seen[name or ""].append(column)
    for block in _blocks(job, inputs, ONLY_SPLIT, []):
        for column, name in block.columns.values():
            values = block.rows(ONLY_SPLIT, column)[: FITTED_ROWS - rows]
            seen[name or ""] += [values] * (name in names)
            size += values.nbytes
        if (rows := rows + len(values)) >= FITTED_ROWS or size >= FITTED_BYTES:
            break
    return seen, rows


def _fit(step: FittedStep, columns: Sequence[pa.Array], loaded: LoadedSpec) -> Any:
    if not isinstance(step, Vocab):
        return step.load(step.finish(step.merge([step.observe(column) for column in columns])))
    counts = TokenCounts()
    if step.tokens:
        content = storage.read_bytes(storage.normalize(step.tokens, loaded.folder))
        counts.add(listed := read_tokens(content, step.tokens), np.zeros(len(listed), np.int64))
    admitted = len(counts)
    for column in columns:
        step.count(column, counts)
    return step.load(step.admit(counts.finish(), admitted, loaded.spec.carries)[0])
