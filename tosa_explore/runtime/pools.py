"""Max and average pools over any number of spatial axes, on channels-last arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..dialects import window_of
from ..geometry import Axis
from ..ir import Array, Op, dtypes
from .elements import narrow, scale32, widen
from .threads import Block, block_count, blocks, in_parallel


@dataclass(frozen=True)
class Pool:
    """A pool as TOSA defines it: padding never counts and never wins, and a remainder is ignored."""

    kind: str
    axes: tuple[Axis, ...]
    dtype: str
    ignore_nan: bool = False
    input_zp: int = 0
    output_zp: int = 0
    fill: float | None = None
    """If there is one, the padding counts after all, and each of its cells holds this."""

    @classmethod
    def of(cls, op: Op) -> "Pool":
        window = window_of(op)
        zero_points = [int(value.data.item()) for value in op.inputs[1:] if value.data is not None]
        return cls(window.kind, window.axes, op.output.dtype, op.attrs.get("nan_mode") == "IGNORE", *zero_points)

    def output_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (shape[0], *(axis.out for axis in self.axes), shape[-1])


def divisors(axes: Sequence[Axis]) -> Array:
    """For each output, how many real cells its window holds."""
    counts = []
    for axis in axes:
        counts.append(np.zeros(axis.out, np.int64))
        for tap in range(axis.kernel):
            counts[-1][axis.reach(tap)[0]] += 1
    return np.asarray(math.prod(np.ix_(*counts)))


def integer_average(total: Any, count: Any) -> Any:
    """TOSA multiplies by a 30-bit reciprocal that is a little too large, so that halves round away from zero."""
    bits = np.frexp(count - 1)[1].astype(np.int64)
    return scale32(total, (((1 << 30) + 1) << bits) // count, 30 + bits)


def _reduce_axis(data: Array, dimension: int, axis: Axis, combine: Any, neutral: Any, dtype: Any) -> Array:
    lead = (slice(None),) * dimension
    reaches = sorted(map(axis.reach, range(axis.kernel)), key=lambda reach: reach[0] != slice(0, axis.out))
    whole = [data[(*lead, cells)] for outputs, cells in reaches[:2] if outputs == slice(0, axis.out)]
    if len(whole) == 2:
        result: Array = combine(*whole, dtype=dtype)
    elif whole:
        result = whole[0].astype(dtype)
    else:
        result = np.full((*data.shape[:dimension], axis.out, *data.shape[dimension + 1 :]), neutral, dtype)
    for outputs, cells in reaches[len(whole) :]:
        part = result[(*lead, outputs)]
        combine(part, data[(*lead, cells)], out=part)
    return result


def _reduce(data: Array, axes: Sequence[Axis], combine: Any, neutral: Any, dtype: Any) -> Array:
    """Sums and maxima are separable, so reduce one axis at a time: k + k passes instead of k * k."""
    for dimension, axis in enumerate(axes, 1):
        if axis != Axis(axis.size, 1):
            data = _reduce_axis(data, dimension, axis, combine, neutral, dtype)
    return data.astype(dtype, copy=False)


def _filled(pool: Pool, stored: Array) -> tuple[Pool, Array]:
    """The same pool, on data that holds its padding."""
    pads = [(max(axis.before, 0), max(axis.after, 0)) for axis in pool.axes]
    axes = tuple(axis.absorbed(*pad) for axis, pad in zip(pool.axes, pads))
    assert pool.fill is not None
    return replace(pool, axes=axes), np.pad(stored, [(0, 0), *pads, (0, 0)], constant_values=pool.fill)


def _pool_block(pool: Pool, stored: Array) -> Array:
    if pool.fill is not None:
        pool, stored = _filled(pool, stored)
    data = widen(np, stored, pool.dtype)
    floating = dtypes.is_float(pool.dtype)
    if pool.kind == "max":
        combine, neutral = (np.fmax, np.nan) if pool.ignore_nan else (np.maximum, -np.inf)
        result = _reduce(data, pool.axes, combine, neutral if floating else np.iinfo(data.dtype).min, data.dtype)
    elif floating:
        padded = any(axis.before or axis.after for axis in pool.axes)
        count = divisors(pool.axes)[..., None] if padded else np.asarray(math.prod(axis.kernel for axis in pool.axes))
        result = _reduce(data, pool.axes, np.add, 0, data.dtype) / count.astype(data.dtype)
    else:
        count, limits = divisors(pool.axes)[..., None], np.iinfo(data.dtype)
        total = _reduce(data, pool.axes, np.add, 0, np.int32) - count * pool.input_zp
        result = np.clip(integer_average(total, count) + pool.output_zp, limits.min, limits.max)
    return np.asarray(narrow(np, result, pool.dtype))


def pool_on_cpu(pool: Pool, stored: Array) -> Array:
    result = np.empty(pool.output_shape(stored.shape), stored.dtype)
    rows, *others = pool.axes

    def work(block: Block) -> None:
        batches, outputs = block
        low, part = rows.around(outputs.start, outputs.stop - 1)
        result[block] = _pool_block(replace(pool, axes=(part, *others)), stored[batches, low : low + part.size])

    overlapping = len(stored) * rows.size // (2 * rows.span)  # with more blocks, they would mostly read the same rows
    in_parallel(work, blocks(result.shape[:2], min(block_count(stored.size // 2, 2 * stored.size), overlapping)))
    return result
