"""Paddle v2's samples: protocol 0 pickles of plain containers and NumPy arrays.

This interprets the opcodes itself and calls nothing that a pickle names. A restricted
``pickle.Unpickler`` would still size its memo, hash nested keys and set an array's state as the
data tells it to. Python 2's ``str`` becomes ``bytes``, and its ``unicode`` becomes ``str``.
"""

import codecs
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorfmt.errors import DataError, excerpt
from tensorfmt.limits import MAX_NESTING, MAX_RANK

_OPCODE = re.compile(rb"([(tldasNRb.])|([ILFSVpg])([^\n]*)\n|(c)([^\n]*\n[^\n]*)\n")
_STRING = re.compile(rb"""(['"])((?:[^\\'"]++|(?!\1)['"]|\\x[0-9a-f]{2}|\\[\\'"nrt])*+)\1""")
_DTYPE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|[SU][1-9]\d{0,6}")
_GLOBALS = {
    b"numpy.core.multiarray\n_reconstruct": "array",
    b"numpy._core.multiarray\n_reconstruct": "array",
    b"numpy.core.multiarray\nscalar": "scalar",
    b"numpy._core.multiarray\nscalar": "scalar",
    b"numpy\nndarray": "ndarray",
    b"numpy\ndtype": "dtype",
    b"_codecs\nencode": "bytes",  # how Python 3 spells bytes in this protocol
    b"__builtin__\nbytes": "bytes",
}
_ATOMS = frozenset({type(None), bool, int, float})
# A value that is referred to again costs again, up to this many values or bytes.
_GROWTH, _LEAST_ALLOWANCE = 16, 1 << 18


class _RefusedError(Exception):
    pass


@dataclass(eq=False)
class _Global:
    name: str


class _Pairs:
    """A dict whose keys are not yet known to be safe to hash."""

    def __init__(self) -> None:
        self.pairs: list[tuple[Any, Any]] = []


@dataclass(eq=False)
class _Call:
    """A call that the pickle asks for, and the state that it then sets."""

    name: str
    arguments: Any
    state: Any = None


def load_sample(data: bytes, path: str = "", place: str = "") -> Any:
    """One pickled sample. Anything else raises a ``DataError`` with ``path`` and ``place``."""
    try:
        return _Builder(max(_GROWTH * len(data), _LEAST_ALLOWANCE)).build(_parse(bytes(data)), 0)
    except _RefusedError as refusal:
        cause = str(refusal)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        cause = "it is malformed"
    raise DataError(
        f"not a pickle of plain containers and NumPy arrays: {cause}",
        path=path,
        place=place,
        remedy="Read the records as bytes, and unpickle them yourself only if you trust them",
    )


def _parse(data: bytes) -> Any:
    stack: list[Any] = []
    marked: list[list[Any]] = []
    memo: dict[bytes, Any] = {}
    at = 0
    while found := _OPCODE.match(data, at):
        at = found.end()
        code, text = found[1] or found[2] or found[4], found[3]
        if code == b"a":
            item = stack.pop()
            stack[-1].append(item)
        elif code == b"p":
            memo[text] = stack[-1]
        elif code == b"g":
            stack.append(memo[text])
        elif text is not None:
            stack.append(_literal(code, text))
        elif code == b"(":
            marked.append(stack)
            stack = []
        elif code in b"tld":
            items, stack = stack, marked.pop()
            if code == b"d" and items:
                raise ValueError
            stack.append(tuple(items) if code == b"t" else items if code == b"l" else _Pairs())
        elif code == b"s":
            value, key = stack.pop(), stack.pop()
            stack[-1].pairs.append((key, value))
        elif code == b"N":
            stack.append(None)
        elif code == b"c":
            if found[5] not in _GLOBALS:
                name = found[5].replace(b"\n", b".")
                raise _RefusedError(f"it names {excerpt(name)}")
            stack.append(_Global(_GLOBALS[found[5]]))
        elif code == b"R":
            arguments = stack.pop()
            if not isinstance(function := stack.pop(), _Global):
                raise ValueError
            stack.append(_Call(function.name, arguments))
        elif code == b"b":
            state = stack.pop()
            if not isinstance(stack[-1], _Call):
                raise ValueError
            stack[-1].state = state
        elif marked or len(stack) != 1 or at != len(data):
            raise ValueError
        else:
            return stack[0]
    raise _RefusedError(f"byte {at} starts no opcode that protocol 0 uses for them")


def _literal(code: bytes, text: bytes) -> Any:
    if code == b"F":
        return float(text)
    if code == b"V":
        return text.decode("raw-unicode-escape")
    if code == b"S":
        if not (quoted := _STRING.fullmatch(text)):
            raise ValueError
        return codecs.escape_decode(quoted[2])[0]
    if text in (b"00", b"01"):
        return text == b"01"
    if len(text) > 22 or not -(1 << 63) <= (number := int(text.removesuffix(b"L"))) < 1 << 64:
        raise _RefusedError("an integer does not fit 64 bits")
    return number


class _Builder:
    """Makes a fresh tree of what was parsed, so a cycle meets the limit on depth."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance

    def build(self, node: Any, depth: int) -> Any:
        kind = type(node)
        if kind in _ATOMS:
            return node
        if kind is _Call:
            return self._result(node)
        if kind is _Global:
            raise ValueError
        self._spend(len(node.pairs if kind is _Pairs else node))
        if kind in (bytes, str):
            return node
        if depth > MAX_NESTING:
            raise _RefusedError(f"it nests more than {MAX_NESTING} deep")
        if kind is _Pairs:
            if any(isinstance(key, tuple) for key, _ in node.pairs):
                raise _RefusedError("a dict has a tuple for a key")
            return {self.build(k, depth + 1): self.build(v, depth + 1) for k, v in node.pairs}
        if _ATOMS.issuperset(map(type, node)):
            return kind(node)
        return kind(self.build(item, depth + 1) for item in node)

    def _spend(self, cost: int) -> None:
        self._allowance -= cost
        if self._allowance < 0:
            raise _RefusedError("it stands for far more data than it holds")

    def _result(self, call: _Call) -> Any:
        if call.name == "bytes":
            return self._bytes(call)
        if call.name == "scalar":
            dtype, data = call.arguments
            return self._array((), dtype, False, data)[()]
        if call.name != "array":
            raise ValueError
        _, shape, dtype, fortran, data = call.state
        return self._array(shape, dtype, fortran, data)

    def _bytes(self, node: Any) -> bytes:
        if isinstance(node, _Call) and node.name == "bytes":
            text, encoding = node.arguments or ("", "latin1")
            node = text.encode("latin1") if encoding == "latin1" else None
        if not isinstance(node, bytes):
            raise ValueError
        self._spend(len(node))
        return node

    def _array(self, shape: Any, dtype: _Call, fortran: Any, data: Any) -> Any:
        code, order = _text(dtype.arguments[0]), _text(dtype.state[1])
        if dtype.name != "dtype" or not _DTYPE.fullmatch(code) or order not in ("<", ">", "|"):
            raise _RefusedError(f"it holds an array of dtype {excerpt(code)}")
        if len(shape) > MAX_RANK or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError
        flat = np.frombuffer(self._bytes(data), order + code)
        if not flat.size:  # even empty rows take memory once they are converted
            self._spend(math.prod(size or 1 for size in shape))
        if code[0] == "U" and (flat.view(order + "u4") > 0x10FFFF).any():
            raise ValueError
        array = flat.reshape(shape, order="F" if fortran else "C")
        return array.astype(array.dtype.newbyteorder("="), order="C")


def _text(node: Any) -> str:
    if not isinstance(node, bytes | str):
        raise ValueError
    return node[:40].decode("latin1") if isinstance(node, bytes) else node[:40]
