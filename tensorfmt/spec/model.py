"""The spec: what a dataset is made from and how. docs/spec.md describes every key."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import NonNegativeInt, PositiveInt, StrictInt, model_validator

from tensorfmt.settings import ByteSize, Settings
from tensorfmt.spec.field import Field
from tensorfmt.spec.source import Pairing, Source
from tensorfmt.spec.split import ONLY_SPLIT, Split
from tensorfmt.spec.values import OneOrMore, Text


class Shards(Settings):
    size: ByteSize = 128 << 20
    compression: Literal["none", "snappy", "gzip"] = "snappy"
    chunk: Annotated[ByteSize, pydantic.Field(le=256 << 20)] = 1 << 20


class Batches(Settings):
    size: PositiveInt | None = None
    format: Literal["slots", "multislot"] = "slots"
    keep_zeros: bool = False

    @model_validator(mode="after")
    def _has_size(self) -> Self:
        if self.format == "slots" and self.size is None:
            raise ValueError("`size` is required. Add the rows in a batch, such as size = 512")
        return self


class Shuffle(Settings):
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**63)]


class Errors(Settings):
    max_rows: NonNegativeInt = 0


class Checks(Settings):
    min_rows: NonNegativeInt = 0
    max_drop: Annotated[float, pydantic.Field(ge=0, le=1)] | None = None
    no_nan: bool | tuple[str, ...] = False
    ranges: dict[str, tuple[StrictInt | float, StrictInt | float]] = {}  # noqa: RUF012


class Spec(Settings):
    output: Text | None = None
    source: OneOrMore[Source]
    pair: Pairing = "name"
    fields: dict[Text, Field] = {}  # noqa: RUF012
    frozen: Text | None = None
    split: Split | None = None
    shuffle: Shuffle | None = None
    errors: Errors = Errors()
    shards: Shards = Shards()
    batches: Batches | None = None
    checks: Checks = Checks()

    @model_validator(mode="after")
    def _batches_need_slots(self) -> Self:
        if self.batches and not any(field.slot for field in self.fields.values()):
            raise ValueError("[batches] is set but no field has a slot. Give a field a `slot`")
        return self

    @property
    def pairs_by_order(self) -> bool:
        asked = "order" in (self.pair, *(source.pair for source in self.source))
        return asked and len(self.source) > 1

    @property
    def split_names(self) -> list[str]:
        return self.split.names if self.split else [ONLY_SPLIT]

    def resolved(self) -> dict[str, Any]:
        """Plain JSON with every default filled in, and without ``output``."""
        plain = self.model_dump(mode="json", exclude={"output"}, exclude_none=True)
        for written, source in zip(plain["source"], self.source, strict=True):
            written |= source.options.model_dump(mode="json", exclude_none=True)
        return plain
