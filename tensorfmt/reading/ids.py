"""What a version's ids stand for, and whether several versions' ids stand for the same."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats.schema import describe
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.transforms.ids import Classes, Hash
from tensorfmt.spec.transforms.numbers import Bucketize
from tensorfmt.spec.transforms.vocabulary import FIRST_TOKEN_ID, Vocab
from tensorfmt.versions import fitted
from tensorfmt.versions.manifest import Version, read_entry


def _plans(version: Version) -> dict[str, FieldPlan]:
    return {plan["name"]: FieldPlan.parse(plan) for plan in version.manifest.recipe["fields"]}


def _state(version: Version, name: str) -> pa.Table:
    return fitted.from_bytes(read_entry(version.url, version.manifest.fitted[name]))


def _vocabularies(version: Version) -> dict[str, str]:
    """Each state's name, by shared name and by field. A field's own name comes first."""
    shared, by_field = dict[str, str](), {}
    for plan in _plans(version).values():
        for state, step in plan.fitted_steps():
            if isinstance(step, Vocab):
                by_field[plan.name] = state
                shared |= {step.name: state} if step.name else {}
    return shared | by_field


def _longer(one: pa.ChunkedArray, other: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The vocabulary that grew from the other, or None if they give a token different ids."""
    short, long = sorted((one, other), key=len)
    return long if long[: len(short)].equals(short) else None


def vocabulary(versions: Sequence[Version], name: str) -> list[str | None]:
    known = [_vocabularies(version) for version in versions]
    holders = [
        (v, states[name]) for v, states in zip(versions, known, strict=True) if name in states
    ]
    if not holders:
        remedy = suggest(name, known[0]) if known[0] else "Give a field the step `vocab`"
        raise UsageError(f"there is no vocabulary {name!r}", path=versions[0].url, remedy=remedy)
    tokens = _state(*holders[0])["token"]
    for version, state in holders[1:]:
        if (tokens := _longer(tokens, _state(version, state)["token"])) is None:
            cause = f"its vocabulary {name!r} is not that of {holders[0][0].url}"
            raise UsageError(cause, path=version.url, remedy="Open them one by one")
    texts = [token.decode(errors="surrogateescape") for token in tokens.to_pylist()]
    return [None] * FIRST_TOKEN_ID + texts


def _described(field: pa.Field) -> str:
    notes = [f"{key.decode()} {value.decode()}" for key, value in (field.metadata or {}).items()]
    return ", ".join([describe(field.type), *["nullable"] * field.nullable, *notes])


def _stated_ids(plan: FieldPlan) -> Iterator[object]:
    """The steps that make ids without fitting, and the kind of each fitted step."""
    for step in plan.steps:
        if isinstance(step, Hash | Classes | Bucketize):
            yield step, plan.salts if isinstance(step, Hash) and step.salt else None
    yield [step.key() for _, step in plan.fitted_steps()]


def require_agreement(versions: Sequence[Version], fields: Sequence[str]) -> None:
    """Refuse versions whose records differ in layout, or whose ``fields`` differ in meaning."""
    first, *others = versions
    plans = _plans(first)
    longest: dict[str, pa.ChunkedArray] = {}

    def refusal(version: Version, what: str, remedy: str) -> UsageError:
        cause = f"it cannot be read as one with {first.url}: {what}"
        return UsageError(cause, path=version.url, remedy=remedy)

    def states_agree(version: Version, ours: str, theirs: str, is_vocabulary: bool) -> bool:
        if first.manifest.fitted[ours].digest == version.manifest.fitted[theirs].digest:
            return True
        if not is_vocabulary:
            return False
        known = longest[ours] if ours in longest else _state(first, ours)["token"]
        longest[ours] = _longer(known, _state(version, theirs)["token"])
        return longest[ours] is not None

    same_fields = "Build both from the same [fields]"
    same_fit = (
        "Build one with `frozen` naming the other in that step, read versions of one output built "
        "with [fit] carry, or leave it out of `fields`"
    )
    for version in others:
        if version.schema.names != first.schema.names:
            what = f"its fields are {version.schema.names}, not {first.schema.names}"
            raise refusal(version, what, same_fields)
        for ours, theirs in zip(first.schema, version.schema, strict=True):
            same_layout = (ours.type, ours.nullable) == (theirs.type, theirs.nullable)
            if not same_layout or (ours.name in fields and ours.metadata != theirs.metadata):
                what = f"the field {ours.name!r} is {_described(theirs)}, not {_described(ours)}"
                is_fitted = same_layout and any(plans[ours.name].fitted_steps())
                raise refusal(version, what, same_fit if is_fitted else same_fields)
        their_plans = _plans(version)
        for name in fields:
            if list(_stated_ids(plans[name])) != list(_stated_ids(their_plans[name])):
                what = f"the field {name!r} has other steps, or hashes with another salt"
                raise refusal(version, what, f"{same_fields}, stating `salt` for a hash")
            steps = zip(plans[name].fitted_steps(), their_plans[name].fitted_steps(), strict=True)
            for (state, step), (their_state, _) in steps:
                if not states_agree(version, state, their_state, isinstance(step, Vocab)):
                    what = f"the field {name!r} was fitted to another {step.key()}"
                    raise refusal(version, what, same_fit)
