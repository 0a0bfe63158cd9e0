"""Tells binary files by their first bytes."""

import re
from typing import NamedTuple

_RESAVE = "Save the table as CSV or Parquet"
_RESAVE_ARRAYS = "Save its arrays as .npz or safetensors, or its table as CSV or Parquet"
_UNPACK = "Unpack it, and name the files that were in it"


class Signature(NamedTuple):
    pattern: bytes
    name: str  # a format's; or, with a remedy, what the file is
    remedy: str = ""


_SIGNATURES = (
    Signature(rb"PAR1\x15|PAR1.{0,8}\0", "parquet"),
    Signature(rb"ARROW1\0|\xff\xff\xff\xff.{3}\0\x10\0\0\0", "arrow"),
    Signature(rb"\x93NUMPY", "npy"),
    Signature(rb'.{4}\0\0\0\0\s*\{\s*"', "safetensors"),
    Signature(rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a.{0,7}\0|II\*\0|MM\0\*|BM.{4}\0{4}", "files"),
    Signature(rb"RIFF.{4}(WEBP|WAVE|AVI )|fLaC[\0\x80]|OggS\0|ID3[\x02-\x04]|\0\0..ftyp", "files"),
    Signature(rb"\x1aE\xdf\xa3|.{128}DICM|P[456]\s(#.*\s)?\d+ \d+\s", "files"),
    Signature(rb"PK\x03\x04.*?(\[Content_Types\]|xl/|opendocument)", "a workbook", _RESAVE),
    Signature(
        rb"PK\x03\x04.{26}[^\0]*?data\.pkl", "a PyTorch file, which is a pickle", _RESAVE_ARRAYS
    ),
    Signature(rb"PK\x03\x04.{26}[^\0]*?\.npy", "a NumPy .npz archive", "End its name with .npz"),
    Signature(
        rb"PK\x03\x04", "a ZIP archive or a workbook", f"{_UNPACK}, or save the table as CSV"
    ),
    Signature(rb"\xd0\xcf\x11\xe0", "an Excel .xls workbook", _RESAVE),
    Signature(rb"MATLAB \d\.\d", "a MATLAB .mat file", "Save the matrix as text, with save -ascii"),
    Signature(rb"\x89HDF\r\n", "an HDF5 file", _RESAVE_ARRAYS),
    Signature(rb"CDF[\x01\x02\x05]", "a NetCDF file", _RESAVE_ARRAYS),
    Signature(rb"\x80[\x02-\x05]", "a Python pickle, which is never loaded", _RESAVE_ARRAYS),
    Signature(rb"SQLite format 3\0", "an SQLite database", _RESAVE),
    Signature(rb".{8}DUCK.\0", "a DuckDB database", _RESAVE),
    Signature(rb"Obj\x01", "an Avro file", _RESAVE),
    Signature(rb"ORC[\0-\x1f].{0,64}\0", "an ORC file", _RESAVE),
    Signature(rb"FEA1\0", "a Feather file of version 1", "Save it again as version 2"),
    Signature(rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]", "R data", _RESAVE),
    Signature(rb"<stata_dta>|\$FL[23]@", "a Stata or SPSS file", _RESAVE),
    Signature(rb"SEQ[\x04-\x06]", "a Hadoop sequence file", _RESAVE),
    Signature(rb"GGUF.\0", "a GGUF model", _RESAVE_ARRAYS),
    Signature(rb"%PDF-", "a PDF document", _RESAVE),
    Signature(rb".{257}ustar", "a tar archive", _UNPACK),
    Signature(rb"7z\xbc\xaf|Rar!\x1a", "a 7-Zip or RAR archive", _UNPACK),
    Signature(rb"\x04\x22\x4d\x18|\x1f\x9d|\xff\x06\0\0sNaPpY", "LZ4, .Z or Snappy data", _UNPACK),
    Signature(rb"\x7fELF|MZ\x90\0", "a program", "Name a file of data"),
    Signature(rb"version https://git-lfs", "a Git LFS pointer", "Fetch the data with git lfs pull"),
    Signature(rb"%%MatrixMarket", "a Matrix Market file", "Save it with scipy.sparse.save_npz"),
    Signature(rb"(?i:\s*<(\?xml|!doctype|html))", "XML or a web page", _RESAVE),
)


def signature_of(head: bytes) -> Signature | None:
    return next((s for s in _SIGNATURES if re.match(s.pattern, head[:2048], re.S)), None)
