"""The options of the ``csv`` format."""

import codecs
import io
from typing import Annotated, Literal, Self

import pydantic

from tensorfmt.columns import DTYPE_NAMES
from tensorfmt.errors import suggest
from tensorfmt.settings import Settings


def _one_character(text: str) -> str:
    text = "\t" if text == r"\t" else text  # as a shell or a TOML literal string passes a tab
    if len(text) != 1 or not text.isascii() or text in "\r\n":
        raise ValueError("this must be one ASCII character. Write a tab as \\t")
    return text


def _quote(text: str) -> str:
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
    delimiter: _Character | None = None

    def delimiter_for(self, url: str) -> str:
        return self.delimiter or ("\t" if url.lower().endswith((".tsv", ".tsv.gz")) else ",")


class CsvOptions(_Delimited):
    header: bool  # required, since a guess could swallow a row
    skip: pydantic.NonNegativeInt = 0
    missing_values: tuple[str, ...] = ()
    multiline: bool = False
    quote: Annotated[str, pydantic.AfterValidator(_quote)] = '"'
    dtype: Annotated[str, pydantic.AfterValidator(_dtype)] | None = None
    encoding: Annotated[str, pydantic.AfterValidator(_encoding)] = "utf-8"

    @pydantic.model_validator(mode="after")
    def _check_quote(self) -> Self:
        if self.quote == (self.delimiter or ","):
            raise ValueError("the quote is also the delimiter. Change one of them")
        return self


class CsvWriteOptions(_Delimited):
    header: bool = True
    separator: _Character | None = None
    missing: str = ""
    formulas: Literal["refuse", "escape", "keep"] = "refuse"

    @pydantic.model_validator(mode="after")
    def _check_delimiter(self) -> Self:
        if self.delimiter and (self.delimiter.isalnum() or self.delimiter in '"+-.'):
            raise ValueError("this delimiter can be part of a value. Choose another")
        return self
