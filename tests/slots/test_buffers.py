import copy

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import slots
from tensorfmt.slots import (
    ErrorCode,
    IVector,
    PaddleBuf,
    PaddleDType,
    PaddleError,
    PD_DataType,
    Precision,
)
from tests.slots.plain import words


def code_of(call, *arguments, **options):
    with pytest.raises(PaddleError) as caught:
        call(*arguments, **options)
    return caught.value.code


def test_an_empty_or_released_vector_gives_nullptr():
    released = IVector([1, 2])
    view = released.get()
    released.release()
    for vector in IVector(), released:
        codes = {code_of(vector.get), code_of(vector.size), code_of(vector.resize, 1)}
        assert codes == {ErrorCode.NULLPTR}
    assert view.tolist() == [1, 2]


def test_a_vector_copies_or_borrows():
    memory = np.arange(3, dtype=np.int32)
    copied, borrowed = IVector(memory), IVector(memory, copy=False)
    memory[0] = 9
    assert (copied.get()[0], borrowed.get()[0]) == (0, 9)
    assert np.shares_memory(np.asarray(borrowed), memory)
    assert np.shares_memory(np.from_dlpack(borrowed), memory)
    assert code_of(IVector, memory[::2], copy=False) == ErrorCode.NOT_SUPPORTED
    assert code_of(IVector, [0.5]) == ErrorCode.NOT_SUPPORTED
    assert code_of(IVector, [2**31]) == code_of(copied.resize, -1) == ErrorCode.OUT_OF_RANGE


def test_resizing_keeps_only_owned_memory_that_is_large_enough():
    memory = np.array([1, 2, 3], np.int32)
    owned, borrowed = IVector(memory), IVector(memory, copy=False)
    for size, values in (1, [1]), (3, [1, 2, 3]), (4, [0] * 4):
        owned.resize(size)
        assert (owned.size(), owned.get().tolist()) == (size, values)
    borrowed.resize(2)
    assert borrowed.get().tolist() == [0, 0] and memory.tolist() == [1, 2, 3]


def test_an_owned_buffer_only_grows_and_then_loses_its_contents():
    buffer = PaddleBuf()
    assert buffer.empty()
    buffer.resize(2)
    view = buffer.data()
    view[:] = b"ab"
    twin = copy.copy(buffer)
    buffer.resize(1)
    assert (buffer.length(), bytes(buffer)) == (2, b"ab")
    assert not np.shares_memory(np.asarray(twin), np.asarray(buffer))
    buffer.resize(3)
    assert (bytes(buffer), bytes(view), bytes(twin)) == (bytes(3), b"ab", b"ab")


def test_a_borrowed_buffer_shares_and_cannot_grow():
    memory, buffer = bytearray(b"abc"), PaddleBuf(9)
    buffer.reset(memory)
    np.asarray(copy.copy(buffer))[0] = ord("x")
    buffer.resize(3)
    assert (memory, buffer.length(), buffer.owned) == (b"xbc", 3, False)
    assert code_of(buffer.resize, 4) == code_of(buffer.reset, "text") == ErrorCode.NOT_SUPPORTED


def test_batches_as_buffers_and_vectors():
    header, data = slots.decode_header(words(1, 1, 1, 9)), words(1, 2, 0, 1, 2, 7, 8, 1, 0)
    buffer = slots.encode_batch_buffer(header, slots.decode_batch(header, data))
    assert bytes(buffer) == data
    vectors = slots.decode_batch(header, buffer).slots[0].ivectors()
    found = {name: vector.get().tolist() for name, vector in vectors.items()}
    assert found == {"ids": [7, 8], "row_starts": [0, 1], "sequence_starts": [0]}
    assert all(np.shares_memory(np.from_dlpack(v), np.asarray(buffer)) for v in vectors.values())
    read_only = slots.decode_batch(header, data).slots[0].ivectors()["ids"]
    assert not np.from_dlpack(read_only).flags.writeable
    assert "dltensor" in repr(read_only.__dlpack__())


def test_types_convert_by_meaning_not_by_number():
    assert (PD_DataType.of(PaddleDType(1)), PaddleDType.of(PD_DataType(1))) == (2, 2)
    assert PaddleDType.INT64.to_numpy() == np.int64
    assert Precision.of(pa.float16()) is Precision.kHalf
    assert PaddleDType.of(Precision.Bfloat16) == 8
    for member in *PaddleDType, *Precision, *list(PD_DataType)[:4]:
        assert member.of(member.to_numpy()) is member.of(member.to_arrow()) is member
    for unsupported in np.float64, pa.string(), PaddleDType.INT8, PD_DataType.UNKDTYPE, 1, ">i4":
        assert code_of(PD_DataType.of, unsupported) == ErrorCode.NOT_SUPPORTED


@pytest.mark.slow
def test_paddle_takes_a_vector_by_dlpack():
    import paddle

    memory = np.arange(3, dtype=np.int32)
    tensor = paddle.from_dlpack(IVector(memory, copy=False))
    memory[0] = 9
    assert tensor.tolist() == [9, 1, 2]
    read_only = IVector(np.frombuffer(words(4, 5), np.int32), copy=False)
    assert paddle.from_dlpack(read_only).tolist() == [4, 5]
