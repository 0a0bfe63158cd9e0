"""Finds a source's format from what its files hold, and the options that the format needs."""

import codecs
import json
import math
import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tensorfmt import recordio, storage
from tensorfmt.errors import DataError, Error, excerpt
from tensorfmt.formats import registry
from tensorfmt.formats.rml.header import TYPES
from tensorfmt.formats.sourcing.opening import NamedFile
from tensorfmt.formats.sourcing.sources import read_settings
from tensorfmt.tools.infer import token_text
from tensorfmt.tools.infer.delimiters import HEAD_ROWS
from tensorfmt.tools.infer.dialect import guess_dialect
from tensorfmt.tools.infer.draft import Key, guess, values_of
from tensorfmt.tools.infer.signatures import signature_of
from tensorfmt.tools.infer.spellings import is_number

_HEAD_BYTES, _MOST_HEAD_BYTES = 1 << 20, 16 << 20
_CONTROL = re.compile("[\0\2-\7\x0e-\x19]")  # others serve as delimiters, or in text
_NEVER_TEXT = ("npy", "parquet", "arrow", "safetensors", "recordio", "mxnet", "tfrecord")
_IDX_TYPES = {8: "uint8", 9: "int8"}  # the wider ones are big-endian
_STATE_LAYOUT = "`read={'dtype': ...}` and `read={'shape': ...}`"


class Head:
    """The start of a source's first file."""

    def __init__(self, file: storage.File, given: Mapping[str, Any]) -> None:
        self.source, self.url = storage.Input(file), file.url
        with self.source.open_unpacked() as stream:
            self.data = stream.read(_HEAD_BYTES)
            if self.data.count(b"\n") < HEAD_ROWS:  # very long lines
                self.data += stream.read(_MOST_HEAD_BYTES - _HEAD_BYTES)
            self.is_whole = not stream.read(1)
        encoding = "utf-8"
        with suppress(LookupError):  # the format's options report it
            encoding = codecs.lookup(given.get("encoding", encoding)).name
        text = self.data.decode(encoding, errors="replace").removeprefix("\ufeff")
        cut = max(text.rfind("\n"), text.rfind("\r"))
        self.text = text if self.is_whole or cut < 0 else text[:cut]

    def refusal(self, cause: str, remedy: str) -> DataError:
        return DataError(cause, path=self.url, remedy=remedy)

    def reads_as(self, format: str, **options: Any) -> bool:
        kind = registry.load(format)
        with suppress(Error):
            reader = kind.reader(self.source, read_settings(kind, options))
            return bool(sum(map(len, reader.batches())))
        return False


def source_keys(
    files: Sequence[NamedFile], format: str | None, given: Mapping[str, Any]
) -> list[Key]:
    """The format and its options, with the user's own in place of guesses."""
    head = Head(next((file for file, _ in files if file.size), files[0][0]), given)
    first = Key("format", format) if format else _format_of(head, given)
    keys = [first, *_options(first.value, head, files, given)]
    stated = read_settings(registry.load(first.value), values_of(keys[1:]) | {**given})
    own = [Key(name, value) for name, value in stated.model_dump(include=set(given)).items()]
    return [
        *(key for key in keys if key.name not in given),
        *(k for k in own if k.value is not None),
    ]


def _format_of(head: Head, given: Mapping[str, Any]) -> Key:
    named = registry.candidates(head.url)
    by_name = Key("format", named[0], "from the file's name") if len(named) == 1 else None
    if not head.data.strip():
        raise head.refusal("the file is empty", "Name a file with data in it")
    packing = storage.compression_of(head.data[:10])
    if found := _record_format(head, by_name):
        return Key("format", found, "from the file's content")
    if packing:
        remedy = f"Add {packing[1]} to its name"
        raise head.refusal(
            f"this is {packing[0]} data", "Unpack it once" if head.source.compressed else remedy
        )
    is_raw = by_name and by_name.value == "rml-bin" and "dtype" in given
    if (signature := signature_of(head.data)) and not is_raw:
        if not signature.remedy:
            return Key("format", signature.name, "from the file's content")
        if not head.url.lower().endswith(".npz") or head.data[:2] != b"PK":
            raise head.refusal(f"this is {signature.name}", signature.remedy)
    if _idx_shape(head):
        return Key("format", "rml-bin", "an idx file, as MNIST's are")
    start = head.text[:4096]
    is_binary = len(_CONTROL.findall(start)) > max(len(start) / 50, 1)
    if by_name and by_name.value not in ("csv", "jsonl", *(() if is_binary else _NEVER_TEXT)):
        return by_name
    if head.data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) and "encoding" not in given:
        raise head.refusal("this is UTF-16 text", "Pass `read={'encoding': 'utf-16'}`")
    if is_binary:
        raise head.refusal(
            "this is binary data with no known signature",
            f"For raw numbers, pass `source_format='rml-bin'` with {_STATE_LAYOUT}. "
            "To store each file as it is, pass `source_format='files'`",
        )
    return _text_format(head, given, by_name)


def _record_format(head: Head, by_name: Key | None) -> str | None:
    dialect = recordio.detect(head.data, head.url)
    if dialect is None:
        return None
    if dialect.name == "tfrecord":  # whose reader unpacks gzip by itself
        is_plain = dialect.is_header(head.data[: recordio.HEAD_BYTES])
        return "tfrecord" if is_plain or head.reads_as("tfrecord", raw=True) else None
    if by_name and by_name.value in ("recordio", "slots", "mxnet", "sagemaker"):
        return str(by_name.value)
    if dialect.name == "mxnet":
        return "sagemaker" if head.reads_as("sagemaker") else "mxnet"
    return "slots" if head.reads_as("slots") else "recordio"


def _idx_shape(head: Head) -> tuple[int, ...] | None:
    """An idx file has two zero bytes, a type, a rank, and big-endian sizes."""
    found = re.match(rb"\0\0([\x08\x09\x0b-\x0e])([\x01-\x04])", head.data)
    if not found or len(head.data) < (offset := 4 + 4 * found[2][0]):
        return None
    shape = struct.unpack_from(f">{found[2][0]}I", head.data, 4)
    if found[1][0] not in _IDX_TYPES:
        raise head.refusal("this is an idx file of big-endian numbers", "Save it as .npy")
    size = len(head.data) if head.is_whole else None if head.source.compressed else head.source.size
    if size is not None and size != offset + math.prod(shape):
        cause = f"its idx header states {math.prod(shape):,} values, but {size - offset:,} follow"
        raise head.refusal(cause, "Copy the file again")
    return shape


def _text_format(head: Head, given: Mapping[str, Any], by_name: Key | None) -> Key:
    text = head.text.strip()
    if re.match(r'[\s\[]*\{\s*["}]', text) or (by_name and by_name.value == "jsonl"):
        with suppress(ValueError, RecursionError):
            if isinstance(json.loads(text.partition("\n")[0]), dict):
                return Key("format", "jsonl", "each line is a JSON object")
        if by_name and by_name.value == "jsonl":
            return by_name
        remedy = "Save it as JSON Lines, with one object on each line, or as CSV or Parquet"
        raise head.refusal("this is JSON, as one document", remedy)
    if not given.keys() & {"header", "names", "delimiter"}:
        if name := token_text.format_of(text):
            return guess("format", name, f"{excerpt(text)} has its form")
        _refuse_hex_dump(head)
        if dump := _dump_format(head):
            return dump
    return Key("format", "csv", "a table with a row on each line")


def _refuse_hex_dump(head: Head) -> None:
    words = head.text[:4096].split()[:HEAD_ROWS]
    is_hex = all(re.fullmatch(r"[0-9a-f]+", word, re.I) for word in words[:-1] or words)
    are_equal = set(map(len, words[:-1])) in ({2}, {4}, {8}, {16})
    has_digits = any(map(str.isdigit, "".join(words)))
    if is_hex and are_equal and has_digits and not all(map(is_number, words)):
        raise head.refusal(
            "it holds hexadecimal words, which do not say what numbers they are",
            f"Pass `source_format='rml-hex'` with {_STATE_LAYOUT}, "
            "or `source_format='csv'` if they are ids",
        )


def _dump_format(head: Head) -> Key | None:
    text = head.text
    is_one_line = not re.search(r"[\r\n]", text.strip())
    if re.match(r"\s*\d+, *\d+,", text) and head.reads_as("rml-csv"):
        return guess("format", "rml-csv", "it starts with a type and a shape that fit")
    cells = re.split(r"\s*[,;\t]\s*", text.strip()[:4096])
    if not is_one_line or not all(map(is_number, cells[:-1] or [""])):
        return None
    if (count := _promised_values(cells)) and ";" not in text and "." in text:
        return guess("format", "rml-csv", "it starts with a type and a shape")  # and will fail
    if count and count >= len(re.findall("[,;\t]", text)) - 1 - int(cells[1]):
        raise head.refusal(
            "its one row starts with a type and a shape, as a dump does, but it is no whole dump",
            "Check that it is complete and has only commas, or pass `source_format='csv'`",
        )
    is_raw = not text.endswith("\n") and not re.search("[;\t]", text)
    return guess("format", "rml-csv-raw", "it is one line of numbers") if is_raw else None


def _promised_values(cells: Sequence[str]) -> int:
    """If the cells start with a dump's type code, rank and sizes: the product of the sizes."""
    if len(cells) < 4 or not all(cell.isdigit() for cell in cells[:2]):
        return 0
    code, rank = map(int, cells[:2])
    sizes = cells[2 : 2 + rank]
    fits = code < len(TYPES) and 0 < rank < 5 and all(size.isdigit() for size in sizes)
    has_floats = any("." in cell for cell in cells)
    return math.prod(map(int, sizes)) if fits and (code >= 8 or not has_floats) else 0


def _options(
    format: str, head: Head, files: Sequence[NamedFile], given: Mapping[str, Any]
) -> list[Key]:
    if format == "csv":
        stated = read_settings(registry.load(format), {"header": False, **given})
        return guess_dialect(head.text, stated.model_dump(include=set(given)), head.url)
    if format == "rml-bin" and "dtype" not in given and (shape := _idx_shape(head)):
        layout = [Key("dtype", _IDX_TYPES[head.data[2]]), Key("shape", [-1, *shape[1:]])]
        return [Key("name", "x"), Key("offset", 4 + 4 * len(shape), "the idx header"), *layout]
    if format in ("rml-bin", "rml-hex") and "dtype" not in given:
        cause = f"{format} files do not say what they hold"
        raise head.refusal(cause, f"State it with {_STATE_LAYOUT}, such as float32 and -1,28,28")
    if format == "rml-csv-raw":
        shape_key = guess(
            "shape", [-1], "the file does not say; [-1, 28, 28] makes 28 x 28 samples"
        )
        return [Key("name", "x"), guess("dtype", "float64", "the file does not say"), shape_key]
    if format.startswith("rml-"):
        return [Key("name", "x")]
    return token_text.options_for(format, head.text, files, given)
