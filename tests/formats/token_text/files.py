import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tests.slots import plain


def read(path, format_, **options):
    reader = plain.reader_of(path, format_, **options)
    table = pa.Table.from_batches(reader.batches(), reader.schema)
    table.validate(full=True)
    return table


def blocks_of(tmp_path, text, format_, **options):
    (tmp_path / "given").write_bytes(text)
    return list(plain.reader_of(tmp_path / "given", format_, **options).blocks())


def written(path, format_, fields, **options):
    rows = pa.record_batch(fields)
    plain.write_as(path, format_, rows.schema, [rows[:1], rows[1:]], **options)
    return path.read_bytes()


def tensor(values, dtype):
    return columns.from_numpy(np.array(values, dtype))


def ragged(random, rows, dtype, least=0):
    """Lists of any finite values but 0."""
    offsets = np.append(0, random.integers(least, 5, rows).cumsum())
    values = np.frombuffer(random.bytes(offsets[-1] * np.dtype(dtype).itemsize), dtype)
    return columns.nest(
        offsets, tensor(np.where(np.isfinite(values) & (values != 0), values, 1), dtype)
    )
