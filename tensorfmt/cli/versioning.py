"""The commands for a dataset's versions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tensorfmt.cli.options import Command, DatasetPath, Json
from tensorfmt.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from tensorfmt.versions.catalog import Listed


def _print(listed: Sequence["Listed"]) -> None:
    from rich.filesize import decimal

    rows = [
        (
            each.version,
            each.status,
            f"{each.published:%Y-%m-%d %H:%M:%S}" if each.published else "",
            "" if each.rows is None else f"{each.rows:,}",
            decimal(each.bytes),
            each.content_digest or "",
        )
        for each in listed
    ]
    titles = "Version", "Status", "Published (UTC)", "Rows", "Size", "Content digest"
    print_table([titles, *rows] if rows else [])


def versions(dataset: DatasetPath, json: Json = False) -> None:
    """List a dataset's versions, oldest first."""
    from tensorfmt.versions.catalog import list_versions

    (print_json if json else _print)(list_versions(dataset))


def rollback(
    dataset: DatasetPath,
    version: Annotated[
        str | None, typer.Argument(help="Its id, or the start of it. Default: the one before.")
    ] = None,
    json: Json = False,
) -> None:
    """Make an earlier version the current one."""
    from tensorfmt.versions import catalog

    chosen = catalog.rollback(dataset, version)
    print_json({"version": chosen}) if json else print(f"{chosen} is the current version")


def prune(
    dataset: DatasetPath,
    keep_days: Annotated[
        float,
        typer.Option(min=0, max=36500, metavar="N", help="Spare versions replaced this recently."),
    ] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    json: Json = False,
) -> None:
    """Delete old versions, and what dead builds left behind."""
    from tensorfmt.versions import pruning

    pruned = pruning.prune(dataset, keep_days, dry_run)
    (print_json if json else _print)(pruned)
    say(f"Versions {'to delete' if dry_run else 'deleted'}: {len(pruned)}")


COMMANDS: list[Command] = [versions, rollback, prune]
