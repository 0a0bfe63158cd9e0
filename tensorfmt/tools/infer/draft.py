"""A spec in the making: TOML with a comment beside each key, and the guesses behind it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorfmt.spec.writing import toml_key, toml_line, toml_value
from tensorfmt.wording import listed, printable

COMMENT_COLUMN = 30
_GUESS = "a guess: "


class Key(NamedTuple):
    name: str
    value: Any
    comment: str = ""


def guess(name: str, value: Any, why: str) -> Key:
    """A key that the user should check. `init` prints it as well as writing it."""
    return Key(name, value, _GUESS + why)


def values_of(keys: Iterable[Key]) -> dict[str, Any]:
    return {key.name: key.value for key in keys}


@dataclass
class Draft:
    output: str = "out"
    sources: list[list[Key]] = field(default_factory=list)
    fields: dict[str, list[Key]] = field(default_factory=dict)
    tables: dict[str, list[Key]] = field(default_factory=dict)  # such as "window" and "split"
    left_out: list[str] = field(default_factory=list)  # columns, files and days, each with why
    notes: list[str] = field(default_factory=list)  # guesses that belong to no key
    variables: dict[str, str] = field(default_factory=dict)  # which a build must be given

    def add_field(self, name: str, keys: list[Key]) -> None:
        """Under ``name``, with a number after it if that is taken."""
        numbered = (f"{name}_{number}" for number in range(2, len(self.fields) + 2))
        free = next(n for n in numbered if n not in self.fields) if name in self.fields else name
        self.fields[free] = keys

    def leave_out(self, what: Sequence[str], reason: str) -> None:
        if what:
            self.left_out.append(f"{listed(what, 50)}: {reason}")

    def guesses(self) -> list[str]:
        places = [("source", keys) for keys in self.sources]
        return [
            f"{place}: {key.name} = {_shortened(key.value)}: {key.comment.removeprefix(_GUESS)}"
            for place, keys in (*places, *self.tables.items(), *self.fields.items())
            for key in keys
            if key.comment.startswith(_GUESS)
        ] + self.notes

    def toml(self) -> str:
        return "\n".join(self._lines()) + "\n"

    def _lines(self) -> Iterator[str]:
        flags = "".join(f" --var {name}={value}" for name, value in self.variables.items())
        yield "# A tensorfmt spec. The comments mark guesses: check them, then run"
        yield f"# tensorfmt build SPEC{flags}"
        yield from (_comment(f"Note: {note}.") for note in self.notes)
        yield from (_comment(f"Left out {line}.") for line in self.left_out)
        yield f"\noutput = {toml_value(self.output)}"
        for keys in self.sources:
            yield from _table("[[source]]", keys)
        for name, keys in self.fields.items():
            yield from _table(f"[fields.{toml_key(name)}]", keys)
        for name, keys in self.tables.items():
            yield from _table(f"[{name}]", keys)
        if "split" not in self.tables:
            by_days = 'days = { train = "0:-1", test = "-1:" }'
            by_rows = "ratios = { train = 0.9, test = 0.1 }"
            yield f"\n# [split]\n# {by_days if 'window' in self.tables else by_rows}"
        yield "\n# [shuffle]\n# seed = 1"


def _table(title: str, keys: Iterable[Key]) -> Iterator[str]:
    yield f"\n{title}"
    for name, value, comment in keys:
        line = toml_line(name, value)
        yield f"{line:{COMMENT_COLUMN}} {_comment(comment)}" if comment else line


def _comment(text: str) -> str:
    """The data's own text must not end the comment."""
    return f"# {printable(text)}"


def _shortened(value: Any) -> str:
    text = toml_value(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
