"""What is kept of a layer for its pictures: where its errors lie, and their sizes."""

from dataclasses import dataclass

import numpy as np

from ..ir import Array
from ..windows import Index
from .measure import gaps

_TILES = 32


@dataclass(frozen=True, eq=False)
class Detail:
    heat: Array
    """The largest error in each tile of the last two spatial axes."""
    worst_tile: tuple[int, int]
    histogram: dict[str, int]
    """How many elements have an error of 0, up to each power of ten, or without limit."""


def _tiled(plane: Array) -> Array:
    for axis, size in enumerate(plane.shape):
        plane = np.maximum.reduceat(plane, range(0, size, -(-size // _TILES)), axis)
    return plane


def _histogram(exponents: Array, zeros: int) -> dict[str, int]:
    """From counts by f32 exponent, which are quicker to take than logarithms. Edges are within a factor of 2."""
    exponents[0] -= zeros
    powers = np.ceil((np.arange(255) - 127) * np.log10(2)).astype(int)
    used = powers[exponents[:255] > 0]
    counts = {"0": zeros}
    for power in range(max(used.min(), used.max() - 7), used.max() + 1) if used.size else ():
        within = powers <= power if len(counts) == 1 else powers == power
        counts[f"≲1e{power}"] = int(exponents[:255][within].sum())
    return counts | ({"∞": int(exponents[255])} if exponents[255] else {})


def detail(expected: Array, got: Array, worst: Index, channels_first: bool) -> Detail:
    if expected.ndim < 4 or channels_first:  # the last two axes are the plane
        extra = (1,) * max(2 - expected.ndim, 0)
        expected, got = (array.reshape(*extra, *array.shape, 1) for array in (expected, got))
        worst = (*[0] * len(extra), *worst, 0)
    largest = np.zeros(expected.shape[-3:], np.float32)
    exponents, zeros = np.zeros(256, np.int64), 0
    for lead in np.ndindex(expected.shape[:-3]):
        gap = gaps(expected[lead], got[lead]).astype(np.float32, copy=False)
        np.maximum(largest, gap, out=largest)
        exponents += np.bincount((gap.view(np.int32) >> 23).ravel(), minlength=256)
        zeros += gap.size - int(np.count_nonzero(gap))
    row, column = (at // -(-size // _TILES) for at, size in zip(worst[-3:-1], largest.shape))
    return Detail(_tiled(largest.max(-1)), (row, column), _histogram(exponents, zeros))
