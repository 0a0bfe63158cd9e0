"""Results go to standard output, and messages to standard error."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorfmt.wording import printable


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_json(value: Any) -> None:
    def plain(other: Any) -> Any:
        if dataclasses.is_dataclass(other):
            return vars(other)
        return other.isoformat()

    print(json.dumps(value, indent=2, default=plain))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def print_facts(facts: Mapping[str, object]) -> None:
    print_table(facts.items())
