"""The ops that only move elements."""

from typing import Any

import numpy as np

from ...errors import ConversionError
from ...ir import Op
from ..cuda.replay import is_fault
from ..elements import numbers
from ..threads import BLOCK, copy_into
from .registry import stored


@stored("identity reshape", replayable=True)
def _reshape(xp: Any, op: Op, x: Any, *_: Any) -> Any:
    return x.reshape(op.output.shape)


@stored("transpose", replayable=True)
def _transpose(xp: Any, op: Op, x: Any) -> Any:
    return x.transpose(op.attrs["perms"])


@stored("reverse", replayable=True)
def _reverse(xp: Any, op: Op, x: Any) -> Any:
    return xp.flip(x, op.attrs["axis"])


@stored("concat", replayable=True)
def _concat(xp: Any, op: Op, *parts: Any) -> Any:
    axis, start = op.attrs["axis"], 0
    if xp is np and op.output.size < BLOCK:
        return np.concatenate(parts, axis)
    result = xp.empty(op.output.shape, parts[0].dtype)
    for part in parts:
        copy_into(result[(*[slice(None)] * axis, slice(start, start + part.shape[axis]))], part)
        start += part.shape[axis]
    return result


@stored("tile", replayable=True)
def _tile(xp: Any, op: Op, x: Any, _: Any) -> Any:
    pairs = list(zip(numbers(op, 1), x.shape))
    spread = x.reshape([size for _, length in pairs for size in (1, length)])
    result = xp.empty([size for pair in pairs for size in pair], x.dtype)
    copy_into(result, xp.broadcast_to(spread, result.shape))
    return result.reshape(op.output.shape)


def _region(starts: list[int], sizes: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes))


@stored("slice", replayable=True)
def _slice(xp: Any, op: Op, x: Any, *_: Any) -> Any:
    return x[_region(numbers(op, 1), op.output.shape)]


@stored("pad", replayable=True)
def _pad(xp: Any, op: Op, x: Any, _: Any, fill: Any) -> Any:
    result = xp.empty(op.output.shape, x.dtype)
    result[...] = fill
    result[_region(numbers(op, 1)[::2], x.shape)] = x
    return result


def _rows(xp: Any, values: Any, indices: Any) -> tuple[Any, Any]:
    low, high = indices.min(), indices.max()
    if is_fault((low < 0) | (high >= values.shape[1])):
        raise ConversionError(f"index {int(low if low < 0 else high)} is outside its {values.shape[1]} rows")
    return xp.arange(len(values))[:, None], indices


@stored("gather", replayable=True)
def _gather(xp: Any, op: Op, values: Any, indices: Any) -> Any:
    return values[_rows(xp, values, indices)]


@stored("scatter")
def _scatter(xp: Any, op: Op, values: Any, indices: Any, updates: Any) -> Any:
    ordered = xp.sort(indices, axis=1)
    if (ordered[:, 1:] == ordered[:, :-1]).any():
        raise ConversionError("an index repeats, so TOSA defines no result")
    result = values.copy()
    result[_rows(xp, values, indices)] = updates
    return result
