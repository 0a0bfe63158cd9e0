"""Every format by name. A format's module is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from tensorfmt.errors import UsageError, suggest

if TYPE_CHECKING:
    from tensorfmt.formats.base import Format


class Listing(NamedTuple):
    home: str  # module:attribute, below tensorfmt.formats
    suffixes: tuple[str, ...]  # the first is the one written
    gzip: bool = False  # whether a file can be compressed as a whole, with .gz added to its name


FORMATS = {
    "rml-csv": Listing("rml.csv:FULL", (".csv",), gzip=True),
    "rml-csv-raw": Listing("rml.csv:RAW", (".csv",), gzip=True),
    "rml-bin": Listing("rml.binary:FORMAT", (".bin",), gzip=True),
    "rml-hex": Listing("rml.hex:FORMAT", (".hex",), gzip=True),
    "csv": Listing("csv.reading:FORMAT", (".csv", ".tsv"), gzip=True),
    "arrow": Listing("arrow.ipc:FORMAT", (".arrow", ".feather", ".arrows")),
    "parquet": Listing("arrow.parquet:FORMAT", (".parquet", ".pq")),
    "npy": Listing("tensors.npy:FORMAT", (".npy", ".npz")),
    "recordio": Listing("recordio:FORMAT", (".recordio",)),
    "slots": Listing("slots:FORMAT", (".slots",)),
    "multislot": Listing("token_text.multislot:FORMAT", (".multislot",), gzip=True),
    "paddlerec": Listing("token_text.paddlerec:FORMAT", (".paddlerec",), gzip=True),
    "paddle-tensor": Listing("tensors.paddle_tensor:FORMAT", (".pdtensor", ".pdiparams")),
    "libsvm": Listing(
        "token_text.libsvm:FORMAT", (".libsvm", ".svm", ".svmlight", ".libffm"), gzip=True
    ),
    "mxnet": Listing("mxnet.reading:FORMAT", (".rec",)),
    "sagemaker": Listing("features.sagemaker:FORMAT", (".pbr",)),
    "tfrecord": Listing(
        "features.tfrecord:FORMAT", (".tfrecord", ".tfrecords", ".tfrec"), gzip=True
    ),
}


def load(name: str) -> "Format":
    if name not in FORMATS:
        raise UsageError(f"there is no format {name!r}", remedy=suggest(name, FORMATS))
    module, attribute = FORMATS[name].home.split(":")
    found: Format = getattr(import_module(f"tensorfmt.formats.{module}"), attribute)
    return found


def candidates(url: str) -> list[str]:
    """The formats whose files are named like this one."""
    name = url.lower().removesuffix(".gz")
    return [format_ for format_, entry in FORMATS.items() if name.endswith(entry.suffixes)]


def name_for(url: str, flag: str) -> str:
    """The one format that the file's name allows. ``flag`` is how the user would state it."""
    names = candidates(url)
    if len(names) == 1:
        return names[0]
    raise UsageError(
        f"the name fits the formats {', '.join(names)}" if names else "the name tells no format",
        path=url,
        remedy=f"State it with {flag}" + ("" if names else f": one of {', '.join(FORMATS)}"),
    )
