"""Launches dense.cu and depthwise.cu, each with the elementwise ops that follow it."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...geometry import Axis
from .compiling import c_type, compiled, constants, fixed_windows, geometry
from .elementwise import Ending, plain_ending

_MOST_LANES = 4
_DEPTHWISE_THREADS = 128


class Tile(NamedTuple):
    """The sizes that dense.cu describes."""

    cells: int
    outputs: int
    terms: int
    rows: int
    columns: int
    threads: int
    blocks: int
    """That fit on one multiprocessor."""
    speed: float
    """Beside the other tiles. It is fitted to the times of 36 layers on an H100."""

    def declarations(self) -> str:
        return constants(**{name.upper(): getattr(self, name) for name in self._fields[:-1]})

    def needed_for(self, cells: int, outputs: int) -> int:
        return -(-cells // self.cells) * -(-outputs // self.outputs)


TILES = (
    Tile(128, 64, 32, 8, 4, 256, 1, 1.12),
    Tile(64, 64, 16, 8, 4, 128, 4, 0.9),
    Tile(32, 64, 64, 4, 8, 256, 2, 1.01),
    Tile(128, 16, 32, 8, 4, 128, 3, 0.73),
    Tile(32, 32, 128, 4, 4, 512, 1, 0.72),
    Tile(128, 4, 32, 4, 4, 128, 4, 0.35),
    Tile(16, 16, 256, 4, 4, 256, 2, 0.51),
)
TILE_FOR_F64 = Tile(32, 32, 64, 4, 4, 256, 1, 1.0)
"""The others would not fit in shared memory."""


@lru_cache(1024)
def quickest_tile(problems: int, cells: int, outputs: int, terms: int, processors: int) -> Tile:
    """Large tiles load less for each product, and small ones give every multiprocessor something to do."""

    def time(tile: Tile) -> float:
        rounds = -(-problems * tile.needed_for(cells, outputs) // processors)
        return rounds * tile.cells * tile.outputs * (-(-terms // tile.terms) * tile.terms) / tile.speed

    return min(TILES, key=time)


@cache
def _processors(cupy: Any, number: int) -> int:
    return int(cupy.cuda.runtime.deviceGetAttribute(cupy.cuda.runtime.cudaDevAttrMultiProcessorCount, number))


def _lanes(channels: int, *arrays: Any) -> int:
    """How many neighbouring channels one thread can load from each of these arrays at once."""
    return math.gcd(_MOST_LANES, channels, *(array.data.ptr // array.itemsize for array in arrays))


def shared_declarations(stored: Any, sum_type: Any, lanes: int, ending: Ending) -> str:
    types = f"using Stored = {c_type(stored)};\nusing Sum = {c_type(sum_type)};\n"
    return types + constants(LANES=lanes) + ending.declarations


def depthwise_declarations(axes: Sequence[Axis], cells: int, groups: int, multiplier: int) -> str:
    sizes = constants(THREADS=_DEPTHWISE_THREADS, GROUPS=groups, MULTIPLIER=multiplier, VECTORS=cells * groups)
    return sizes + fixed_windows(axes)


def dense(
    cupy: Any, data: Any, axes: Sequence[Axis], weight: Any, zero_point: int, ending: Ending, tile: Tile | None = None
) -> Any:
    """`weight` is [problems, outputs, terms], and contiguous. There is one problem, or one for each of the batch."""
    data, (problems, outputs, terms) = cupy.ascontiguousarray(data), weight.shape
    result = cupy.empty((len(data), *(axis.out for axis in axes), outputs), ending.dtype)
    cells, lanes = result.size // (problems * outputs), _lanes(data.shape[-1], data, weight)
    if weight.dtype == np.float64:
        tile = TILE_FOR_F64
    elif not tile:
        tile = quickest_tile(problems, cells, outputs, terms, _processors(cupy, data.device.id))
    kernel = compiled(cupy, "dense", shared_declarations(data.dtype, weight.dtype, lanes, ending) + tile.declarations())
    windows = np.array((geometry(axes),), [("fields", np.uint32, 21)])
    sizes = map(np.uint32, (cells, outputs, data.shape[-1] // lanes))
    arguments = (data, weight, result, np.int32(zero_point), windows, *sizes, *ending.arguments)
    kernel((problems * tile.needed_for(cells, outputs),), (tile.threads,), arguments)
    return result


def depthwise(cupy: Any, data: Any, axes: Sequence[Axis], weight: Any, zero_point: int, ending: Ending) -> Any:
    """`weight` is [*kernel, channels, multiplier], and contiguous."""
    data, (channels, multiplier) = cupy.ascontiguousarray(data), weight.shape[-2:]
    result = cupy.empty((len(data), *(axis.out for axis in axes), channels * multiplier), ending.dtype)
    lanes = _lanes(channels, data, weight) if multiplier == 1 else 1
    declared = shared_declarations(data.dtype, weight.dtype, lanes, ending)
    declared += depthwise_declarations(axes, math.prod(result.shape[:-1]), result.shape[-1] // lanes, multiplier)
    blocks = -(-result.size // (lanes * _DEPTHWISE_THREADS))
    arguments = (data, weight, result, np.int32(zero_point), *ending.arguments)
    compiled(cupy, "depthwise", declared)((blocks,), (_DEPTHWISE_THREADS,), arguments)
    return result


def multiply(cupy: Any, left: Any, right: Any) -> Any:
    """The product of two matrices, or of two stacks of them."""
    rows = left.reshape(-1, *left.shape[-2:])
    columns = cupy.ascontiguousarray(right.reshape(-1, *right.shape[-2:]).swapaxes(1, 2))
    product = dense(cupy, rows, [Axis(rows.shape[1], 1)], columns, 0, plain_ending(left.dtype))
    return product.reshape(*left.shape[:-1], right.shape[-1])
