"""The command that writes a first spec."""

from typing import Annotated

import typer

from tensorfmt.cli.options import (
    Command,
    Overwrite,
)
from tensorfmt.cli.output import say


def init(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A data file, folder or glob.")],
    spec: Annotated[str, typer.Option(metavar="FILE", help="Where to write.")] = "dataset.toml",
    overwrite: Overwrite = False,
) -> None:
    """Look at data and write a spec for it."""
    from tensorfmt.tools.infer import write_spec

    print(write_spec(path, spec, overwrite), end="")
    say(f"Wrote {spec}. Check its guesses, then run: tensorfmt build {spec}")


COMMANDS: list[Command] = [init]
