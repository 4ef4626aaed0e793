"""Launches the kernels in pool.cu and convolve.cu through CuPy, and calls cuBLAS."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..geometry import Axis
from ..ir import dtypes
from .elements import narrow, storage, widen
from .pools import Pool
from .symbols import c_type

SOURCE = "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("pool.cu", "convolve.cu"))
OPTIONS = ("--std=c++17",)
ELEMENTS = {"f32": "F32", "f16": "F16", "bf16": "BF16", "i8": "I8", "i16": "I16"}
NARROW_INDEX = 2**31
"""Up to this many loads, a pool indexes with 32 bits, whose divisions are far quicker."""
_BLOCK = 256
_WIDEST_LOAD = 16  # bytes
_UNROLLED = 27  # cells
_FULL_PRECISION = 1  # CuPy's COMPUTE_TYPE_DEFAULT


@dataclass(frozen=True)
class Launch:
    kernel: str
    """The C++ name of the template's instance."""
    grid: tuple[int]
    block: tuple[int]
    arguments: tuple[Any, ...]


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
    filled = "false" if pool.fill is None else "true"
    name = f"pool<{ELEMENTS[pool.dtype]}, {mode}, {lanes}, {index}, {fixed}, {filled}>"
    return _launch(name, [np.float32(0 if pool.fill is None else pool.fill)], [threads], numbers)


def _launch(kernel: str, first: Sequence[Any], wide: Sequence[int], numbers: Sequence[int]) -> Launch:
    """After the arrays come the `first` arguments. `wide` are the 64-bit ones, led by the number of threads."""
    return Launch(kernel, (-(-wide[0] // _BLOCK),), (_BLOCK,), (*first, *map(np.int64, wide), *map(np.int32, numbers)))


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
    _compiled(cupy, launch.kernel)(launch.grid, launch.block, (*arrays, *launch.arguments))
    return arrays[-1]


def _geometry(axes: Sequence[Axis]) -> list[int]:
    padded = (*[Axis(1, 1)] * (3 - len(axes)), *axes)
    return [n for axis in padded for n in (axis.size, axis.out, axis.kernel, axis.stride, axis.dilation, axis.before)]


@dataclass(frozen=True)
class Pending:
    """A bias for each channel, and the limits of a clamp."""

    bias: Any
    low: float
    high: float


@dataclass(frozen=True)
class Reading:
    """How a convolution reads its data."""

    axes: Sequence[Axis]
    sum_type: Any
    zero_point: int = 0
    pending: Pending | None = None

    def lanes(self, channels: int, *arrays: Any) -> int:
        """How many neighbouring channels one thread can load from each of these arrays at once."""
        loaded = (*arrays, self.pending.bias) if self.pending else arrays
        widest = _WIDEST_LOAD // np.dtype(self.sum_type).itemsize
        return math.gcd(widest, channels, *(array.data.ptr // array.itemsize for array in loaded))

    def launch(self, kernel: str, stored: Any, lanes: int, wide: Sequence[int], numbers: Sequence[int]) -> Launch:
        name = f"{kernel}<{c_type(stored)}, {c_type(self.sum_type)}, {lanes}, {'true' if self.pending else 'false'}>"
        pending = self.pending or Pending(np.intp(0), 0, 0)
        first = [pending.bias, np.float32(pending.low), np.float32(pending.high), np.int32(self.zero_point)]
        return _launch(name, first, wide, [*numbers, *_geometry(self.axes)])


def gather_patches(cupy: Any, data: Any, reading: Reading, first: int, count: int) -> Any:
    """The windows of `count` output cells, from the `first` on, as the rows of a matrix."""
    data, channels = cupy.ascontiguousarray(data), data.shape[-1]
    lanes = reading.lanes(channels, data)
    patches = cupy.empty((count, math.prod(axis.kernel for axis in reading.axes) * channels), reading.sum_type)
    launch = reading.launch("gather_patches", data.dtype, lanes, [patches.size // lanes, first], [channels // lanes])
    return _run(cupy, launch, data, patches)


def depthwise(cupy: Any, data: Any, reading: Reading, weight: Any) -> Any:
    data, (channels, multiplier) = cupy.ascontiguousarray(data), weight.shape[-2:]
    lanes = reading.lanes(channels, data, weight) if multiplier == 1 else 1
    result = cupy.empty((len(data), *(axis.out for axis in reading.axes), channels * multiplier), reading.sum_type)
    numbers = [result.shape[-1] // lanes, multiplier]
    launch = reading.launch("depthwise", data.dtype, lanes, [result.size // lanes], numbers)
    return _run(cupy, launch, data, weight, result)


def multiply(cupy: Any, left: Any, right: Any, result: Any = None) -> Any:
    """A matrix product in full precision. CUPY_TF32=1 would round the factors to 10 bits, and has no public switch."""
    core = cupy._core  # noqa: SLF001
    chosen = core.get_compute_type(np.float32)
    core.set_compute_type(np.float32, _FULL_PRECISION)
    try:
        return cupy.matmul(left, right, out=result)
    except ImportError as error:
        advice = "This project's extras for a GPU install it."
        raise DeviceError(f"CuPy cannot load cuBLAS, which multiplies matrices ({error}). {advice}") from error
    finally:
        core.set_compute_type(np.float32, chosen)
