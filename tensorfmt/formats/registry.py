"""Every format by name. A format's module is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from tensorfmt.errors import UsageError, suggest

if TYPE_CHECKING:
    from tensorfmt.formats.base import Format


class Entry(NamedTuple):
    home: str  # module:attribute, below tensorfmt.formats
    suffixes: tuple[str, ...]  # the first is the one written
    gzip: bool = False  # whether a file can be compressed as a whole, with .gz added to its name


FORMATS = {
    "rml-csv": Entry("rml_csv:FULL", (".csv",), gzip=True),
    "rml-csv-raw": Entry("rml_csv:RAW", (".csv",), gzip=True),
    "rml-bin": Entry("rml_bin:FORMAT", (".bin",), gzip=True),
    "rml-hex": Entry("rml_hex:FORMAT", (".hex",), gzip=True),
    "csv": Entry("csv:FORMAT", (".csv", ".tsv"), gzip=True),
    "arrow": Entry("arrow:FORMAT", (".arrow", ".feather", ".arrows")),
    "parquet": Entry("parquet:FORMAT", (".parquet", ".pq")),
    "npy": Entry("npy:FORMAT", (".npy", ".npz")),
    "recordio": Entry("recordio:FORMAT", (".recordio",)),
    "slots": Entry("slots:FORMAT", (".slots",)),
    "multislot": Entry("multislot:FORMAT", (".multislot",), gzip=True),
    "paddlerec": Entry("paddlerec:FORMAT", (".paddlerec",), gzip=True),
    "paddle-tensor": Entry("paddle_tensor:FORMAT", (".pdtensor", ".pdiparams")),
    "libsvm": Entry("libsvm:FORMAT", (".libsvm", ".svm", ".svmlight", ".libffm"), gzip=True),
    "mxnet": Entry("mxnet:FORMAT", (".rec",)),
    "sagemaker": Entry("sagemaker:FORMAT", (".pbr",)),
    "tfrecord": Entry("tfrecord:FORMAT", (".tfrecord", ".tfrecords", ".tfrec"), gzip=True),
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
