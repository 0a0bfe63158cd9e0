"""The commands that prove data equal: ``diff`` and ``copy``."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tensorfmt.cli import options
from tensorfmt.cli.options import Command, DatasetPath, Json, format_options
from tensorfmt.cli.output import print_facts, print_json, print_table
from tensorfmt.cli.stores import StoresFile, stores_in

if TYPE_CHECKING:
    from tensorfmt.columns.comparing import Comparison
    from tensorfmt.tools.diff import Diff
    from tensorfmt.tools.diff.changes import Changes

Section = tuple[str, Sequence[str]]  # a heading and its lines


def diff(
    a: Annotated[
        str, typer.Argument(metavar="A", help="A file, folder, glob, dataset or version.")
    ],
    b: Annotated[
        str | None,
        typer.Argument(metavar="B", help="Another. Without it: A against the version before."),
    ] = None,
    source_format: options.SourceFormat = None,
    read: options.ReadOptions = None,
    dtype: options.Dtype = None,
    shape: options.Shape = None,
    header: options.Header = None,
    format_a: Annotated[
        str | None, typer.Option("--from-a", "--format-a", metavar="FORMAT", help="For A alone.")
    ] = None,
    read_a: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For A alone.")
    ] = None,
    format_b: Annotated[
        str | None, typer.Option("--from-b", "--format-b", metavar="FORMAT", help="For B alone.")
    ] = None,
    read_b: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For B alone.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: all of two datasets; against files, train."),
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A column to compare. Default: all.")
    ] = None,
    cast: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]DTYPE", help="Cast both sides first, as `convert` would."),
    ] = None,
    show: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many differences of a kind to list.")
    ] = 10,
    stores: StoresFile = None,
    json: Json = False,
) -> None:
    """Compare files, datasets or versions by value. Exit with 0 if they are equal, else with 1."""
    from tensorfmt import storage
    from tensorfmt.tools.diff import diff

    with storage.using(stores_in(stores)):
        found = diff(
            a,
            b,
            split=split,
            columns=column,
            cast=options.casts(cast),
            source_format=source_format,
            read=format_options(read, "--read", dtype=dtype, shape=shape, header=header),
            format_a=format_a,
            read_a=format_options(read_a, "--read-a"),
            format_b=format_b,
            read_b=format_options(read_b, "--read-b"),
            show=show,
        )
    if json:
        print_json(found)
    else:
        print_table(
            (heading if number == 0 else "", line)
            for heading, lines in _sections(found, show)
            for number, line in enumerate(lines)
        )
    if not found.equal:
        raise typer.Exit(1)


def _sections(found: "Diff", most: int) -> Iterator[Section]:
    yield from (("A", [found.a]), ("B", [found.b]))
    if found.changes:
        yield from _changes(found.changes, most)
    for split, comparison in found.values.items():
        yield f"Values in {split}" if split else "Values", list(_findings(comparison, most))
    yield "Result", ["equal" if found.equal else "different"]


def _findings(found: "Comparison", most: int) -> Iterator[str]:
    if found.equal:
        yield found.describe()
    if found.first_rows != found.second_rows:
        yield f"rows: {found.first_rows:,} in A, {found.second_rows:,} in B"
    for side, names in (("A", found.only_in_first), ("B", found.only_in_second)):
        if names:
            yield f"columns only in {side}: {', '.join(_cut(names, most))}"
    if found.complete and found.differing_rows:
        counts = [f"{name} ({rows:,})" for name, rows in found.differing_columns.items()]
        compared = min(found.first_rows, found.second_rows)
        where = ", ".join(_cut(counts, most))
        yield f"{found.differing_rows:,} of {compared:,} rows differ, in {where}"
    yield from (difference.describe() for difference in found.differences)


def _changes(changes: "Changes", most: int) -> Iterator[Section]:
    inputs = changes.inputs
    marked = {"+": inputs.added, "-": inputs.removed, "~": inputs.changed}
    paths = [f"{mark} {path}" for mark, each in marked.items() for path in _cut(each, most)]
    yield "Inputs", [inputs.describe(), *paths]
    for heading, each in (
        ("Spec", changes.spec),
        ("Schema", changes.schema),
        ("Rows", changes.rows),
    ):
        yield heading, _cut([change.describe() for change in each], most) or ["unchanged"]
    yield "Vocabularies", _cut([change.describe() for change in changes.vocabularies], most)
    yield "Fitted again", _cut(changes.statistics, most)
    drifted = [f"{each.field}: {each.describe()}" for each in changes.drift if each.change]
    steady = "no change beyond sampling noise" if changes.drift else "no summaries to compare"
    yield "Distributions", _cut(drifted, most) or [steady]


def _cut(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], *[f"and {len(lines) - most:,} more"] * (len(lines) > most)]


def copy(
    dataset: DatasetPath,
    dst: Annotated[str, typer.Argument(metavar="DST", help="The output folder to copy it into.")],
    stores: StoresFile = None,
    json: Json = False,
) -> None:
    """Copy a version, check it, and make it the current one there. Run it again to resume."""
    from rich.console import Console
    from rich.filesize import decimal
    from rich.progress import Progress

    from tensorfmt import storage
    from tensorfmt.versions.copying import copy

    console = Console(stderr=True)
    with (
        storage.using(stores_in(stores)),
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("Copying")
        done = copy(dataset, dst, progress=lambda n, of: bar.update(task, completed=n, total=of))
    if json:
        return print_json(done)
    facts = {
        "Version": done.version,
        "Content digest": done.content_digest,
        "Checked": f"{done.files:,} files ({decimal(done.bytes)})",
        "Sent": f"{done.files_sent:,} files ({decimal(done.bytes_sent)})",
        "Output": done.url,
    }
    return print_facts(facts)


COMMANDS: list[Command] = [diff, copy]
