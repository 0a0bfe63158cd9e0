"""Each compression, against its own library."""

import bz2
import gzip
import lzma
import random
import tracemalloc

import cramjam
import pytest

import tensorfmt
from tensorfmt import storage

LIBRARIES = {".gz": gzip, ".zst": cramjam.zstd, ".bz2": bz2, ".xz": lzma}
PLAIN = random.Random(0).randbytes(60_000).hex().encode()

pytestmark = pytest.mark.parametrize("suffix", LIBRARIES)


def pack(suffix, plain):
    return bytes(LIBRARIES[suffix].compress(plain))


def source(suffix, packed):
    return storage.Input(storage.File(f"A{suffix.upper()}", len(packed), ""), packed)


def test_joined_streams_are_read_and_sought(suffix):
    skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab"
    between = {".xz": bytes(8), ".zst": skippable}.get(suffix, b"")
    packed = between.join(pack(suffix, part) for part in (PLAIN, b"", PLAIN[:7])) + between
    with source(suffix, packed).open_unpacked(100_000) as stream:
        assert stream.read() == PLAIN[100_000:] + PLAIN[:7]
        stream.seek(5)
        assert stream.read(3) == PLAIN[5:8]
    assert source(suffix, packed).estimate_unpacked_size() == len(PLAIN) + 7
    assert storage.compression_of(packed[:10])[1] == suffix


def test_a_cut_or_a_damaged_second_stream_is_an_error(suffix):
    one = pack(suffix, PLAIN[:3000])
    cuts = [(one + one)[:end] for end in (1, 9, len(one) - 1, len(one) + 1, len(one) + 50, -1)]
    for packed in [*cuts, one + b"x" + one[1:], PLAIN]:
        with pytest.raises(tensorfmt.DataError, match="not whole"):
            source(suffix, packed).open_unpacked().read()


def test_a_wrong_suffix_is_named(suffix):
    other = ".xz" if suffix == ".gz" else ".gz"
    with pytest.raises(tensorfmt.DataError, match=f"End its name with {suffix}"):
        source(other, pack(suffix, PLAIN)).open_unpacked().read()


@pytest.mark.parametrize("plain", [b"", PLAIN * 3], ids=["empty", "long"])
def test_what_is_written_does_not_depend_on_its_pieces(tmp_path, suffix, plain):
    written = set()
    for step in (999, len(plain) + 1):
        with (
            storage.create(url := f"{tmp_path}/a{suffix}") as raw,
            storage.compressing(raw) as sink,
        ):
            for start in range(0, len(plain), step):
                sink.write(plain[start : start + step])
        written.add(storage.read_bytes(url))
    (packed,) = written
    assert packed and bytes(LIBRARIES[suffix].decompress(packed)) == plain


def test_memory_does_not_grow_with_the_ratio(suffix):
    packed = pack(suffix, bytes(1 << 20)) * 40
    tracemalloc.start()
    with source(suffix, packed).open_unpacked() as stream:
        assert stream.seek(0, 2) == 40 << 20
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20
