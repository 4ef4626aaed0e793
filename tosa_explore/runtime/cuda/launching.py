"""Compiles and launches pool.cu, dense.cu and depthwise.cu. Each gets its sizes and types as declarations before it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...geometry import Axis
from ...ir import dtypes
from ..elements import narrow, storage, widen
from ..pools import Pool
from .elementwise import Ending, c_type, file_text, plain_ending

OPTIONS = ("--std=c++17",)
POOL_ELEMENTS = {"f32": "float", "f16": "float16", "bf16": "bfloat16", "i8": "signed char", "i16": "short"}
_THREADS = 128  # in a block of a pool or of a depthwise convolution
_WIDEST_LOAD = 16  # bytes
_MOST_LANES = 4  # channels of a convolution that a thread loads at once
_UNROLLED = 32  # taps
_BYTES_UNDER_WAY = 64  # that each thread of a pool must be loading to keep the memory busy
_MOST_REPEATS = 4


def _constants(**numbers: int) -> str:
    return "".join(f"constexpr auto {name} = {number:d};\n" for name, number in numbers.items())


def _geometry(axes: Sequence[Axis]) -> list[int]:
    """The fields of `Windows` in windows.cu."""
    fields = []
    for axis in (*[Axis(1, 1)] * (3 - len(axes)), *axes):
        is_padded = int(axis.before > 0 or axis.after > 0)
        fields += [axis.size, axis.out, axis.kernel, axis.stride, axis.dilation, axis.before % 2**32, is_padded]
    return fields


def _fixed_windows(axes: Sequence[Axis]) -> str:
    """Declare the windows, for a kernel that is compiled for one geometry."""
    taps = math.prod(axis.kernel for axis in axes)
    windows = f"constexpr Windows WINDOWS = {{{', '.join(map(str, _geometry(axes)))}}};\n"
    return windows + _constants(TAPS=taps, UNROLLED=min(taps, _UNROLLED))


def source(name: str, declarations: str) -> str:
    return file_text("numbers") + file_text("windows") + declarations + file_text(name)


@cache
def _compiled(cupy: Any, name: str, declarations: str) -> Any:
    """The kernel of that name, from the file of that name. CuPy keeps it on disk."""
    return cupy.RawKernel(source(name, declarations), name, OPTIONS)


@lru_cache(1024)
def pool_declarations(pool: Pool, shape: tuple[int, ...], alignment: int) -> tuple[str, int]:
    """The declarations and the number of blocks, for contiguous data whose address is a multiple of `alignment`."""
    itemsize = np.dtype(storage(pool.dtype)).itemsize
    load = math.gcd(alignment, shape[-1] * itemsize)
    lanes, taps = load // itemsize, math.prod(axis.kernel for axis in pool.axes)
    vectors = math.prod(pool.output_shape(shape)) // lanes
    repeats = min(max(_BYTES_UNDER_WAY // (load * taps), 1), _MOST_REPEATS)
    wide = "float" if dtypes.is_float(pool.dtype) else "int"
    types = f"using Stored = {POOL_ELEMENTS[pool.dtype]};\nusing Wide = {wide};\n"
    sizes = _constants(THREADS=_THREADS, REPEATS=repeats, LANES=lanes, GROUPS=shape[-1] // lanes)
    meaning = _constants(
        AVERAGES=pool.kind == "avg",
        IGNORES_NAN=pool.ignore_nan,
        INPUT_ZP=pool.input_zp,
        OUTPUT_ZP=pool.output_zp,
    )
    count = f"constexpr unsigned VECTORS = {vectors};\n"
    return types + sizes + count + meaning + _fixed_windows(pool.axes), -(-vectors // (_THREADS * repeats))


def pool_on_gpu(cupy: Any, pool: Pool, stored: Any) -> Any:
    if pool.dtype not in POOL_ELEMENTS and dtypes.is_float(pool.dtype):
        return narrow(cupy, pool_on_gpu(cupy, replace(pool, dtype="f32"), widen(cupy, stored, pool.dtype)), pool.dtype)
    data = cupy.ascontiguousarray(stored)
    result = cupy.empty(pool.output_shape(data.shape), data.dtype)
    declared, blocks = pool_declarations(pool, data.shape, math.gcd(_WIDEST_LOAD, data.data.ptr))
    _compiled(cupy, "pool", declared)((blocks,), (_THREADS,), (data, result))
    return result


class Tile(NamedTuple):
    """The sizes that dense.cu describes."""

    cells: int
    outputs: int
    terms: int
    rows: int
    columns: int
    threads: int
    blocks: int
    """How many blocks fit on one multiprocessor."""
    speed: float
    """Its speed relative to the other tiles. It is fitted to the times of 36 layers on an H100."""

    def declarations(self) -> str:
        return _constants(**{name.upper(): getattr(self, name) for name in self._fields[:-1]})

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
def _quickest_tile(problems: int, cells: int, outputs: int, terms: int, processors: int) -> Tile:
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
    return types + _constants(LANES=lanes) + ending.declarations


def depthwise_declarations(axes: Sequence[Axis], cells: int, groups: int, multiplier: int) -> str:
    sizes = _constants(THREADS=_THREADS, GROUPS=groups, MULTIPLIER=multiplier, VECTORS=cells * groups)
    return sizes + _fixed_windows(axes)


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
        tile = _quickest_tile(problems, cells, outputs, terms, _processors(cupy, data.device.id))
    declared = shared_declarations(data.dtype, weight.dtype, lanes, ending) + tile.declarations()
    windows = np.array((_geometry(axes),), [("fields", np.uint32, 21)])
    sizes = map(np.uint32, (cells, outputs, data.shape[-1] // lanes))
    arguments = (data, weight, result, np.int32(zero_point), windows, *sizes, *ending.arguments)
    _compiled(cupy, "dense", declared)((problems * tile.needed_for(cells, outputs),), (tile.threads,), arguments)
    return result


def depthwise(cupy: Any, data: Any, axes: Sequence[Axis], weight: Any, zero_point: int, ending: Ending) -> Any:
    """`weight` is [*kernel, channels, multiplier], and contiguous."""
    data, (channels, multiplier) = cupy.ascontiguousarray(data), weight.shape[-2:]
    result = cupy.empty((len(data), *(axis.out for axis in axes), channels * multiplier), ending.dtype)
    lanes = _lanes(channels, data, weight) if multiplier == 1 else 1
    declared = shared_declarations(data.dtype, weight.dtype, lanes, ending)
    declared += depthwise_declarations(axes, math.prod(result.shape[:-1]), result.shape[-1] // lanes, multiplier)
    blocks = -(-result.size // (lanes * _THREADS))
    arguments = (data, weight, result, np.int32(zero_point), *ending.arguments)
    _compiled(cupy, "depthwise", declared)((blocks,), (_THREADS,), arguments)
    return result


def multiply(cupy: Any, left: Any, right: Any) -> Any:
    """Matrix products use dense.cu, because CuPy 14 refuses to call cuBLAS while it records a CUDA graph."""
    rows = left.reshape(-1, *left.shape[-2:])
    columns = cupy.ascontiguousarray(right.reshape(-1, *right.shape[-2:]).swapaxes(1, 2))
    product = dense(cupy, rows, [Axis(rows.shape[1], 1)], columns, 0, plain_ending(left.dtype))
    return product.reshape(*left.shape[:-1], right.shape[-1])
