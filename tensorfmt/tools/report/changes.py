"""What the report says about the changes since the version before."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.tools.diff.changes import Changes, changes_between, version_before
from tensorfmt.tools.report.figures import class_names
from tensorfmt.versions.drift import Distribution, token_label
from tensorfmt.versions.fitted import field_plans
from tensorfmt.versions.manifest import Version
from tensorfmt.versions.sampling import VALUES
from tensorfmt.versions.summaries import token_key

DRAWN_FIELDS = 4
_NAMED_INTEGERS = range(1000)  # labels are mostly among them

Bins = list[tuple[str, float, float]]  # a label, with its share before and after


@dataclass(frozen=True)
class SincePrevious:
    version: str
    changes: Changes | None
    drawn: Sequence[tuple[str, Bins]] = ()  # the fields that changed most, each under a title
    problem: str = ""


def changes_since_previous(version: Version) -> SincePrevious | None:
    if not (previous := version_before(version)):
        return None
    try:
        changes = changes_between(previous, version)
    except (DataError, NotFoundError) as damage:  # the rest of the report is still worth having
        return SincePrevious(previous.manifest.version, None, problem=str(damage))
    drawn = [
        (
            field.field if field.part == VALUES else f"{field.field}, {field.part}",
            _named_bins(changes.distributions[field.field], field.field, version),
        )
        for field in changes.drift[:DRAWN_FIELDS]
        if field.change and field.distance
    ]
    return SincePrevious(previous.manifest.version, changes, drawn)


def _named_bins(distribution: Distribution, field: str, version: Version) -> Bins:
    """Summaries hold only hashes of tokens, so the texts that the field knows are tried."""
    plan = field_plans(version)[field]
    texts = [*map(str, _NAMED_INTEGERS), *class_names(plan, version).values()]
    names = {token_label(token_key(text.encode())): text for text in reversed(texts)}
    bins = zip(distribution.labels, distribution.before, distribution.after, strict=True)
    return [(names.get(label, label), old, new) for label, old, new in bins if old or new]
