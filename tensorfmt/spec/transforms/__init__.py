"""The steps of a field's ``transform`` list."""

from collections.abc import Mapping
from typing import Annotated, Any

import pydantic

from tensorfmt.errors import UsageError, suggest
from tensorfmt.spec.transforms.frames import Frames
from tensorfmt.spec.transforms.ids import Classes, Hash
from tensorfmt.spec.transforms.lists import First, Last, Pad
from tensorfmt.spec.transforms.numbers import Bucketize, Clip, Log1p, Scale
from tensorfmt.spec.transforms.statistics import MinMax, Standardize
from tensorfmt.spec.transforms.step import Step
from tensorfmt.spec.transforms.user import Function
from tensorfmt.spec.transforms.vocabulary import Vocab

_KINDS = (
    Scale,
    Clip,
    Log1p,
    Standardize,
    MinMax,
    Bucketize,
    Hash,
    Vocab,
    Classes,
    First,
    Last,
    Pad,
    Frames,
    Function,
)
STEPS: dict[str, type[Step]] = {kind.key(): kind for kind in _KINDS}


def _parse(given: Any) -> Step:
    """``"log1p"``, ``{ last = 50 }`` or ``{ clip = { min = 0 } }``; in Python also a function."""
    if isinstance(given, Step):
        return given
    if callable(given):
        given = {"function": given}
    given = (
        {given: {}} if isinstance(given, str) else dict(given) if isinstance(given, Mapping) else {}
    )
    names = [name for name in given if name in STEPS] or list(given)
    if len(names) != 1:
        raise ValueError('each step names one transform. Write "log1p" or { clip = { min = 0 } }')
    if names[0] not in STEPS:
        raise ValueError(f"there is no transform {names[0]!r}. {suggest(names[0], STEPS)}")
    kind, argument = STEPS[names[0]], given.pop(names[0])
    if not isinstance(argument, Mapping):
        argument = {next(iter(kind.model_fields), "argument"): argument}
    try:
        return kind.parse({**argument, **given}, place=names[0])
    except UsageError as wrong:
        raise ValueError(f"{wrong.place}: {wrong.cause}. {wrong.remedy}") from None


def _dump(step: Step) -> dict[str, Any]:
    return {step.key(): step.model_dump(mode="json", exclude_none=True)}


Transform = Annotated[Step, pydantic.PlainValidator(_parse), pydantic.PlainSerializer(_dump)]
