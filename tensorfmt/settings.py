"""Checked settings: an unknown key is an error that suggests the near one."""

import difflib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic

from tensorfmt.errors import UsageError, suggest

# A number of bytes, also written as "128MiB" or "1 GB".
ByteSize = Annotated[
    int,
    pydantic.BeforeValidator(
        lambda size: pydantic.TypeAdapter(pydantic.ByteSize).validate_python(size)
    ),
    pydantic.Field(gt=0),
]


class Settings(pydantic.BaseModel):
    """The base of the spec's tables and of each format's options."""

    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        populate_by_name=True,
        ser_json_inf_nan="constants",
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and cls.model_config["extra"] == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known and key not in cls.model_fields:
                    hint = suggest(str(key), known) if known else "Remove it"
                    raise ValueError(f"unknown key {key!r}. {hint}")
        return given

    @classmethod
    def _how_to_state(cls, key: str, place: str) -> str:
        """A required key's ``description``, and its ``examples`` as they are written there."""
        field = cls.model_fields.get(key)
        if not (field and field.description and field.examples):
            return "Add it"
        if place in ("read", "write", "options"):  # a dict that is passed to a function
            ways = [f"`{place}={{{key!r}: {value!r}}}`" for value in field.examples]
        else:
            ways = [f"{key} = {json.dumps(value)}" for value in field.examples]
        return f"{field.description}: {' or '.join(ways)}"

    @classmethod
    def parse(cls, given: Mapping[str, Any], *, path: str = "", place: str = "") -> Self:
        """Check ``given``, raising a ``UsageError`` that never repeats a value."""
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as failure:
            first = failure.errors()[0]
            steps = [f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in first["loc"]]
            cause, _, remedy = first["msg"].removeprefix("Value error, ").partition(". ")
            if first["type"] == "missing":
                key, others = str(first["loc"][-1]), map(str, first["input"])
                cause, remedy = "this key is required", cls._how_to_state(key, place)
                for near in difflib.get_close_matches(key, others, n=1, cutoff=0.8):
                    remedy = f"Perhaps you meant it by {near!r}"
            elif first["type"] == "model_type":
                cause, remedy = "this must be a table", "Write it as a [section] with its own keys"
            raise UsageError(
                cause[0].lower() + cause[1:],
                path=path,
                place=(place + "".join(steps)).lstrip("."),
                remedy=remedy or "Correct the value",
            ) from None
