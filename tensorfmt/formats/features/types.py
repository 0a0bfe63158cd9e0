"""A feature's type as the ``features`` option states it, and as ``inspect`` shows it.

features = name ":" type ["?"] {"," ...}       "?": a record may lack it
type     = value | "steps<" value ">"          steps: a SequenceExample's feature list
value    = item | "list<" item ">" | "sparse<uint64, " dtype ">" | "none"
item     = dtype ["[" size {"," size} "]"]
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa

from tensorfmt.errors import UsageError, excerpt, suggest
from tensorfmt.formats.schema import TypeParts, describe

NO_KIND = TypeParts("binary", lists=1)  # the column of a feature that never has a kind: empty lists
STEPS, KINDLESS = b"steps", b"kindless"  # field metadata, by which a writer restores the two

_FEATURE = re.compile(
    r"""\s*(?P<name>.*?):\s*(?P<steps>steps<)?
    (?: sparse<uint64,\s*(?P<sparse>\w+)>
      | (?P<list>list<)? (?P<dtype>\w+) (?:\[(?P<shape>\d{1,10}(?:,\s*\d{1,10})*)\])? (?(list)>) )
    (?(steps)>) (?P<nullable>\?)? \s*(?:,|\Z)""",
    re.VERBOSE | re.ASCII,
)


class Feature(NamedTuple):
    name: str
    form: TypeParts  # with `steps`, of one step
    nullable: bool = False
    steps: bool = False
    kindless: bool = False
    dim: int = 0  # of sparse values, where it is known

    def field(self) -> pa.Field:
        metadata = {
            key: "true" for key, on in ((STEPS, self.steps), (KINDLESS, self.kindless)) if on
        }
        metadata |= {b"slot": "sparse-value", b"dim": str(self.dim)} if self.dim else {}
        type_ = pa.list_(self.form.type()) if self.steps else self.form.type()
        return pa.field(self.name, type_, self.nullable, metadata or None)

    def __str__(self) -> str:
        text = "none" if self.kindless else describe(self.form.type())
        return f"{self.name}:{f'steps<{text}>' if self.steps else text}{'?' * self.nullable}"


def parse_features(text: str, dtypes: Collection[str]) -> list[Feature]:
    features: dict[str, Feature] = {}
    at = 0
    while at < len(text) or not features:
        found = _FEATURE.match(text, at)
        if not found or found["name"] in features:
            cause = f"{excerpt(text[at:])} does not start with name:type, with a name of its own"
            remedy = 'Write it like "x:float32[28,28],ids:list<int64>,note:string?"'
            raise UsageError(cause, place="features", remedy=remedy)
        features[found["name"]], at = _feature(found, dtypes), found.end()
    return list(features.values())


def _feature(found: re.Match[str], dtypes: Collection[str]) -> Feature:
    name, dtype = found["name"], found["sparse"] or found["dtype"]
    shape = tuple(map(int, found["shape"].split(","))) if found["shape"] else ()
    form = TypeParts(dtype, shape, "uint64" if found["sparse"] else "", 1 if found["list"] else 0)
    kindless = form == TypeParts("none")
    if not kindless and dtype not in dtypes:
        cause = f"{name!r} cannot be stored as {dtype}"
        raise UsageError(cause, place="features", remedy=suggest(dtype, dtypes))
    if not kindless and (flaw := "an axis has size 0" if 0 in shape else form.flaw()):
        raise UsageError(flaw, place="features", remedy=f"Correct the type of {name!r}")
    nullable, steps = bool(found["nullable"]), bool(found["steps"])
    return Feature(name, NO_KIND if kindless else form, nullable, steps, kindless)
