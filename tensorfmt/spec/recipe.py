"""The spec resolved against the data: which cells each field reads, and as what."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import no_rows
from tensorfmt.digests import key_of
from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.formats import registry
from tensorfmt.formats.base import Pick, Reader
from tensorfmt.parallel import cached
from tensorfmt.settings import Settings
from tensorfmt.spec.field_plan import FieldPlan, Functions, States, run_field
from tensorfmt.spec.model import Spec
from tensorfmt.spec.transforms.step import Context, FittedStep
from tensorfmt.spec.transforms.user import Code

# Raise it with any change that makes the same input and spec give other bytes.
ENCODER_REVISION = 2


def are_positions(names: Sequence[str]) -> bool:
    """Whether these are the names that a table with no header gives its columns."""
    return bool(names) and (names[0], names[-1]) == ("0", str(len(names) - 1))


def match_picks(
    picks: Sequence[Pick], first: Sequence[str], names: Sequence[str], url: str
) -> Sequence[Pick]:
    """Picks made against the ``first`` file's column names, for a file that has ``names``."""
    if names == first:
        return picks
    places = {name: position for position, name in enumerate(names)}

    def moved(position: int) -> int:
        name = first[position]
        if name not in places:
            cause = f"it lacks the column {name!r} of its source's first file"
            raise DataError(cause, path=url, remedy=suggest(name, names))
        if len(places) < len(names) and (names.count(name), first.count(name)) != (1, 1):
            raise DataError(f"several columns are named {name!r}", path=url, remedy="Rename one")
        return places[name]

    def match(column: str | int | range) -> Sequence[str | int | range]:
        if isinstance(column, range):
            return [range(moved(position), moved(position) + 1) for position in column]
        return [column if isinstance(column, str) else moved(column)]

    return [p._replace(columns=tuple(m for c in p.columns for m in match(c))) for p in picks]


@dataclass(frozen=True)
class SourcePlan:
    format: str
    options: Settings
    names: Sequence[str]  # the first file's columns
    picks: Sequence[Pick]
    schema: pa.Schema  # of what is picked

    @property
    def per_file(self) -> bool:
        return getattr(self.options, "per_file", False)

    @cached
    def reader(self) -> type[Reader[Any]]:
        return registry.load(self.format).reader

    def open(self, source: storage.Input, threads: int = 1) -> Reader[Any]:
        return self.reader(source, self.options, threads)


@contextmanager
def blamed_on(field: str) -> Iterator[None]:
    """Gives a spec error that has no place yet the field's."""
    try:
        yield
    except UsageError as wrong:
        wrong.place = f"fields.{field}"
        raise


@dataclass(frozen=True)
class Recipe:
    spec: Spec
    sources: Sequence[SourcePlan]
    fields: Sequence[FieldPlan]
    group: FieldPlan | None  # the `by` key of the split, read like a field but not stored
    code: Sequence[Code]

    @property
    def all_fields(self) -> Sequence[FieldPlan]:
        return [*self.fields, self.group] if self.group else self.fields

    @cached
    def described(self) -> dict[str, Any]:
        """All that serving needs, as plain JSON."""
        return {
            "fields": [plan.model_dump(mode="json", exclude_none=True) for plan in self.fields],
            "columns": [
                len(source.names) if are_positions(source.names) else list(source.names)
                for source in self.sources
            ],
            "functions": {code.name: code.digest for code in self.code},
        }

    @cached
    def fingerprint(self) -> str:
        """Covers what decides a row's values, its split, and whether it is bad."""
        spec = self.spec.resolved()
        sources = [
            (source.format, source.name, source.options.model_dump(mode="json", exclude_none=True))
            for source in self.spec.source
        ]
        # A unit's key holds its own split, so moving other files or days does not rebuild it.
        split = {k: v for k, v in spec.get("split", {}).items() if k not in ("files", "days")}
        batches = spec.get("batches", {}) | {"size": None}
        limits = batches if batches.get("format") == "multislot" else None
        return key_of(ENCODER_REVISION, self.described, sources, split, limits)

    @cached
    def fitted_steps(self) -> dict[str, FittedStep]:
        """One step for each state. Of steps that share one, any may give its settings."""
        steps: dict[str, FittedStep] = {}
        for plan in self.fields:
            for name, step in plan.fitted_steps():
                known = steps.setdefault(name, step).model_dump(exclude_none=True)
                given = step.model_dump(exclude_none=True)
                if known | given != given | known:
                    cause = f"{name} has other settings in an earlier field"
                    raise UsageError(cause, place=f"fields.{plan.name}", remedy="State them once")
                steps[name] = step.model_copy(update=known)
        return dict(sorted(steps.items()))

    @property
    def functions(self) -> Functions:
        return {code.name: code.load() for code in self.code}

    @cached
    def _labels(self) -> dict[str, str | list[str]]:
        return {plan.name: plan.labels(self.sources[plan.source].names) for plan in self.fields}

    def context(self, plan: FieldPlan, read: Mapping[str, pa.Array]) -> Context:
        return Context(plan.name, plan.salts, self._labels[plan.name], read, self.functions)

    def run_empty(self, states: States) -> dict[str, tuple[pa.Array, str | None]]:
        """What ``run_field`` gives each field for no rows, which shows types and spec errors."""
        picked, no_paths = [no_rows(s.schema) for s in self.sources], pa.nulls(0, pa.string())
        read = {p.name: picked[p.source][p.name] if p.columns else no_paths for p in self.fields}
        results = {}
        for plan in self.fields:
            with blamed_on(plan.name):
                results[plan.name] = run_field(plan, self.context(plan, read), states)
        return results

    def fit_rounds(self) -> list[list[str]]:
        """The states in the order they can be fitted: each needs the ones before it in a field."""
        rounds: list[list[str]] = []
        chains = [[name for name, _ in plan.fitted_steps()] for plan in self.fields]
        while chains := [chain for chain in chains if chain]:
            later = {name for chain in chains for name in chain[1:]}
            rounds.append(sorted({chain[0] for chain in chains} - later))
            if not rounds[-1]:
                cause = "a shared vocabulary depends on its own result"
                raise UsageError(cause, place="fields", remedy="Give one of its uses another name")
            chains = [chain[chain[0] in rounds[-1] :] for chain in chains]
        return rounds

    def blank_states(self) -> States:
        """States fitted on no rows, which give the right types before anything is fitted."""
        states: dict[str, Any] = {}
        for names in self.fit_rounds():
            for field, (column, name) in self.run_empty(states).items():
                if name in names:
                    step = self.fitted_steps[name]
                    with blamed_on(field):
                        states[name] = step.load(step.finish(step.observe(column)))
        return states
