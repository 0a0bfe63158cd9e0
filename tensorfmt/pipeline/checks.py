"""The spec's ``[checks]``, which keep a build that looks wrong from being published."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import CheckError, UsageError, suggest
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.recordio import Records
from tensorfmt.spec.model import Checks
from tensorfmt.versions.drift import FieldDrift

_REMEDY = "Correct the input, or change [checks]"


def _kinds(schema: pa.Schema) -> dict[str, str]:
    """The NumPy kind of each field that holds real numbers."""
    layouts = {
        f.name: columns.fixed_layout(Nesting(pa.nulls(0, f.type)).items.type) for f in schema
    }
    return {
        name: found[0].kind for name, found in layouts.items() if found and found[0].kind != "c"
    }


def _nan_free(checks: Checks, schema: pa.Schema) -> list[str]:
    if isinstance(checks.no_nan, tuple):
        return list(checks.no_nan)
    return [name for name, kind in _kinds(schema).items() if checks.no_nan and kind not in "biu"]


def check_names(checks: Checks, schema: pa.Schema) -> None:
    for name in set(checks.ignore_drift or ()) - set(schema.names):
        raise UsageError(
            f"there is no field {name!r}", place="checks", remedy=suggest(name, schema.names)
        )
    numeric = _kinds(schema)
    for name in [*checks.ranges, *_nan_free(checks, schema)]:
        if name not in numeric:
            cause = f"{name!r} is not a field of numbers"
            raise UsageError(cause, place="checks", remedy=suggest(name, numeric))


def with_values_checked(
    shard: Iterable[Records], checks: Checks, codec: SampleCodec, url: str
) -> Iterator[Records]:
    names = list(dict.fromkeys([*checks.ranges, *_nan_free(checks, codec.schema)]))
    passed = 0
    for records in shard:
        batch = codec.decode(records, url, names) if names else {}
        for name in names:
            present = np.flatnonzero(columns.to_numpy(batch[name].is_valid()))
            nesting = Nesting(batch[name].drop_null())
            values = columns.to_numpy(nesting.items)
            if name in checks.ranges:  # a bound is rounded as the values were; NaN is in no range
                low, high = checks.ranges[name]
                with np.errstate(over="ignore"):
                    bad = ~((values >= low) & (values <= high))
                rule = f"outside its range of {low} to {high}"
            else:
                bad, rule = np.isnan(values), "which no_nan forbids"
            if bad.any():
                first = np.flatnonzero(bad)[:1]
                place = f"row {passed + present[nesting.rows(first)[0]] + 1}"
                cause = f"the field {name!r} holds {values[first[0]]}, {rule}"
                raise CheckError(cause, path=url, place=place, remedy=_REMEDY)
        passed += len(records)
        yield records


def check_min_rows(checks: Checks, rows: int, url: str) -> None:
    if rows < checks.min_rows:
        cause = f"the build has {rows:,} rows, and min_rows is {checks.min_rows:,}"
        raise CheckError(cause, path=url, place="checks", remedy=_REMEDY)


def check_drop(checks: Checks, rows: int, before: int, url: str) -> None:
    if checks.max_drop is not None and rows < before and (before - rows) / before > checks.max_drop:
        cause = (
            f"the build has {rows:,} rows and the last version {before:,}, "
            f"a drop of more than max_drop = {checks.max_drop:g}"
        )
        raise CheckError(cause, path=url, place="checks", remedy=_REMEDY)


def check_drift(checks: Checks, changes: Sequence[FieldDrift], url: str) -> None:
    limit = math.inf if checks.max_drift is None else checks.max_drift
    drifted = [
        c for c in changes if c.change > limit and c.field not in (checks.ignore_drift or ())
    ]
    if drifted:
        which = "; ".join(f"{each.field}: {each.describe()}" for each in drifted[:3])
        more = f"; and {len(drifted) - 3:,} more fields" if drifted[3:] else ""
        raise CheckError(
            f"the new rows differ from the current version's by more than max_drift = {limit:g} "
            f"({which}{more})",
            path=url,
            place="checks",
            remedy="Correct the input; or, if the change is real, raise max_drift for one build "
            "or name the fields in ignore_drift",
        )
