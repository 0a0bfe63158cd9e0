"""The spec resolved against the data: which cells each field reads, and as what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any, NamedTuple

import pyarrow as pa

from tensorfmt.digests import key_of
from tensorfmt.errors import UsageError
from tensorfmt.parallel import cached
from tensorfmt.spec.field_plan import FieldPlan, Functions, States, blamed_on, run_field
from tensorfmt.spec.framing import Framer
from tensorfmt.spec.lookups import LookupFiles
from tensorfmt.spec.model import Spec
from tensorfmt.spec.row_plan import RowPlan
from tensorfmt.spec.source_plan import SourcePlan, are_positions
from tensorfmt.spec.transforms.step import Context, FittedStep
from tensorfmt.spec.user_code import UserCode

# Raise it with any change that makes the same input and spec give other bytes.
ENCODER_REVISION = 3


def sql_library(spec: Spec) -> dict[str, str]:
    """DuckDB's version, for a spec whose samples depend on it."""
    uses_sql = spec.derive or (spec.rows and spec.rows.where)
    return {"duckdb": metadata.version("duckdb")} if uses_sql else {}


def source_columns(described: Mapping[str, Any]) -> list[list[str]]:
    """The names of each source's columns, from a stored ``Recipe.described``."""
    return [
        [str(position) for position in range(names)] if isinstance(names, int) else names
        for names in described["columns"]
    ]


class SplitKey(NamedTuple):
    """A column of ``[split] by``, or its ``column``. It is read like a field, but not stored."""

    plan: FieldPlan
    column: str
    is_text: bool  # as it is read
    as_number: bool


@dataclass(frozen=True)
class Recipe:
    spec: Spec
    sources: Sequence[SourcePlan]
    fields: Sequence[FieldPlan]
    read_types: Mapping[str, pa.DataType]  # of the fields, before their steps
    split_keys: Sequence[SplitKey]
    rows: RowPlan | None
    lookups: Sequence[LookupFiles]
    code: UserCode

    @property
    def needs_whole_files(self) -> bool:
        """Whether a sample can be made of several rows."""
        return any(plan.frames and not plan.per_file for plan in self.fields)

    @cached
    def described(self) -> dict[str, Any]:
        """All that serving needs and that the next version is compared with, as plain JSON."""
        described = {
            "fields": [plan.model_dump(mode="json", exclude_none=True) for plan in self.fields],
            "columns": [
                len(source.names) if are_positions(source.names) else list(source.names)
                for source in self.sources
            ],
            "functions": dict.fromkeys(self.code.sources, self.code.digest),
        }
        if self.rows:
            described["rows"] = self.rows.model_dump(mode="json", exclude_none=True)
        if self.split_keys:
            described["split_keys"] = [
                {"column": key.column, "as_number": key.as_number} for key in self.split_keys
            ]
        return described

    @cached
    def fingerprint(self) -> str:
        """Covers what decides a row's values, its split, and whether it is bad."""
        spec = self.spec.resolved()
        sources = [
            (
                given.format,
                given.name,
                source.opener.format.revision,
                source.options.model_dump(mode="json"),
            )
            for given, source in zip(self.spec.source, self.sources, strict=True)
        ]
        types = [str(type_) for type_ in self.read_types.values()]  # other files can widen them
        # A unit's key holds its own split, so moving other files or days does not rebuild it.
        split = {k: v for k, v in spec.get("split", {}).items() if k not in ("files", "days")}
        batches = spec.get("batches", {}) | {"size": None}
        limits = batches if batches.get("format") == "multislot" else None
        others = self.code.digest, [lookup.key for lookup in self.lookups], sql_library(self.spec)
        return key_of(ENCODER_REVISION, self.described, sources, types, split, limits, others)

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
        return self.code.functions

    @cached
    def _labels(self) -> dict[str, str | list[str]]:
        return {plan.name: plan.labels(self.sources[plan.source].names) for plan in self.fields}

    def context(self, plan: FieldPlan, read: Mapping[str, pa.Array]) -> Context:
        return Context(plan.name, plan.salts, self._labels[plan.name], read, self.functions)

    def run_empty(self, states: States) -> dict[str, tuple[pa.Array, str | None]]:
        """What ``run_field`` gives each field for no rows, which shows types and spec errors."""
        read = {name: pa.nulls(0, type_) for name, type_ in self.read_types.items()}
        results = {}
        for plan in self.fields:
            with blamed_on(plan.name):
                results[plan.name] = run_field(plan, self.context(plan, read), states)
        return results

    def framer(self, states: States) -> Framer | None:
        """A new one for each run of rows, if a field has `frames`. All steps must be fitted."""
        if not any(plan.frames for plan in self.fields):
            return None
        return Framer(self.fields, {name: c for name, (c, _) in self.run_empty(states).items()})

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
