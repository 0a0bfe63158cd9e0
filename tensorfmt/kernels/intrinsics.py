"""Single machine instructions for kernels, as portable LLVM. Words are little-endian uint64."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from tensorfmt.kernels.buffers import Array

LANES = 64  # bytes that `equal_bits` and `at_most_bits` look at

Int = cast(Callable[[Any], int], np.int64)  # what a kernel's plain integers are

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, LANES)


def read_only(array: Array) -> Array:
    """Kernels are given their inputs like this, or they would be compiled twice."""
    view = array.view()
    view.flags.writeable = False
    return view


def _instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    defined: Callable[..., Any] = intrinsic(define)
    return defined


def _pointer(context: Any, builder: Any, signature: Any, args: Any, type_: Any, size: Any) -> Any:
    """The address of ``size`` bytes of the array ``args[0]``, from byte ``args[1]`` on."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if numba.config.BOUNDSCHECK:
        size = _WORD(size) if isinstance(size, int) else size
        places = builder.add(builder.mul(array.nitems, array.itemsize), _WORD(1))
        for edge in (args[1], size, builder.add(args[1], size)):
            cgutils.do_boundscheck(context, builder, edge, places)
    start = builder.gep(builder.bitcast(array.data, _BYTE.as_pointer()), [args[1]])
    return builder.bitcast(start, type_.as_pointer())


def _load(bits: int, result: Any) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _pointer(context, builder, signature, args, ir.IntType(bits), bits // 8)
        return builder.zext(builder.load(place, align=1), ir.IntType(result.bitwidth))

    def load(_: Any, array: Any, at: Any) -> Any:
        return result(array, types.int64), generate

    return _instruction(load)


# Each takes an array and any byte offset. The caller checks the bounds.
load_word, load_pair = _load(64, types.uint64), _load(16, types.uint16)
load_i64, load_u32 = _load(64, types.int64), _load(32, types.int64)


@_instruction
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Write an integer, as wide as its type, at a byte offset."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _pointer(context, builder, signature, args, args[2].type, value.bitwidth // 8)
        builder.store(args[2], place, align=1)

    return types.void(array, types.int64, value), generate


@_instruction
def store_u32(_: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = builder.trunc(args[2], ir.IntType(32))
        builder.store(word, _pointer(context, builder, signature, args, word.type, 4), align=1)

    return types.void(array, types.int64, types.int64), generate


@_instruction
def copy(_: Any, target: Any, to: Any, source: Any, at: Any, size: Any) -> Any:
    """Copy bytes between places that do not overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        ends = [
            _pointer(context, builder, types.void(array), place, _BYTE, args[4])
            for array, place in ((target, args[:2]), (source, args[2:4]))
        ]
        cgutils.raw_memcpy(builder, *ends, args[4], 1)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@_instruction
def move_four_words(_: Any, array: Any, to: Any, at: Any, repeats: Any) -> Any:
    """Move 16 bytes within an array; or with ``repeats``, write their first four over and over."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words = ir.VectorType(ir.IntType(32), 4)
        target, source = (
            _pointer(context, builder, signature, (args[0], place), words, 16)
            for place in args[1:3]
        )
        loaded = builder.load(source, align=1)
        firsts = builder.shuffle_vector(loaded, loaded, words(None))
        flag = builder.insert_element(words(None), builder.sext(args[3], words.element), _WORD(0))
        mask = builder.shuffle_vector(flag, flag, words(None))  # a `select` would become a branch
        changes = builder.and_(builder.xor(loaded, firsts), mask)
        builder.store(builder.xor(loaded, changes), target, align=1)

    return types.void(array, types.int64, types.int64, types.boolean), generate


@_instruction
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring the memory at a byte offset into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place, number = _pointer(context, builder, signature, args, _BYTE, 1), ir.IntType(32)
        type_ = ir.FunctionType(ir.VoidType(), [place.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, type_, "llvm.prefetch.p0")
        builder.call(function, [place, number(0), number(3), number(1)])  # to read data, soon

    return types.void(array, types.int64), generate


def _comparison(operator: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        text = builder.load(_pointer(context, builder, signature, args, _VECTOR, LANES), align=1)
        first = builder.insert_element(_VECTOR(ir.Undefined), args[2], _WORD(0))
        copies = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.bitcast(builder.icmp_unsigned(operator, text, copies), _WORD)

    def compare(_: Any, text: Any, at: Any, byte: Any) -> Any:
        return types.uint64(text, types.int64, types.uint8), generate

    return _instruction(compare)


# Bit i of the result tells how text[at + i] compares with the byte.
equal_bits, at_most_bits = _comparison("=="), _comparison("<=")


@_instruction
def choose(_: Any, condition: Any, if_so: Any, if_not: Any) -> Any:
    """One of two integers, with no branch: for a condition that the CPU could not predict."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


@_instruction
def count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@_instruction
def trailing_zeros(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, b, __, args: b.cttz(args[0], cgutils.false_bit)


@_instruction
def leading_zeros(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, b, __, args: b.ctlz(args[0], cgutils.false_bit)


@_instruction
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """The upper word of the 128-bit product."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


@_instruction
def bits_of(_: Any, number: Any) -> Any:
    """A float32's or float64's bit pattern."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(number.bitwidth)), _WORD)

    return types.uint64(number), generate
