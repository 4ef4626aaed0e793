"""Launches the pooling kernel in pool.cu through CuPy."""

import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry import Axis
from ..ir import dtypes
from .elements import narrow, storage, widen
from .pools import Pool

SOURCE = Path(__file__).with_name("pool.cu")
OPTIONS = ("--std=c++17",)
_ELEMENTS = {"f32": "F32", "f16": "F16", "bf16": "BF16", "i8": "I8", "i16": "I16"}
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
    index = "unsigned" if max(threads, math.prod(shape) // lanes) < 2**31 else "unsigned long long"
    mode = "AVERAGE" if pool.kind == "avg" else "MAX_IGNORE" if pool.ignore_nan else "MAX_PROPAGATE"
    kernel = [axis.kernel for axis in axes]
    fixed = ", ".join(map(str, kernel if math.prod(kernel) <= _UNROLLED else (0, 0, 0)))
    numbers = [shape[-1] // lanes, pool.input_zp, pool.output_zp]
    numbers += [number for axis in axes for number in (axis.size, axis.out, axis.kernel, axis.stride, axis.before)]
    return Launch(
        f"pool<{_ELEMENTS[pool.dtype]}, {mode}, {lanes}, {index}, {fixed}>",
        (-(-threads // _BLOCK),),
        (_BLOCK,),
        (np.int64(threads), *map(np.int32, numbers)),
    )


@cache
def _compiled(cupy: Any, kernel: str) -> Any:
    module = cupy.RawModule(code=SOURCE.read_text(encoding="utf-8"), options=OPTIONS, name_expressions=[kernel])
    return module.get_function(kernel)


def pool_on_gpu(cupy: Any, pool: Pool, stored: Any) -> Any:
    if pool.dtype not in _ELEMENTS and dtypes.is_float(pool.dtype):
        return narrow(cupy, pool_on_gpu(cupy, replace(pool, dtype="f32"), widen(cupy, stored, pool.dtype)), pool.dtype)
    data = cupy.ascontiguousarray(stored)
    result = cupy.empty(pool.output_shape(data.shape), data.dtype)
    launch = plan(pool, data.shape, data.data.ptr)
    _compiled(cupy, launch.kernel)(launch.grid, launch.block, (data, result, *launch.scalars))
    return result
