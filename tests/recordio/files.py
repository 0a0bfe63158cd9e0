"""Small files in every dialect, for the tests to read and to damage."""

import io
import random

from tensorfmt import recordio

KINDS = [(name, how) for name, kind in recordio.DIALECTS.items() for how in kind.compressions]
PLAIN_STREAMS = [kind for kind in KINDS if kind[0] != "tfrecord" or kind[1] == "none"]


def some_records(count, longest=40, seed=1):
    pick = random.Random(seed)
    return [pick.randbytes(pick.randrange(longest)) for _ in range(count)]


def written(path, records, dialect="paddle", compression="none", **options):
    with recordio.Writer(path, compression, dialect, **options) as out:
        out.write_many(records)
    return path.read_bytes()


def chunks_of(data, dialect=None, threads=1):
    return recordio.read_chunks(io.BytesIO(data), "file", len(data), 0, dialect, threads)


def records_of(data, dialect=None, threads=1):
    return [r for chunk in chunks_of(data, dialect, threads) for r in chunk.records.to_list()]


def flipped(data, at, mask=1):
    changed = bytearray(data)
    changed[at] ^= mask
    return bytes(changed)
