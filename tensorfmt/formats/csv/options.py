"""The options of the ``csv`` format."""

import codecs
import io
from typing import Annotated, Any, Literal, Self

import pydantic

from tensorfmt import storage
from tensorfmt.columns import DTYPE_NAMES
from tensorfmt.errors import suggest
from tensorfmt.settings import Settings

WHITESPACE_NAME = "whitespace"  # the delimiter that stands for runs of blanks and tabs


def _within_a_line(text: str) -> str:
    if not text or "\r" in text or "\n" in text:
        raise ValueError("this cannot be empty or hold a line break. Write a tab as \\t")
    return text.replace(r"\t", "\t")  # as a shell or a TOML literal string passes a tab


def _comment(text: str) -> str:
    if _within_a_line(text)[0].isspace():
        raise ValueError("a comment cannot start with a blank. Leave the blank out")
    return text


def _one_character(text: str) -> str:
    text = _within_a_line(text)
    if len(text) != 1 or not text.isascii():
        raise ValueError("this must be one ASCII character. Write a tab as \\t")
    return text


def _quote(text: str) -> str:
    text = "" if text == '""' else text  # as a command line passes `quote = ""`
    if text and _one_character(text).isspace():
        raise ValueError('a blank cannot be the quote. Use "" to turn quoting off')
    return text


def _dtype(name: str) -> str:
    if name not in DTYPE_NAMES:
        raise ValueError(f"there is no dtype {name!r}. {suggest(name, DTYPE_NAMES)}")
    return name


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"there is no encoding {name!r}. Name one such as cp1252") from None
    return codecs.lookup(name).name.removesuffix("-sig")


_Character = Annotated[str, pydantic.AfterValidator(_one_character)]


class _Delimited(Settings):
    delimiter: Annotated[str, pydantic.AfterValidator(_within_a_line)] | None = None

    def delimiter_for(self, url: str) -> str:
        is_tsv = storage.without_compression(url).lower().endswith(".tsv")
        return self.delimiter or ("\t" if is_tsv else ",")


class CsvOptions(_Delimited):
    # Required, since a guess could swallow a row.
    header: bool = pydantic.Field(
        description="Say whether line 1 names the columns", examples=[True, False]
    )
    names: tuple[str, ...] | None = None
    row_names: bool | str | None = None
    skip: pydantic.NonNegativeInt = 0
    comment: Annotated[str, pydantic.AfterValidator(_comment)] | None = None
    missing_values: tuple[str, ...] = ()
    keep_trailing_gaps: bool | None = None
    multiline: bool = False
    quote: Annotated[str, pydantic.AfterValidator(_quote)] = '"'
    lists: tuple[str, ...] | None = None
    dtype: Annotated[str, pydantic.AfterValidator(_dtype)] | None = None
    per_file: bool = False
    encoding: Annotated[str, pydantic.AfterValidator(_encoding)] = "utf-8"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _names_mean_no_header(cls, given: Any) -> Any:
        return {"header": False, **given} if isinstance(given, dict) and "names" in given else given

    @pydantic.field_validator("row_names", mode="before")
    @classmethod
    def _truth_as_text(cls, given: Any) -> Any:
        """A command line gives every option as text."""
        truths = {"true": True, "false": False}
        return truths.get(given.lower(), given or None) if isinstance(given, str) else given

    @pydantic.model_validator(mode="after")
    def _agree(self) -> Self:
        delimiter = " " if self.delimiter == WHITESPACE_NAME else self.delimiter or ","
        if self.quote and self.quote in delimiter:
            raise ValueError("the quote is also the delimiter. Change one of them")
        if self.names and self.header:
            raise ValueError(
                "`names` is for a table without a header. "
                "To replace a header, set `header = false` and pass over it with `skip = 1`"
            )
        if self.names and len(set(self.names)) < len(self.names):
            raise ValueError("`names` has a name twice. Rename one")
        if isinstance(self.row_names, str) and not (self.header or self.names):
            raise ValueError("only the row names would have a name. Set `names` instead")
        if self.lists and self.dtype:
            raise ValueError("`dtype` makes one tensor of all cells, not lists. Cast the columns")
        if comment := self.comment:
            if any(mark.startswith(comment) for mark in (delimiter, self.quote)):
                raise ValueError("the comment is also the delimiter or the quote. Change one")
            if any(gap.strip().startswith(comment) for gap in self.missing_values):
                raise ValueError("one of the `missing_values` would start a comment. Change one")
        return self


class CsvWriteOptions(_Delimited):
    delimiter: _Character | None = None
    header: bool = True
    separator: _Character | None = None
    missing: str = ""
    formulas: Literal["refuse", "escape", "keep"] = "refuse"

    @pydantic.model_validator(mode="after")
    def _check_delimiter(self) -> Self:
        if self.delimiter and (self.delimiter.isalnum() or self.delimiter in '"+-.'):
            raise ValueError("this delimiter can be part of a value. Choose another")
        return self
