"""The spec's ``[[source]]``."""

from typing import Literal

import pydantic

from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats import registry
from tensorfmt.settings import Settings
from tensorfmt.spec.values import OneOrMore, Text

Pairing = Literal["name", "order"]


class Source(Settings):
    """Keys other than these are options of the format."""

    model_config = pydantic.ConfigDict(extra="allow")

    paths: OneOrMore[Text]
    format: str
    name: Text | None = None
    pair: Pairing | None = None
    root: OneOrMore[Text] | None = None  # the folders below which files are named
    ready: Text | None = None  # a file whose presence says that a folder is complete
    sort: Literal["bytewise", "numeric", "listed"] | None = None

    @property
    def options(self) -> Settings:
        kind = registry.load(self.format).read_options
        given = dict(self.model_extra or {})
        if self.name and "name" in kind.model_fields:
            given["name"] = self.name
        own_keys = [key for key in type(self).model_fields if key not in kind.model_fields]
        for key in given.keys() - kind.model_fields.keys():
            known = [*kind.model_fields, *own_keys]
            raise UsageError(f"unknown key {key!r}", remedy=suggest(key, known))
        return kind.parse(given)
