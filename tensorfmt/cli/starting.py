"""The command that writes a first spec."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from tensorfmt.cli import options
from tensorfmt.cli.options import Command, format_options
from tensorfmt.cli.output import print_table, say
from tensorfmt.cli.spelling import as_flags
from tensorfmt.wording import printable

if TYPE_CHECKING:
    from tensorfmt.tools.infer import Started

_SHOWN_LINES = 20
Label = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The label's name or position, or none. Default: a guess."),
]
TextColumns = Annotated[
    list[str] | None,
    typer.Option("--text", metavar="COLUMN", help="A column of codes that only look like numbers."),
]


def init(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A data file, folder or glob.")],
    source_format: options.SourceFormat = None,
    read: options.ReadOptions = None,
    label: Label = None,
    text: TextColumns = None,
    dtype: options.Dtype = None,
    shape: options.Shape = None,
    header: options.Header = None,
    spec: Annotated[str, typer.Option(metavar="FILE", help="Where to write.")] = "dataset.toml",
    overwrite: options.Overwrite = False,
) -> None:
    """Look at data and write a spec for it."""
    from tensorfmt.tools.infer import write_spec

    given = format_options(read, "--read", dtype=dtype, shape=shape, header=header)
    started = write_spec(path, spec, overwrite, source_format, given, label, text or ())
    _show(started, spec)
    variables = [f"--var {name}={value}" for name, value in started.draft.variables.items()]
    command = " ".join(["tensorfmt build", shlex.quote(spec), *variables])
    say(f"Wrote {spec}, for {started.rows:,} samples. Check its guesses, then run: {command}")


def _show(started: "Started", spec: str) -> None:
    from tensorfmt.tools.inspection import Overview, brief

    draft, (schema, samples, _) = started.draft, started.trial
    title, *fields = Overview({}, schema).columns()
    first = samples[0] if samples else {}
    shown = ((*row, brief(first[row[0]]) if row[0] in first else "") for row in fields)
    print_table([(*title, "First sample"), *shown])
    for heading, lines in (("Left out", draft.left_out), ("Guesses", draft.guesses())):
        more = (
            [f"and {len(lines) - _SHOWN_LINES:,} more, in {spec}"] if lines[_SHOWN_LINES:] else []
        )
        print(f"\n{heading}\n" if lines else "", end="")
        for line in (*lines[:_SHOWN_LINES], *more):
            print(f"  {printable(as_flags(line))}")


COMMANDS: list[Command] = [init]
