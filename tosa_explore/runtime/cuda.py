"""Launches the kernels in pool.cu and convolve.cu through CuPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry import Axis
from ..ir import dtypes
from .elements import narrow, storage, widen
from .pools import Pool

SOURCE = "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("pool.cu", "convolve.cu"))
OPTIONS = ("--std=c++17",)
ELEMENTS = {"f32": "F32", "f16": "F16", "bf16": "BF16", "i8": "I8", "i16": "I16"}
NARROW_INDEX = 2**31
"""Up to this many loads, a pool indexes with 32 bits, whose divisions are far quicker."""
_BLOCK = 256
_WIDEST_LOAD = 16  # bytes
_UNROLLED = 27  # cells


@dataclass(frozen=True)
class Launch:
    kernel: str
    """The C++ name of the template's instance."""
    grid: tuple[int]
    block: tuple[int]
    scalars: tuple[Any, ...]


def plan(pool: Pool, shape: tuple[int, ...], address: int) -> Launch:
    """How to pool a contiguous array of this shape that starts at this address."""
    axes = (Axis(1, 1),) * (3 - len(pool.axes)) + pool.axes
    itemsize = np.dtype(storage(pool.dtype)).itemsize
    lanes = math.gcd(_WIDEST_LOAD, shape[-1] * itemsize, address) // itemsize
    threads = math.prod(pool.output_shape(shape)) // lanes
    index = "unsigned" if max(threads, math.prod(shape) // lanes) < NARROW_INDEX else "unsigned long long"
    mode = "AVERAGE" if pool.kind == "avg" else "MAX_IGNORE" if pool.ignore_nan else "MAX_PROPAGATE"
    kernel = [axis.kernel for axis in axes]
    fixed = ", ".join(map(str, kernel if math.prod(kernel) <= _UNROLLED else (0, 0, 0)))
    numbers = [shape[-1] // lanes, pool.input_zp, pool.output_zp]
    numbers += [number for axis in axes for number in (axis.size, axis.out, axis.kernel, axis.stride, axis.before)]
    return _launch(f"pool<{ELEMENTS[pool.dtype]}, {mode}, {lanes}, {index}, {fixed}>", [threads], numbers)


def _launch(kernel: str, wide: Sequence[int], numbers: Sequence[int]) -> Launch:
    """`wide` are the 64-bit arguments, the first of which is the number of threads."""
    return Launch(kernel, (-(-wide[0] // _BLOCK),), (_BLOCK,), (*map(np.int64, wide), *map(np.int32, numbers)))


@cache
def _compiled(cupy: Any, kernel: str) -> Any:
    module = cupy.RawModule(code=SOURCE, options=OPTIONS, name_expressions=[kernel])
    return module.get_function(kernel)


def pool_on_gpu(cupy: Any, pool: Pool, stored: Any) -> Any:
    if pool.dtype not in ELEMENTS and dtypes.is_float(pool.dtype):
        return narrow(cupy, pool_on_gpu(cupy, replace(pool, dtype="f32"), widen(cupy, stored, pool.dtype)), pool.dtype)
    data = cupy.ascontiguousarray(stored)
    result = cupy.empty(pool.output_shape(data.shape), data.dtype)
    return _run(cupy, plan(pool, data.shape, data.data.ptr), data, result)


def _run(cupy: Any, launch: Launch, *arrays: Any) -> Any:
    _compiled(cupy, launch.kernel)(launch.grid, launch.block, (*arrays, *launch.scalars))
    return arrays[-1]


def _geometry(axes: Sequence[Axis]) -> list[int]:
    padded = (*[Axis(1, 1)] * (3 - len(axes)), *axes)
    return [n for axis in padded for n in (axis.size, axis.out, axis.kernel, axis.stride, axis.dilation, axis.before)]


def gather_patches(cupy: Any, data: Any, axes: Sequence[Axis], first: int, count: int) -> Any:
    """The windows of `count` output cells, from the `first` on, as the rows of a matrix."""
    data = cupy.ascontiguousarray(data)
    lanes = math.gcd(_WIDEST_LOAD, 4 * data.shape[-1], data.data.ptr) // 4
    patches = cupy.empty((count, math.prod(axis.kernel for axis in axes) * data.shape[-1]), np.float32)
    numbers = [data.shape[-1] // lanes, *_geometry(axes)]
    return _run(cupy, _launch(f"gather_patches<{lanes}>", [patches.size // lanes, first], numbers), data, patches)


def depthwise(cupy: Any, data: Any, weight: Any, axes: Sequence[Axis]) -> Any:
    data, weight = cupy.ascontiguousarray(data), cupy.ascontiguousarray(weight)
    channels, multiplier = weight.shape[-2:]
    lanes = math.gcd(_WIDEST_LOAD, 4 * channels, data.data.ptr, weight.data.ptr) // 4 if multiplier == 1 else 1
    result = cupy.empty((data.shape[0], *(axis.out for axis in axes), channels * multiplier), np.float32)
    numbers = [result.shape[-1] // lanes, multiplier, *_geometry(axes)]
    return _run(cupy, _launch(f"depthwise<{lanes}>", [result.size // lanes], numbers), data, weight, result)
