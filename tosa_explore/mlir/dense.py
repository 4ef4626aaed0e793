"""The contents of dense constants: lists, splats, hexadecimal and resources."""

import itertools
import math
import operator
from dataclasses import dataclass

import numpy as np

from ..ir import Array, Type, dtypes

_BOOLEANS = {"false": 0, "true": 1}


@dataclass(frozen=True, eq=False)
class Dense:
    type: Type
    data: Array | None = None
    """None if it is elided, is not made of numbers, or lives in a resource."""
    resource: str = ""


def float_from_bits(bits: int, dtype: str) -> float:
    held = dtypes.to_numpy(dtype)
    return float(np.frombuffer(bits.to_bytes(held.itemsize, "little"), held)[0])


def _shaped(flat: Array, type_: Type) -> Array:
    if flat.size == 1:
        return np.broadcast_to(flat.reshape(()), type_.shape)
    if flat.size != math.prod(type_.shape):
        raise ValueError(f"it has {flat.size} elements, and a tensor<{type_}> has {math.prod(type_.shape)}")
    return flat.reshape(type_.shape)


def _signed(flat: Array, dtype: str) -> Array:
    """MLIR's integers have no sign, so 255 and -1 are the same i8."""
    spare = 64 - {"i4": 4, "i48": 48}.get(dtype, 64)
    return ((flat.astype(np.int64) << spare) >> spare).astype(dtypes.to_numpy(dtype))


def from_bytes(raw: bytes | memoryview, type_: Type) -> Array:
    count, dtype = math.prod(type_.shape), type_.dtype
    if dtype == "i1":
        bits = np.frombuffer(raw, np.uint8)
        packed = len(raw) == -(-count // 8) != count
        return _shaped(np.unpackbits(bits, count=count, bitorder="little") != 0 if packed else bits != 0, type_)
    if width := dtypes.PACKED_BYTES.get(dtype):
        wide = np.pad(np.frombuffer(raw, np.uint8).reshape(-1, width), ((0, 0), (0, 8 - width)))
        return _shaped(_signed(wide.view(np.int64).ravel(), dtype), type_)
    flat = np.frombuffer(raw, dtypes.to_numpy(dtype))
    return _shaped(_signed(flat, dtype) if dtype == "i4" else flat, type_)


def from_literal(text: str, type_: Type) -> Array:
    lists = sum(itertools.accumulate(type_.shape[:-1], operator.mul, initial=1))
    if text.count("[") not in (0, 1, lists) and 0 not in type_.shape:
        raise ValueError(f"its lists do not have the shape of a tensor<{type_}>")
    words, dtype = text.replace("[", " ").replace("]", " ").replace(",", " ").split(), type_.dtype
    if dtypes.is_float(dtype):
        numbers = [float_from_bits(int(word, 16), dtype) if word.startswith("0x") else float(word) for word in words]
        with np.errstate(over="ignore"):
            return _shaped(np.array(numbers).astype(dtypes.to_numpy(dtype)), type_)
    whole = [_BOOLEANS[word] if word in _BOOLEANS else int(word, 16 if "x" in word else 10) for word in words]
    bits = 8 * dtypes.to_numpy(dtype).itemsize
    if whole and not -(1 << bits - 1) <= min(whole) <= max(whole) < 1 << bits:
        raise ValueError(f"it holds a number that does not fit {dtype}")
    return _shaped(_signed(np.array([number % (1 << 64) for number in whole], np.uint64), dtype), type_)
