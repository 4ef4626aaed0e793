"""What is kept of a layer for its pictures: where its errors lie, and their sizes."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..ir import Array
from ..runtime.threads import Block, block_count, blocks, in_parallel
from ..teaching import Index
from .measure import gaps, scale

_TILES = 32
_POWERS = 8


@dataclass(frozen=True, eq=False)
class Detail:
    heat: Array
    """The largest error in each tile of the last two spatial axes."""
    worst_tile: tuple[int, int]
    histogram: dict[str, int]
    """How many elements have an error of 0, up to each power of ten, or without limit."""


def _tile_starts(size: int) -> Array:
    return np.arange(0, size, -(-size // _TILES))


def _by_power(gap: Array) -> Counter[float]:
    """How many errors other than 0 each power of ten holds. The lowest power that is drawn holds all below it too."""
    largest, nonzero = scale(gap), int(np.count_nonzero(gap != 0))
    counted = int(np.count_nonzero(gap > largest))
    counts = Counter({math.inf: counted})
    top = math.ceil(math.log10(largest)) if largest else 0
    for power in range(top, top - _POWERS, -1):
        if counted < nonzero:
            above = nonzero if power == top - _POWERS + 1 else int(np.count_nonzero(gap > 10.0 ** (power - 1)))
            counts[power], counted = above - counted, above
    return +counts


def _histogram(counts: Counter[float], size: int) -> dict[str, int]:
    bars, powers = {"0": size - counts.total()}, [int(power) for power in counts if math.isfinite(power)]
    if powers:
        lowest = max(min(powers), max(powers) - _POWERS + 1)
        bars[f"≲1e{lowest}"] = sum(counts[power] for power in powers if power <= lowest)
        bars |= {f"≲1e{power}": counts[power] for power in range(lowest + 1, max(powers) + 1)}
    return bars | ({"∞": counts[math.inf]} if counts[math.inf] else {})


def detail(expected: Array, got: Array, worst: Index, channels_first: bool) -> Detail:
    shape = expected.shape
    if len(shape) < 4 or channels_first:  # the last two axes are the plane
        shape, worst = (1, 1, *shape, 1), (0, 0, *worst, 0)
    height, width, channels = shape[-3:]
    left, right = (array.reshape(-1, width * channels) for array in (expected, got))

    def of_rows(rows: Block) -> tuple[Array, Counter[float]]:
        gap = gaps(left[rows], right[rows]).astype(np.float32, copy=False)
        return np.maximum.reduceat(gap, _tile_starts(width) * channels, 1), _by_power(gap)

    tiles, counts = zip(*in_parallel(of_rows, blocks([len(left)], block_count(2 * left.size, 4 * left.size))))
    rows = np.concatenate(tiles).reshape(len(left) // height, height, -1).max(0)
    row, column = (at // -(-size // _TILES) for at, size in zip(worst[-3:-1], (height, width)))
    heat = np.maximum.reduceat(rows, _tile_starts(height))
    return Detail(heat, (row, column), _histogram(sum(counts, Counter()), left.size))
