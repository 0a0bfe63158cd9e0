"""Audits a stored dataset, and fails its run on damage."""

from pathlib import Path
from typing import Any, NamedTuple

from tensorfmt import storage
from tensorfmt.errors import DataError, Error
from tensorfmt.flows.artifacts import show_summary
from tensorfmt.flows.base import data_flow, with_date
from tensorfmt.flows.runner import PrefectRunner
from tensorfmt.spec.variables import fill
from tensorfmt.versions import audit
from tensorfmt.versions.manifest import open_version

SHOWN_FILES = 100


class _File(NamedTuple):
    item: audit.Item
    label: str


def _check(_: None, file: _File) -> Error | None:
    """Read one file back."""
    return audit.damage_in(file.item)


@data_flow
def validate_dataset(
    dataset: str | Path,
    variables: dict[str, str] | None = None,
    workers: int | None = None,
    stores: dict[str, dict[str, Any]] | None = None,
) -> int:
    """Read every file of a dataset back, and return its number of rows.

    Args:
        dataset: A build's output folder, or one version in it.
        variables: Values for `{name}` in the path. `{date}` is the run's scheduled day.
        workers: How many files to read at a time. The default is one for each core.
        stores: Settings of their own for some buckets, as in a spec's `[stores]`.
    """
    with storage.using(stores):
        version = open_version(fill(str(dataset), with_date(variables)))
        items = [_File(item, item.entry.path) for item in audit.items_of(version)]
        runner = PrefectRunner(workers)
        damage = [
            *filter(None, runner.map("Validating", _check, None, items)),
            *audit.strays_in(version),
        ]
    runner.finish()
    facts = {"Version": version.url, "Files checked": len(items), "Damaged": len(damage)}
    show_summary(
        "tensorfmt-audit", "Audit", facts | {d.path: d.cause for d in damage[:SHOWN_FILES]}
    )
    if damage:
        first = damage[0]
        cause = f"{first.cause} ({len(damage):,} of the version's files are at fault)"
        raise DataError(cause, path=first.path, place=first.place, remedy=first.remedy)
    return version.manifest.rows_written
