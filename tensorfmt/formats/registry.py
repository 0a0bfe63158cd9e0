"""Every format by name: tensorfmt's own, those of installed packages, and those registered.

A format's module is imported when it is first used.
"""

import dataclasses
import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorfmt.errors import UsageError, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from tensorfmt.formats.base import Format

ENTRY_POINT_GROUP = "tensorfmt.formats"


class Listing(NamedTuple):
    """One of tensorfmt's own formats, with what must be known before its module is imported."""

    home: str  # module:attribute, below tensorfmt.formats
    suffixes: tuple[str, ...]
    compressible: bool = False


FORMATS = {
    "rml-csv": Listing("rml.csv:FULL", (".csv",), compressible=True),
    "rml-csv-raw": Listing("rml.csv:RAW", (".csv",), compressible=True),
    "rml-bin": Listing("rml.binary:FORMAT", (".bin",), compressible=True),
    "rml-hex": Listing("rml.hex:FORMAT", (".hex",), compressible=True),
    "csv": Listing("csv.reading:FORMAT", (".csv", ".tsv"), compressible=True),
    "jsonl": Listing("jsonl.reading:FORMAT", (".jsonl", ".ndjson"), compressible=True),
    "arrow": Listing("arrow.ipc:FORMAT", (".arrow", ".feather", ".arrows")),
    "parquet": Listing("arrow.parquet:FORMAT", (".parquet", ".pq")),
    "npy": Listing("tensors.npy:FORMAT", (".npy", ".npz")),
    "safetensors": Listing("tensors.safetensors:FORMAT", (".safetensors",)),
    "recordio": Listing("recordio:FORMAT", (".recordio",)),
    "slots": Listing("slots:FORMAT", (".slots",)),
    "multislot": Listing("token_text.multislot:FORMAT", (".multislot",), compressible=True),
    "paddlerec": Listing("token_text.paddlerec:FORMAT", (".paddlerec",), compressible=True),
    "paddle-tensor": Listing("tensors.paddle_tensor:FORMAT", (".pdtensor", ".pdiparams")),
    "libsvm": Listing(
        "token_text.libsvm:FORMAT", (".libsvm", ".svm", ".svmlight", ".libffm"), compressible=True
    ),
    "mxnet": Listing("mxnet.reading:FORMAT", (".rec",)),
    "sagemaker": Listing("features.sagemaker:FORMAT", (".pbr",)),
    "tfrecord": Listing(
        "features.tfrecord:FORMAT", (".tfrecord", ".tfrecords", ".tfrec", ".record"), True
    ),
    "files": Listing("files:FORMAT", ()),
}
_SHARD_NUMBER = re.compile(r"[-_.]\d+-of-\d+$")

_registered: dict[str, "Format"] = {}


def register(name: str, format: "Format") -> None:
    """Make a format known under ``name``, in this process and to the workers of its flows."""
    if name in FORMATS:
        raise UsageError(f"tensorfmt has a format {name!r}", remedy="Choose another name")
    _registered[name] = _checked(format, name)


class Registrations:
    """Travels with work to another process, and there repeats this one's calls of ``register``."""

    def __len__(self) -> int:
        return len(_registered)

    def __getstate__(self) -> dict[str, Any]:
        return {"formats": dict(_registered)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _registered.update(state["formats"])


def _checked(given: object, name: str) -> "Format":
    from tensorfmt.formats.base import Format

    if not isinstance(given, Format):
        cause = f"the format {name!r} is given as a {type(given).__name__}"
        raise UsageError(cause, remedy="Give a tensorfmt.formats.Format")
    return given


@cache
def _installed() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def names() -> list[str]:
    return list(dict.fromkeys([*FORMATS, *_registered, *_installed()]))


def load(name: str) -> "Format":
    if name in FORMATS:
        return _load_own(name)
    if name in _registered:
        return _registered[name]
    if name in _installed():
        return _load_installed(name)
    raise UsageError(f"there is no format {name!r}", remedy=suggest(name, names()))


@cache
def _load_own(name: str) -> "Format":
    home, suffixes, compressible = FORMATS[name]
    module, attribute = home.split(":")
    found: Format = getattr(import_module(f"tensorfmt.formats.{module}"), attribute)
    return dataclasses.replace(found, suffixes=suffixes, compressible=compressible)


@cache
def _load_installed(name: str) -> "Format":
    entry = _installed()[name]
    try:
        found = _checked(entry.load(), name)
    except (ImportError, AttributeError) as failure:
        cause = f"the format {name!r} does not load from {entry.value} ({failure})"
        raise UsageError(cause, remedy="Install its package again, or remove it") from failure
    version = entry.dist.version if entry.dist else ""
    return dataclasses.replace(found, revision=found.revision or version)


def candidates(url: str) -> list[str]:
    """The formats whose files are named like this one. tensorfmt's own come before all others."""
    from tensorfmt.storage import without_compression

    name, is_shard = _SHARD_NUMBER.subn("", without_compression(url.lower()))
    if is_shard:  # train.tfrecord-00000-of-00008, or train_tfrecord-00000-of-00008
        name = name.replace("_", ".").replace("-", ".")
    own = [format_ for format_, listing in FORMATS.items() if name.endswith(listing.suffixes)]
    return own or [f for f in names() if f not in FORMATS and name.endswith(load(f).suffixes)]


def name_for(url: str, parameter: str) -> str:
    """The one format that the file's name allows. ``parameter`` is where a caller can state it."""
    fits = candidates(url)
    if len(fits) == 1:
        return fits[0]
    stated = f"`{parameter}=...`" if parameter.isidentifier() else parameter
    raise UsageError(
        f"the name fits the formats {', '.join(fits)}" if fits else "the name tells no format",
        path=url,
        remedy=f"State it with {stated}" + ("" if fits else f", one of {', '.join(names())}"),
    )
