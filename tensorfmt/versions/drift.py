"""How far new rows' values are from earlier ones, judged from ``summaries``."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.versions.sampling import VALUES
from tensorfmt.versions.summaries import bin_start

_MOST_BINS = 20
_ROWS_IN_BIN = 15  # fewer rows get fewer bins
_RANKS = 8  # the commonest ids, whose shares give an id column's shape
_SURELY_SEEN = 12  # a value that is expected this often is absent by chance once in 160,000 times


@dataclass(frozen=True)
class FieldDrift:
    """One field, before and after. Rates are shares from 0 to 1."""

    field: str
    distance: float  # Jensen-Shannon, base 2: 0 for equal distributions, 1 for disjoint ones
    missing_before: float
    missing_after: float
    unknown_before: float | None  # None without a vocabulary
    unknown_after: float | None
    change: float  # what `max_drift` limits: the largest sign of drift, less sampling noise
    part: str = VALUES  # the column, or the lists' lengths, that `distance` is of
    note: str = ""  # the cause of `change`, where neither `distance` nor a rate shows it

    def describe(self) -> str:
        """The change and what it comes from, to follow the field's name."""
        where = "" if self.part == VALUES else f" in {self.part}"
        facts = [f"distance {self.distance:.2f}{where}", *filter(None, [self.note])]
        rates = {
            "missing": (self.missing_before, self.missing_after),
            "unknown": (self.unknown_before or 0, self.unknown_after or 0),
        }
        for name, (before, after) in rates.items():
            if abs(after - before) >= 0.005:
                facts.append(f"{name} {before:.1%} to {after:.1%}")
        return f"{self.change:.2f} ({', '.join(facts)})"


@dataclass(frozen=True)
class Distribution:
    """The bins of a field's most changed part, with the share of the values in each."""

    labels: list[str]  # "from 2.5", "rank 1", "others", or as `token_label` gives it
    before: list[float]
    after: list[float]


def token_label(key: int) -> str:
    """Summaries keep no text, so a token is known only by its ``token_key``."""
    return f"#{key:06x}"


class _Counts(NamedTuple):
    """One part of a field in one unit."""

    keys: Array
    counts: Array
    total: int
    weight: float  # how many rows a sampled row stands for
    sampled: int  # how many of the values are independent: the cells of one row are not
    precision: int


class _Field:
    """One field's summaries from many units."""

    def __init__(self) -> None:
        self.parts: dict[tuple[str, str], list[_Counts]] = {}  # by label and kind
        self.totals = Counter[str]()
        self.highest_unknown = 0.0

    def add(self, unit: dict[str, Any], field: dict[str, Any]) -> None:
        weight = unit["rows"] / unit["sampled"]
        self.totals.update({key: field[key] for key in ("cells", "missing")})
        self.totals.update({key: field.get(key, 0) * weight for key in ("nulls", "ids", "unknown")})
        self.totals.update({key: unit[key] for key in ("rows", "sampled")})
        if field.get("ids"):
            self.highest_unknown = max(self.highest_unknown, field["unknown"] / field["ids"])
        for label, part in field["parts"].items():
            keys, counts, total = np.array(part["keys"]), np.array(part["counts"]), part["total"]
            self.parts.setdefault((label, part["kind"]), []).append(
                _Counts(keys, counts, total, weight, min(total, unit["sampled"]), unit["precision"])
            )

    @property
    def missing(self) -> float:
        totals = self.totals
        return min(totals["missing"] / totals["cells"] + totals["nulls"] / totals["rows"], 1)

    @property
    def unknown(self) -> float | None:
        return self.totals["unknown"] / self.totals["ids"] if self.totals["ids"] else None


def compare(old: Iterable[bytes], new: Iterable[bytes]) -> list[FieldDrift]:
    """Each field that both sides define alike, with the largest change first."""
    return [drift for drift, _ in compare_in_detail(old, new)]


def compare_in_detail(
    old: Iterable[bytes], new: Iterable[bytes]
) -> list[tuple[FieldDrift, Distribution]]:
    before, after = _gather(old), _gather(new)
    # The more parts are tested, the further chance will carry one of them.
    caution = 4 + math.log(1 + sum(len(field.parts) for field in after.values()))
    found = [
        _compare_field(key[0], before[key], field, caution)
        for key, field in after.items()
        if key in before
    ]
    return sorted(found, key=lambda pair: (-pair[0].change, -pair[0].distance))


def _gather(summaries: Iterable[bytes]) -> dict[tuple[str, str], _Field]:
    fields: dict[tuple[str, str], _Field] = {}
    for unit in map(json.loads, summaries):
        for name, field in unit["fields"].items() if unit["sampled"] else ():
            fields.setdefault((name, field["definition"]), _Field()).add(unit, field)
    return fields


class _PartDrift(NamedTuple):
    change: float = 0
    distance: float = 0
    label: str = VALUES
    note: str = ""
    distribution: Distribution = Distribution([], [], [])


def _compare_field(
    name: str, old: _Field, new: _Field, caution: float
) -> tuple[FieldDrift, Distribution]:
    parts = [
        _compare_part(label, kind, old.parts[label, kind], counts, caution)
        for (label, kind), counts in new.parts.items()
        if (label, kind) in old.parts
    ]
    worst = max(parts, key=lambda part: (part.change, part.distance), default=_PartDrift())
    scarcity = 1 / old.totals["sampled"] + 1 / new.totals["sampled"]
    changes = [worst.change, _rate_change(old.missing, new.missing, scarcity, caution)]
    # New ids come every day, so unknown ids are a fault only when nearly all suddenly are.
    if (new.unknown or 0) >= 0.9 and old.unknown is not None and old.highest_unknown <= 0.4:
        changes.append(_rate_change(old.unknown, new.unknown or 0, scarcity, caution))
    drift = FieldDrift(
        field=name,
        distance=round(worst.distance, 4),
        missing_before=round(old.missing, 4),
        missing_after=round(new.missing, 4),
        unknown_before=old.unknown and round(old.unknown, 4),
        unknown_after=new.unknown and round(new.unknown, 4),
        change=round(max(changes), 4),
        part=worst.label,
        note=worst.note,
    )
    return drift, worst.distribution


def _rate_change(before: float, after: float, scarcity: float, caution: float) -> float:
    """The change in a rate, less what sampling could cause.

    ``scarcity`` is 1/n + 1/m for samples of n and m rows. Chance exceeds the margin with a
    probability of about exp(-``caution``).
    """
    middle = (before + after) / 2
    return max(abs(after - before) - math.sqrt(2 * caution * middle * (1 - middle) * scarcity), 0)


def _compare_part(
    label: str, kind: str, old: Sequence[_Counts], new: Sequence[_Counts], caution: float
) -> _PartDrift:
    sizes = _sample_size(old), _sample_size(new)
    scarcity = 1 / sizes[0] + 1 / sizes[1]
    most_bins = int(min(max(min(sizes) / _ROWS_IN_BIN, 2), _MOST_BINS))
    precision = min(unit.precision for unit in (*old, *new))
    if kind == "numbers":
        old, new = ([_coarsened(unit, precision) for unit in side] for side in (old, new))
    keys = np.unique(np.concatenate([unit.keys for unit in (*old, *new)]))
    before, after = _shares(old, keys), _shares(new, keys)
    other_signs = {}
    if kind == "numbers":
        labels, before_bins, after_bins = _number_bins(keys, precision, before, after, most_bins)
    elif _are_categories(repeated := np.sort(before[before * sizes[0] > 1.5])[::-1]):
        labels, before_bins, after_bins = _category_bins(keys, before, after, most_bins)
    else:
        labels = [f"rank {rank + 1}" for rank in range(_RANKS)] + ["others"]
        chance = 4 / min(sizes[0] / len(old), sizes[1] / len(new))
        before_bins, after_bins = _shape(old, chance), _shape(new, chance)
        listed, unseen = float(repeated.sum()), float(after[before == 0].sum())
        # Unlisted values look new too, so this needs nearly all to be listed, or none to return.
        if listed >= 0.95 or (listed >= 0.7 and after[before > 0].sum() < 0.02):
            expected = min(1 - listed, unseen)
            other_signs["values not seen before"] = _rate_change(
                expected, unseen, scarcity, caution
            )
    # Losing a rare label moves the distance little, but leaves nothing to learn from.
    if (
        after.max() > 1 - 1e-9
        and (1 - before[after.argmax()]) / scarcity >= _SURELY_SEEN
        and not any(_is_constant(unit, before.max()) for unit in old)
    ):
        other_signs["all values are now the same"] = 1.0
    divergence = _divergence(before_bins, after_bins)
    # Between two samples of one distribution, the divergence follows a scaled chi-squared law.
    freedom = max(int(np.count_nonzero(before_bins + after_bins)) - 1, 1)
    noise = (freedom + 2 * math.sqrt(freedom * caution) + 2 * caution) * scarcity / math.log(256)
    signs = {"": math.sqrt(max(divergence - noise, 0))} | other_signs
    note = max(signs, key=signs.__getitem__)
    distribution = Distribution(labels, before_bins.tolist(), after_bins.tolist())
    return _PartDrift(float(signs[note]), math.sqrt(divergence), label, note, distribution)


def _sample_size(units: Sequence[_Counts]) -> float:
    """The size of one even sample that would be as exact as these unevenly weighted ones."""
    rows = sum(unit.weight * unit.sampled for unit in units)
    return rows**2 / sum(unit.weight**2 * unit.sampled for unit in units)


def _coarsened(unit: _Counts, precision: int) -> _Counts:
    keys = np.sign(unit.keys) * (np.abs(unit.keys) >> unit.precision - precision)
    return unit._replace(keys=keys)


def _shares(units: Sequence[_Counts], keys: Array) -> Array:
    """Each key's share of all values. Those of tokens leave out the ones that are not listed."""
    places = keys.searchsorted(np.concatenate([unit.keys for unit in units]))
    counts = np.concatenate([unit.counts * unit.weight for unit in units])
    return np.bincount(places, counts, len(keys)) / sum(u.total * u.weight for u in units)


def _is_constant(unit: _Counts, commonest_share: float) -> bool:
    """Whether a unit holds one value only, although it is large enough to show others."""
    return bool(unit.counts[0] == unit.total and unit.total * (1 - commonest_share) >= _SURELY_SEEN)


def _number_bins(
    keys: Array, precision: int, before: Array, after: Array, most: int
) -> tuple[list[str], Array, Array]:
    """Neighbouring bins joined, so that each holds about as many values."""
    both = (before + after) / 2
    groups = ((both.cumsum() - both / 2) * most).astype(int)
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    lowest = bin_start(keys[firsts] - (keys[firsts] < 0), precision)
    labels = [f"from {start:,.6g}" if np.isfinite(start) else "not finite" for start in lowest]
    return labels, np.add.reduceat(before, firsts), np.add.reduceat(after, firsts)


def _are_categories(shares: Array) -> bool:
    """Whether a few values make up most of a column. The shares come largest first."""
    return bool(shares[:32].sum() >= 0.95 or shares[:8].sum() >= 0.75)


def _category_bins(
    keys: Array, before: Array, after: Array, most: int
) -> tuple[list[str], Array, Array]:
    """The commonest values, in their earlier order, and one bin for the rest."""
    chosen = np.argsort(-(before + after), kind="stable")[: 2 * most]
    chosen = chosen[np.argsort(-before[chosen], kind="stable")]
    labels = map(token_label, keys[chosen].tolist())
    return [*labels, "others"], _with_rest(before[chosen]), _with_rest(after[chosen])


def _shape(units: Sequence[_Counts], chance: float) -> Array:
    """The shares of the commonest ids in a unit, whichever they are, less what chance gives."""
    shares = np.zeros(_RANKS)
    for unit in units:
        commonest = np.maximum(unit.counts[:_RANKS] - chance * unit.total, 0)
        shares[: len(commonest)] += commonest * unit.weight
    return _with_rest(shares / sum(unit.total * unit.weight for unit in units))


def _with_rest(shares: Array) -> Array:
    return np.append(shares, max(round(1 - shares.sum(), 9), 0))


def _divergence(first: Array, second: Array) -> float:
    """Jensen-Shannon, in bits."""
    middle = (first + second) / 2
    halves = (p[p > 0] * np.log2(p[p > 0] / middle[p > 0]) for p in (first, second))
    return min(max(float(sum(half.sum() for half in halves)) / 2, 0), 1)
