"""The spec: what a dataset is made from and how. docs/spec.md describes every key."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import NonNegativeInt, PositiveInt, StrictInt, model_validator

from tensorfmt import storage
from tensorfmt.settings import ByteSize, Settings
from tensorfmt.spec.field import Field
from tensorfmt.spec.rows import Lookup, RowFilter
from tensorfmt.spec.source import Pairing, Source
from tensorfmt.spec.split import ONLY_SPLIT, Split
from tensorfmt.spec.values import OneOrMore, Seed, Text
from tensorfmt.spec.window import Window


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
    seed: Seed
    within: Literal["day", "hour"] | None = None


class Fit(Settings):
    carry: bool = False


class Errors(Settings):
    max_rows: NonNegativeInt = 0


class Checks(Settings):
    min_rows: NonNegativeInt = 0
    max_drop: Annotated[float, pydantic.Field(ge=0, le=1)] | None = None
    max_drift: Annotated[float, pydantic.Field(ge=0, le=1)] | None = None
    ignore_drift: OneOrMore[Text] | None = None  # fields that differ each day by design
    no_nan: bool | tuple[str, ...] = False
    ranges: dict[str, tuple[StrictInt | float, StrictInt | float]] = {}  # noqa: RUF012


class Spec(Settings):
    output: Text | None = None
    source: OneOrMore[Source]
    pair: Pairing = "name"
    lookup: OneOrMore[Lookup] | None = None
    derive: dict[Text, Text] | None = None
    rows: RowFilter | None = None
    fields: dict[Text, Field] = {}  # noqa: RUF012
    window: Window | None = None
    frozen: Text | None = None
    fit: Fit | None = None
    split: Split | None = None
    shuffle: Shuffle | None = None
    errors: Errors = Errors()
    shards: Shards = Shards()
    batches: Batches | None = None
    checks: Checks = Checks()
    stores: storage.Stores = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _batches_need_slots(self) -> Self:
        if self.batches and not any(field.slot for field in self.fields.values()):
            raise ValueError("[batches] is set but no field has a slot. Give a field a `slot`")
        return self

    @model_validator(mode="after")
    def _days_need_a_window(self) -> Self:
        within = self.shuffle and self.shuffle.within
        if not self.window and (within or (self.split and self.split.days)):
            key = "[shuffle] within" if within else "[split] days"
            raise ValueError(f"{key} needs a window. Add [window], and {{day}} to `paths`")
        if within == "hour" and self.window and not self.window.hours:
            raise ValueError('the window has no hours to shuffle within. Set within = "day"')
        return self

    @model_validator(mode="after")
    def _can_carry(self) -> Self:
        if self.carries and self.frozen:
            raise ValueError("`frozen` and `carry` both say where state comes from. Remove one")
        if self.carries and self.split and self.split.ratios and self.split.by is None:
            raise ValueError(
                "`carry` cannot go with a split by row numbers, which move when a file is edited. "
                "Add `by` to [split], or split by `files` or `days`"
            )
        return self

    @property
    def sources_and_lookups(self) -> tuple[Source, ...]:
        return (*self.source, *(self.lookup or ()))

    @property
    def carries(self) -> bool:
        return bool(self.fit and self.fit.carry)

    @property
    def pairs_by_order(self) -> bool:
        asked = "order" in (self.pair, *(source.pair for source in self.source))
        return asked and len(self.source) > 1

    @property
    def split_names(self) -> list[str]:
        return self.split.names if self.split else [ONLY_SPLIT]

    def resolved(self) -> dict[str, Any]:
        """Plain JSON with every default filled in, and without ``output`` and ``stores``."""
        plain = self.model_dump(mode="json", exclude={"output", "stores"}, exclude_none=True)
        tables = [*plain["source"], *plain.get("lookup", ())]
        for written, source in zip(tables, self.sources_and_lookups, strict=True):
            written |= source.options.model_dump(mode="json", exclude_none=True)
        return plain
