"""NumPy's files. NumPy reads and writes the header; nothing is ever unpickled.

.npy   b"\\x93NUMPY", two version bytes, the header's size, a Python dict literal with the keys
       descr, fortran_order and shape, and then the values
.npz   a ZIP archive of such files, stored or deflated, named <array>.npy

An .npz that holds a SciPy sparse matrix is read as one column of sparse rows.
"""

import io
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa
from numpy.lib import format as numpy_format

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.base import START, Block, Rows, SeekPoint, Target
from tensorfmt.formats.tensors.packed import Packed
from tensorfmt.formats.tensors.packed_columns import PackedColumnsReader, PackedOptions
from tensorfmt.formats.tensors.packed_writing import WholeTensor, check_dtypes, whole_tensors
from tensorfmt.formats.tensors.preparing import as_one_tensor, as_tensors, tensor_format
from tensorfmt.formats.tensors.scipy_sparse import SparseRows, is_sparse_matrix, sparse_rows
from tensorfmt.formats.tensors.writing import layout_of
from tensorfmt.limits import MAX_RANK
from tensorfmt.parallel import cached
from tensorfmt.settings import Settings
from tensorfmt.slots.samples import ids_outside

_HEAD_BYTES = 10_012  # NumPy refuses a longer header
_MOST_DEFLATION = 1032
_ENTRY_MAGIC = b"PK\x01\x02"
_DTYPES = [name for name in columns.DTYPE_NAMES if not name.startswith(("bfloat", "float8"))]
_BAD_HEADER = (ValueError, TypeError, SyntaxError, tokenize.TokenError, RecursionError, MemoryError)
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


class NpyReader(PackedColumnsReader):
    def __init__(self, source: storage.Input, options: PackedOptions, threads: int = 1) -> None:
        super().__init__(source, options, threads)
        # An archive's checksums hold only if its members are read from the start.
        self._is_archive = source.url.lower().endswith(".npz")
        self.splittable = not self._is_archive
        self.expansion = 4.0 if self._is_archive else 1.0

    def _malformed(self, detail: str) -> DataError:
        cause = f"not a whole {'.npz' if self._is_archive else '.npy'} file: {detail}"
        return DataError(cause, path=self.source.url, remedy="Copy the file again")

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with self.source.open() as stream, zipfile.ZipFile(stream) as archive:
                yield archive
        except _BAD_ARCHIVE as failure:
            raise self._malformed(repr(failure)[:200]) from None

    @contextmanager
    def _open_member(self, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with self._archive() as archive, archive.open(member) as stream:
            yield stream

    @cached
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        with self._archive() as archive:
            listed = archive.infolist()
        members = {member.filename.removesuffix(".npy"): member for member in listed}
        if len(members) < len(listed):
            raise self._malformed("two arrays have one name")
        # zipfile lets a wrong length swallow the directory's next entries without a word.
        if any(_ENTRY_MAGIC in member.extra + member.comment for member in listed):
            raise self._malformed("its directory is damaged")
        return members

    @cached
    def _sparse(self) -> SparseRows | None:
        if not self._is_archive or self.options.arrays or not is_sparse_matrix(self._members):
            return None
        if self.options.per_file or self.options.shape or self.options.dtype:
            cause = "a SciPy sparse matrix is read as its rows, in its own shape and type"
            remedy = "Leave the options `per_file`, `shape` and `dtype` out"
            raise UsageError(cause, path=self.source.url, remedy=remedy)
        with self._open_member(self._members["format"]) as stream:
            form = stream.read(_HEAD_BYTES).rpartition(b"\n")[2].replace(b"\0", b"")
        form_name = form[:10].decode(errors="replace")
        return sparse_rows(form_name, self._members, self._array, self.source.url)

    @property
    def names(self) -> Collection[str]:
        if self._sparse:
            return ["ids", "values"]
        return self._members if self._is_archive else [""]

    @cached
    def schema(self) -> pa.Schema:
        if not (sparse := self._sparse):
            return self._columns_schema
        name = self.options.name if "name" in self.options.model_fields_set else "features"
        type_ = columns.sparse_type(*(type_.value_type for type_ in self._columns_schema.types))
        notes = {"slot": "sparse-value", "dim": str(sparse.width)}
        return pa.schema([pa.field(name, type_, False, notes)])

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        blocks = super().blocks(start)
        return map(partial(self._paired, self._sparse.width), blocks) if self._sparse else blocks

    def _paired(self, width: int, block: Block) -> Block:
        (offsets, ids), (_, values) = map(columns.unnest, block.batch.columns)
        if ids_outside(columns.to_numpy(ids), width) is not None:
            raise self._malformed(f"a value lies outside the matrix's {width:,} columns")
        pairs = columns.nest(offsets, pa.StructArray.from_arrays([ids, values], ["id", "value"]))
        return Block(pa.RecordBatch.from_arrays([pairs], schema=self.schema))

    def array(self) -> Array:
        if self._sparse:
            cause, remedy = "this is a SciPy sparse matrix", "Convert it to an .npy file first"
            raise UsageError(cause, path=self.source.url, remedy=remedy)
        return super().array()

    def packed(self, name: str) -> Packed:
        return getattr(self._sparse, name) if self._sparse else self._array(name)

    def _array(self, name: str) -> Packed:
        if not self._is_archive:
            local = storage.is_local(self.source.url)
            return self._described(self.source.open, self.source.size, local, "")
        member = self._members[name]
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self._malformed(f"{name!r} is neither stored nor deflated")
        if member.file_size > _MOST_DEFLATION * min(member.compress_size, self.source.size):
            raise self._malformed(f"{name!r} cannot have {member.file_size} bytes")
        opener = partial(self._open_member, member)
        return self._described(opener, member.file_size, False, f"array {name!r}")

    def _described(
        self,
        opener: Callable[[], AbstractContextManager[IO[bytes]]],
        size: int,
        seeks_fast: bool,
        place: str,
    ) -> Packed:
        with opener() as stream:
            head = io.BytesIO(stream.read(_HEAD_BYTES))
        try:
            version = numpy_format.read_magic(head)
            first = version == (1, 0)
            read = (
                numpy_format.read_array_header_1_0 if first else numpy_format.read_array_header_2_0
            )
            shape, fortran, dtype = read(head)
        except _BAD_HEADER:
            raise self._malformed("its header is unreadable") from None
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise self._malformed(f"there is no version {version[0]}.{version[1]}")
        if len(shape) > MAX_RANK or any(type(axis) is not int or axis < 0 for axis in shape):
            raise self._malformed(f"its shape must be at most {MAX_RANK} sizes")
        if dtype.kind not in "biufc" or columns.dtype_name(dtype) not in _DTYPES:
            what = "pickled objects, which are never loaded" if dtype.hasobject else dtype.str
            remedy = "Save numbers" + (", or leave it out with `arrays`" if place else " instead")
            raise DataError(
                f"the array holds {what}", path=self.source.url, place=place, remedy=remedy
            )
        return Packed(dtype, shape, head.tell(), size, opener, fortran, seeks_fast)


class WriteOptions(Settings):
    compress: bool = False


def _write_array(out: Any, tensor: WholeTensor) -> None:
    header = {"descr": np.dtype(tensor.dtype).str, "fortran_order": False, "shape": tensor.shape}
    numpy_format.write_array_header_1_0(out, header)
    for data in tensor.data:
        out.write(data.data)


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    is_archive = target.url.lower().endswith(".npz")
    if not is_archive:
        layout_of(rows.schema)
        if options.compress:
            raise UsageError("an .npy file has no compression", remedy="Name the file .npz")
    check_dtypes(rows.schema, _DTYPES, "npy")
    if any("\0" in name for name in rows.schema.names):
        raise DataError("an array's name cannot hold a NUL", remedy="Rename the column")
    with whole_tensors(rows, target.url, lists_allowed=False) as tensors:
        if not is_archive:
            _write_array(target.sink, tensors[0])
            return
        with zipfile.ZipFile(cast(IO[bytes], target.sink), "w") as archive:
            for tensor in tensors:
                member = zipfile.ZipInfo(f"{tensor.name}.npy")  # dated 1980, not by the clock
                member.compress_type = (
                    zipfile.ZIP_DEFLATED if options.compress else zipfile.ZIP_STORED
                )
                with archive.open(member, "w", force_zip64=True) as out:
                    _write_array(out, tensor)


def _prepare(rows: Rows, suffix: str) -> Rows:
    return as_tensors(rows) if suffix == ".npz" else as_one_tensor(rows)


FORMAT = tensor_format(NpyReader, PackedOptions, write, WriteOptions, _prepare, typed_header=True)
