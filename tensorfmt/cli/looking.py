"""The commands that look at a dataset or at files, and import no Prefect."""

import json as json_module
from typing import Annotated, Any

import typer

from tensorfmt.cli import options
from tensorfmt.cli.options import Command, DatasetPath, Json, format_options, pairs
from tensorfmt.cli.output import print_facts, print_json, print_table, say
from tensorfmt.cli.spelling import as_flags
from tensorfmt.errors import UsageError

AnyPath = Annotated[
    str, typer.Argument(metavar="PATH", help="A dataset, one of its versions, or files.")
]


def inspect(
    path: AnyPath,
    source_format: options.SourceFormat = None,
    read: options.ReadOptions = None,
    dtype: options.Dtype = None,
    shape: options.Shape = None,
    header: options.Header = None,
    json: Json = False,
) -> None:
    """Show the schema, the row count and the size."""
    from tensorfmt.tools import inspection

    given = format_options(read, "--read", dtype=dtype, shape=shape, header=header)
    overview = inspection.overview(path, source_format, given)
    if json:
        return print_json(overview.plain())
    print_facts(overview.readable())
    print()
    return print_table(overview.columns())


def head(
    path: Annotated[
        str,
        typer.Argument(metavar="PATH", help="A spec, a dataset, one of its versions, or files."),
    ],
    rows: Annotated[int, typer.Option("--rows", "-n", min=0, metavar="N", help="How many.")] = 5,
    split: options.SplitName = None,
    var: options.Variables = None,
    output: options.Output = None,
    source_format: options.SourceFormat = None,
    read: options.ReadOptions = None,
    dtype: options.Dtype = None,
    shape: options.Shape = None,
    header: options.Header = None,
    json: Json = False,
) -> None:
    """Show the first rows, or the first samples that a spec would give."""
    from tensorfmt.tools import inspection

    given = format_options(read, "--read", dtype=dtype, shape=shape, header=header)
    if path.lower().endswith(".toml") and not source_format:
        if given:
            cause = "a spec states how its files are read"
            raise UsageError(cause, path=path, remedy="Put the options in its [[source]]")
        samples = _spec_samples(path, rows, split, output, pairs(var, "--var"))
    elif var or output:
        cause = "--var and --output are for a spec, whose name ends in .toml"
        raise UsageError(cause, path=path, remedy="Leave them out")
    else:
        samples = inspection.first_rows(path, rows, split, source_format, given)
    if json:
        return print(json_module.dumps(inspection.plain(samples), allow_nan=False))
    return print_table(
        (number if position == 0 else "", name, inspection.brief(value))
        for number, sample in enumerate(samples)
        for position, (name, value) in enumerate(sample.items())
    )


def _spec_samples(
    spec: str, count: int, split: str | None, output: str | None, variables: dict[str, str]
) -> list[dict[str, Any]]:
    from tensorfmt.tools.preview import load_to_preview, preview

    shown = preview(load_to_preview(spec, output, variables), count, split)
    for note in shown.notes:
        say(f"note: {note}")
    return shown.samples


def validate(
    path: AnyPath,
    source_format: options.SourceFormat = None,
    read: options.ReadOptions = None,
    dtype: options.Dtype = None,
    shape: options.Shape = None,
    header: options.Header = None,
    json: Json = False,
) -> None:
    """Read everything back, and list what is damaged."""
    from tensorfmt.tools import inspection

    given = format_options(read, "--read", dtype=dtype, shape=shape, header=header)
    files, rows, damage = inspection.validate(path, source_format, given)
    if json:
        problems = [vars(problem) for problem in damage]
        print_json({"valid": not damage, "files": files, "rows": rows, "problems": problems})
    elif not damage:
        print_facts({"Status": "valid", "Rows": f"{rows:,}", "Files": f"{files:,}"})
    for problem in damage:
        say(f"error: {as_flags(str(problem))}")
    if damage:
        raise typer.Exit(1)


def report(
    dataset: DatasetPath,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="URL", help="The page.")
    ] = "report.html",
    overwrite: options.Overwrite = False,
) -> None:
    """Write one HTML page about a dataset."""
    from tensorfmt.tools.report import write_report

    print(write_report(dataset, output, overwrite))


COMMANDS: list[Command] = [inspect, head, validate, report]
