"""Unaligned little-endian words and block copies for kernels. The caller checks the bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tensorfmt.columns import Array


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _loader(bits: int) -> Any:
    def typed(typing: Any, data: Any, at: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, data, *args)
            word = builder.load(builder.bitcast(address, ir.IntType(bits).as_pointer()), align=1)
            return builder.zext(word, ir.IntType(64))

        return types.int64(data, types.int64), build

    return intrinsic(typed)


def _store_u32(typing: Any, data: Any, at: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, data, args[0], args[1])
        word = builder.trunc(args[2], ir.IntType(32))
        builder.store(word, builder.bitcast(address, word.type.as_pointer()), align=1)

    return types.void(data, types.int64, types.int64), build


def _copy(typing: Any, target: Any, to: Any, source: Any, at: Any, size: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        destination = _address(context, builder, target, args[0], args[1])
        origin = _address(context, builder, source, args[2], args[3])
        cgutils.raw_memcpy(builder, destination, origin, args[4], 1)

    return types.void(target, types.int64, source, types.int64, types.int64), build


load_u32 = _loader(32)  # (data, at)
load_i64 = _loader(64)  # (data, at)
store_u32 = intrinsic(_store_u32)  # (data, at, value)
copy = intrinsic(_copy)  # (target, to, source, at, size), which must not overlap


def frozen(array: Array) -> Array:
    """A read-only view. Kernels get all their input this way, so that each compiles once."""
    view = array.view()
    view.setflags(write=False)
    return view
