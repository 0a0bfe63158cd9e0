"""Audits a stored dataset, and fails its run on damage."""

from pathlib import Path

from tensorfmt.errors import DataError, Error
from tensorfmt.flows.artifacts import show_summary
from tensorfmt.flows.base import data_flow, with_date
from tensorfmt.flows.stages import Stages
from tensorfmt.spec.loading import fill
from tensorfmt.versions import audit
from tensorfmt.versions.manifest import open_version

SHOWN_FILES = 100


def _audit(_: None, item: audit.Item) -> Error | None:
    return audit.damage_in(item)


@data_flow
def validate_dataset(dataset: str | Path, variables: dict[str, str] | None = None) -> int:
    """Read every file of a dataset back, and return its number of rows.

    Args:
        dataset: A build's output folder, or one version in it.
        variables: Values for `{name}` in the path. `{date}` is the run's scheduled day.
    """
    version = open_version(fill(str(dataset), with_date(variables)))
    items, stages = audit.items_of(version), Stages()
    damage = [
        *filter(None, stages.map("Validating", _audit, None, items)),
        *audit.strays_in(version),
    ]
    stages.finish()
    facts = {"Version": version.url, "Files checked": len(items), "Damaged": len(damage)}
    show_summary(
        "tensorfmt-audit", "Audit", facts | {d.path: d.cause for d in damage[:SHOWN_FILES]}
    )
    if damage:
        first = damage[0]
        cause = f"{first.cause} ({len(damage):,} of the version's files are at fault)"
        raise DataError(cause, path=first.path, place=first.place, remedy=first.remedy)
    return version.manifest.rows_written
