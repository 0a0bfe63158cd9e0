"""The ``tensorfmt`` command. Each command imports what it needs, so that ``--help`` is quick."""

import os
import sys
from typing import Annotated

import typer

from tensorfmt.cli import building, comparing, converting, jobs, looking, starting, versioning
from tensorfmt.cli.spelling import as_flags
from tensorfmt.errors import Error
from tensorfmt.wording import printable

app = typer.Typer(
    help="Turn tensor dumps and tables into exact, training-ready datasets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (starting, building, looking, converting, jobs, comparing, versioning):
    for command in module.COMMANDS:
        app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"tensorfmt {metadata.version('tensorfmt')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    os.environ.setdefault("DO_NOT_TRACK", "1")
    # Workers fill the cores. OpenBLAS's idle threads would spin for 0.3 s as NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    try:
        app(prog_name="tensorfmt")
    except Error as failure:
        failure.remedy = as_flags(failure.remedy)
        print(f"error: {printable(str(failure))}", file=sys.stderr)
        sys.exit(failure.exit_status)
