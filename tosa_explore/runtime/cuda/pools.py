"""Launches pool.cu."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...ir import dtypes
from ..elements import narrow, storage, widen
from ..pools import Pool
from .compiling import WIDEST_LOAD, compiled, constants, fixed_windows

ELEMENTS = {"f32": "float", "f16": "float16", "bf16": "bfloat16", "i8": "signed char", "i16": "short"}
_THREADS = 128
_BYTES_UNDER_WAY = 64  # for each thread
_MOST_REPEATS = 4


@lru_cache(1024)
def declarations(pool: Pool, shape: tuple[int, ...], alignment: int) -> tuple[str, int]:
    """Those for a contiguous array of this shape, at a multiple of so many bytes, and the number of blocks."""
    itemsize = np.dtype(storage(pool.dtype)).itemsize
    load = math.gcd(alignment, shape[-1] * itemsize)
    lanes, taps = load // itemsize, math.prod(axis.kernel for axis in pool.axes)
    vectors = math.prod(pool.output_shape(shape)) // lanes
    repeats = min(max(_BYTES_UNDER_WAY // (load * taps), 1), _MOST_REPEATS)
    types = (
        f"using Stored = {ELEMENTS[pool.dtype]};\nusing Wide = {'float' if dtypes.is_float(pool.dtype) else 'int'};\n"
    )
    sizes = constants(THREADS=_THREADS, REPEATS=repeats, LANES=lanes, GROUPS=shape[-1] // lanes)
    meaning = constants(
        AVERAGES=pool.kind == "avg",
        IGNORES_NAN=pool.ignore_nan,
        FILLED=pool.fill is not None,
        INPUT_ZP=pool.input_zp,
        OUTPUT_ZP=pool.output_zp,
    )
    count = f"constexpr unsigned VECTORS = {vectors};\n"
    return types + sizes + count + meaning + fixed_windows(pool.axes), -(-vectors // (_THREADS * repeats))


def pool_on_gpu(cupy: Any, pool: Pool, stored: Any) -> Any:
    if pool.dtype not in ELEMENTS and dtypes.is_float(pool.dtype):
        return narrow(cupy, pool_on_gpu(cupy, replace(pool, dtype="f32"), widen(cupy, stored, pool.dtype)), pool.dtype)
    data = cupy.ascontiguousarray(stored)
    result = cupy.empty(pool.output_shape(data.shape), data.dtype)
    declared, blocks = declarations(pool, data.shape, math.gcd(WIDEST_LOAD, data.data.ptr))
    fill = np.float32(0 if pool.fill is None else pool.fill)
    compiled(cupy, "pool", declared)((blocks,), (_THREADS,), (data, result, fill))
    return result
