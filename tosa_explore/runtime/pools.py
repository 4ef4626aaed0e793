"""Max and average pools over any number of spatial axes, on channels-last arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..geometry import Axis
from ..ir import Array, dtypes
from .elements import narrow, scale32, widen
from .threads import assembled, block_count, blocks, part_read_by


@dataclass(frozen=True)
class Pool:
    """A pool as TOSA defines it: padding never counts and never wins, and a remainder is ignored."""

    kind: str
    axes: tuple[Axis, ...]
    dtype: str
    ignore_nan: bool = False
    input_zp: int = 0
    output_zp: int = 0

    def output_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (shape[0], *(axis.out for axis in self.axes), shape[-1])


def divisors(axes: Sequence[Axis]) -> Array:
    """For each output, how many real cells its window holds."""
    counts = [np.zeros(axis.out, np.int64) for axis in axes]
    for axis, count in zip(axes, counts):
        for outputs, _ in map(axis.reach, range(axis.kernel)):
            count[outputs] += 1
    return np.asarray(math.prod(np.ix_(*counts)))


def _integer_average(total: Any, count: Any) -> Any:
    """TOSA multiplies by a 30-bit reciprocal that is a little too large, so that halves round away from zero."""
    bits = np.frexp(count - 1)[1].astype(np.int64)
    return scale32(total, (((1 << 30) + 1) << bits) // count, 30 + bits)


def _reduce(data: Array, axes: Sequence[Axis], combine: Any, neutral: Any) -> Array:
    """Sums and maxima are separable, so reduce one axis at a time: k + k passes instead of k * k."""
    for dimension, axis in enumerate(axes, 1):
        cells = data.swapaxes(0, dimension)
        if axis.before or axis.after:
            padded = np.full_like(cells, neutral, shape=(axis.padded, *cells.shape[1:]))
            padded[axis.before : axis.before + axis.size] = cells
            cells = padded
        taps = (cells[tap * axis.dilation :: axis.stride][: axis.out] for tap in range(axis.kernel))
        data = reduce(combine, taps).swapaxes(0, dimension)
    return data


def _pool_block(pool: Pool, stored: Array, axes: Sequence[Axis]) -> Array:
    data, is_float = widen(np, stored, pool.dtype), dtypes.is_float(pool.dtype)
    if pool.kind == "max":
        combine, neutral = (np.fmax, np.nan) if pool.ignore_nan else (np.maximum, -np.inf)
        result = _reduce(data, axes, combine, neutral if is_float else np.iinfo(data.dtype).min)
    elif is_float:
        count = divisors(axes)[..., None].astype(data.dtype)
        result = _reduce(data, axes, np.add, -0.0) / (count.max() if count.min() == count.max() else count)
    else:
        total, limits = _reduce(data.astype(np.int32) - pool.input_zp, axes, np.add, 0), np.iinfo(data.dtype)
        result = (_integer_average(total, divisors(axes)[..., None]) + pool.output_zp).clip(limits.min, limits.max)
    return np.asarray(narrow(np, result, pool.dtype))


def pool_on_cpu(pool: Pool, stored: Array) -> Array:
    shape, rows = pool.output_shape(stored.shape), pool.axes[0]
    most = len(stored) * rows.size // (2 * rows.span)  # more blocks would mostly read the same rows
    cut = blocks(shape, min(block_count(stored.size // 2, 2 * stored.size), most, shape[0] * shape[1]))
    return assembled(lambda block: _pool_block(pool, *part_read_by(block, stored, pool.axes)), cut, shape, stored.dtype)
