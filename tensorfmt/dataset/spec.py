"""The spec: what a dataset is made from and how. docs/spec.md describes every key."""

import math
import re
from typing import Annotated, Any, Literal, Self, TypeVar

import pydantic
from pydantic import BeforeValidator, NonNegativeInt, PositiveInt, StrictInt, model_validator

from tensorfmt.columns import DTYPE_NAMES
from tensorfmt.dataset.transforms import Transform
from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats import registry
from tensorfmt.limits import MAX_RANK
from tensorfmt.settings import ByteSize, Settings

T = TypeVar("T")
OneOrMore = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    pydantic.Field(min_length=1),
]
Text = Annotated[str, pydantic.Field(min_length=1)]
Pairing = Literal["name", "order"]

ONLY_SPLIT = "train"
_SPLIT_NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)


def _one_of_two(given: Any) -> Any:
    """Keeps pydantic from reporting each member of a union as a place in the spec."""
    if isinstance(given, bool) or not isinstance(given, int | str):
        raise ValueError("a column is a name, a position or a range. Write 'age', 0 or '1:785'")
    return given


Column = Annotated[StrictInt | str, BeforeValidator(_one_of_two)]


class Source(Settings):
    """Keys other than these are options of the format."""

    model_config = pydantic.ConfigDict(extra="allow")

    paths: OneOrMore[Text]
    format: str
    name: Text | None = None
    pair: Pairing | None = None

    @property
    def options(self) -> Settings:
        kind = registry.load(self.format).read_options
        given = dict(self.model_extra or {})
        if self.name and "name" in kind.model_fields:
            given["name"] = self.name
        own_keys = [key for key in type(self).model_fields if key not in kind.model_fields]
        for key in given.keys() - kind.model_fields.keys():
            known = [*kind.model_fields, *own_keys]
            raise UsageError(f"unknown key {key!r}", remedy=suggest(key, known))
        return kind.parse(given)


class Field(Settings):
    columns: OneOrMore[Column] | None = None
    source: Column | None = None
    from_path: Text | None = None
    per_column: bool = False
    dtype: str | None = None
    shape: Annotated[tuple[StrictInt, ...], pydantic.Field(max_length=MAX_RANK)] | None = None
    missing: StrictInt | float | str | None = None
    nullable: bool = False
    separator: Annotated[OneOrMore[Text], pydantic.Field(max_length=2)] | None = None
    value_separator: Text = ":"
    transform: OneOrMore[Transform] | None = None
    slot: Literal["dense", "sparse", "sparse-value", "index", "string"] | None = None
    dim: PositiveInt | None = None
    padding: StrictInt | float | None = None

    @pydantic.field_validator("transform", "slot", mode="before")
    @classmethod
    def _none_may_be_spelt_out(cls, given: Any) -> Any:
        return None if given in ([], "none") else given

    @model_validator(mode="after")
    def _agree(self) -> Self:
        dtypes = (*DTYPE_NAMES, "string")
        if self.dtype is not None and self.dtype not in dtypes:
            raise ValueError(f"there is no dtype {self.dtype!r}. {suggest(self.dtype, dtypes)}")
        if self.nullable and self.missing is not None:
            raise ValueError("`missing` fills the gaps that `nullable` keeps. Remove one of them")
        if self.from_path and (self.columns or self.per_column):
            raise ValueError("a field comes from columns or from the path. Remove one of them")
        if self.shape and min(self.shape) < -1:
            raise ValueError("`shape` has a negative size. Use -1 for an axis to be worked out")
        try:
            if self.from_path and re.compile(self.from_path).groups != 1:
                raise ValueError("`from_path` needs exactly one group. Write it like '^([^/]+)/'")
        except re.error as malformed:
            raise ValueError(f"`from_path` is no regular expression: {malformed}") from None
        return self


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


class Split(Settings):
    ratios: dict[str, Annotated[float, pydantic.Field(gt=0)]] | None = None
    by: Column | None = None
    source: Column | None = None
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**63)] = 0
    files: dict[str, OneOrMore[Text]] | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.ratios) == bool(self.files) or (self.files and self.by is not None):
            raise ValueError("a split goes by `ratios` (and `by`) or by `files`. Give one of them")
        if self.ratios and not math.isclose(total := sum(self.ratios.values()), 1, abs_tol=1e-6):
            raise ValueError(f"the ratios add up to {total:g}. Make them add up to 1")
        for name in self.names:
            if not _SPLIT_NAME.fullmatch(name):
                raise ValueError(f"{name!r} cannot name a folder. Use letters, digits, - and _")
        return self

    @property
    def names(self) -> list[str]:
        return sorted(self.ratios or self.files or ())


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
