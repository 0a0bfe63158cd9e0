"""Arguments that several commands take."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from tensorfmt.errors import UsageError
from tensorfmt.formats.registry import FORMATS

_FORMATS = ", ".join(FORMATS)
Command = Callable[..., None]

SpecPath = Annotated[str, typer.Argument(metavar="SPEC", help="The spec's path or URL.")]
DatasetPath = Annotated[
    str, typer.Argument(metavar="DATASET", help="A build's output folder, or one version in it.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")]
Output = Annotated[
    str | None, typer.Option("--output", metavar="URL", help="Replaces the spec's output.")
]
Variables = Annotated[
    list[str] | None,
    typer.Option("--var", metavar="NAME=VALUE", help="Fills {NAME} in the spec's paths."),
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Units at a time. Default: one for each core."),
]
SourceFormat = Annotated[
    str | None,
    typer.Option(
        "--from",
        "--format",
        metavar="FORMAT",
        help=f"If the name does not tell: {_FORMATS}, or a plug-in's.",
    ),
]
ReadOptions = Annotated[
    list[str] | None, typer.Option("--read", metavar="KEY=VALUE", help="An option of that format.")
]
WriteOptions = Annotated[
    list[str] | None, typer.Option("--write", metavar="KEY=VALUE", help="An option of that format.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME", help="A column to keep. Default: all."),
]
Casts = Annotated[
    list[str] | None,
    typer.Option("--cast", metavar="[NAME=]DTYPE", help="Change a type: the consent to round."),
]
Dtype = Annotated[
    str | None, typer.Option("--dtype", metavar="DTYPE", help="For formats that store no type.")
]
Shape = Annotated[
    str | None, typer.Option("--shape", metavar="N,N", help="For formats that store no shape.")
]
SplitName = Annotated[
    str | None, typer.Option("--split", metavar="NAME", help="A dataset's split. Default: train.")
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether a table starts with its columns' names."),
]


def pairs(given: Sequence[str] | None, flag: str) -> dict[str, str]:
    if any("=" not in pair for pair in given or ()):
        raise UsageError(f"a value of {flag} has no '='", remedy=f"Write {flag} NAME=VALUE")
    return dict(pair.split("=", 1) for pair in given or ())


def casts(given: Sequence[str] | None) -> str | dict[str, str] | None:
    """One dtype for all columns, or one for each that is named. A name may hold a "="."""
    if given and len(given) == 1 and "=" not in given[0]:
        return given[0]
    if any("=" not in cast for cast in given or ()):
        remedy = "Give one DTYPE, or NAME=DTYPE for each column"
        raise UsageError("the casts overlap", remedy=remedy)
    return dict(cast.rsplit("=", 1) for cast in given or ()) or None


def format_options(given: Sequence[str] | None, flag: str, **short_forms: Any) -> dict[str, Any]:
    """A value in square brackets is a JSON list."""
    options: dict[str, Any] = pairs(given, flag)
    for key, value in options.items():
        try:
            options[key] = json.loads(value) if value[:1] + value[-1:] == "[]" else value
        except ValueError:
            raise UsageError(f"{key} is not a list", remedy=f'Write {key}=\'["a", "b"]\'') from None
    return options | {key: value for key, value in short_forms.items() if value is not None}
