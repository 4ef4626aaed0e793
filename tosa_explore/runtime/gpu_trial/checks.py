"""Holds every CUDA kernel against the CPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...geometry import Axis
from ...ir import Array
from ..convolutions import convolution, matrix_products
from ..cuda.elementwise import plain_ending
from ..cuda.launching import POOL_ELEMENTS, TILES, dense
from ..devices import CPU, Device
from ..elements import narrow, widen
from ..feeds import feeds
from ..fused import Fused
from ..kernels.windows import run_pool
from ..plan import execute
from ..pools import Pool
from .network import resnet50

Outcomes = Iterator[tuple[str, bool]]
_NETWORK_ERROR = 2e-5  # of the largest score. NumPy and PyTorch differ by under 1e-6 on a CPU


def _agrees(cupy: Any, function: Callable[..., Any], *arrays: Array) -> bool:
    """Whether a function of an array library and some arrays gives the same numbers with both libraries."""
    return np.array_equal(function(cupy, *map(cupy.asarray, arrays)).get(), function(np, *arrays), equal_nan=True)


def _whole_numbers(limit: int, *shape: int) -> Array:
    """Sums of these are exact in any order."""
    return np.random.default_rng(shape).integers(-limit, limit + 1, shape).astype(np.float32)


def _pooled(pool: Pool, xp: Any, stored: Any) -> Any:
    return widen(xp, run_pool(xp, pool, stored), pool.dtype)


def _convolved(kind: str, axes: Sequence[Axis], xp: Any, data: Any, weight: Any) -> Any:
    return convolution(xp, kind, axes, weight, zero_point=0 if data.dtype == np.float32 else 3)(data)


def _check_windows(cupy: Any, axes: tuple[Axis, ...], channels: int) -> Outcomes:
    data, kernel = _whole_numbers(99, 2, *(axis.size for axis in axes), channels), [axis.kernel for axis in axes]
    for dtype in POOL_ELEMENTS:
        stored = narrow(np, np.where(data > 90, np.nan, data) if "f" in dtype else data, dtype)
        for pool in (Pool("max", axes, dtype), Pool("max", axes, dtype, ignore_nan=True), Pool("avg", axes, dtype)):
            yield str(pool), _agrees(cupy, partial(_pooled, pool), stored)
    for kind, shape in (("conv", (5, *kernel, channels)), ("depthwise", (*kernel, channels, channels % 2 + 1))):
        for stored_type, sum_type in (("float32", "float32"), ("int8", "float32"), ("int16", "float64")):
            arrays = data.astype(stored_type), _whole_numbers(9, *shape).astype(sum_type)
            name = f"{kind} on {channels} channels of {stored_type}"
            yield name, _agrees(cupy, partial(_convolved, kind, axes), *arrays)
    weight = _whole_numbers(9, 70, *kernel, channels)  # more outputs than a tile holds, and the last one overhangs
    expected, rows = _convolved("conv", axes, np, data, weight), cupy.asarray(weight.reshape(1, len(weight), -1))
    for tile in TILES:
        got = dense(cupy, cupy.asarray(data), axes, rows, 0, plain_ending(np.float32), tile)
        yield f"{tile} on {channels} channels", np.array_equal(got.get(), expected)


def _check_last_bits(cupy: Any) -> Outcomes:
    """A compiler that flushes subnormal numbers, or that rounds a product and a sum as one, gives other bits."""
    axes, data = (Axis(4, 2, 2),) * 2, (np.arange(16) * 2.0**-140).astype(np.float32).reshape(1, 4, 4, 1)
    for kind in ("max", "avg"):
        yield f"{kind} pool of subnormal numbers", _agrees(cupy, partial(_pooled, Pool(kind, axes, "f32")), data)
    for kind, shape in (("conv", (1, 2, 2, 1)), ("depthwise", (2, 2, 1, 1))):
        weight = np.ones(shape, np.float32)
        yield f"{kind} of subnormal numbers", _agrees(cupy, partial(_convolved, kind, axes), data, weight)
    x = np.array([3e38, -2e38, 1e-39, *np.random.default_rng(0).standard_normal(99)], np.float32)
    yield "fused arithmetic", _agrees(cupy, Fused(lambda xp, x: x * xp.reciprocal(x) - 1, x.shape, np.float32), x)


def _check_network(device: Device) -> Outcomes:
    """Each run has another input. The second and the third are replayed."""
    graph = resnet50(33)
    for run in (1, 2, 3):
        inputs = feeds(graph.inputs, [None], seed=run)
        [expected], [got] = execute(graph, inputs, CPU), execute(graph, inputs, device)
        yield f"run {run} of ResNet50", bool(np.abs(got - expected).max() <= _NETWORK_ERROR * np.abs(expected).max())


def checks(device: Device) -> Outcomes:
    """Each check's name, and whether it passed."""
    yield from _check_windows(device.xp, (Axis(9, 3, 2, 1, 1, 2), Axis(8, 2, 2)), 16)
    yield from _check_windows(device.xp, (Axis(5, 4, 1, 1, 2, 1), Axis(7, 3, 2), Axis(7, 3, 2)), 3)
    matrices = _whole_numbers(9, 3, 19, 300), _whole_numbers(9, 3, 300, 21)
    yield "a batch of matrix products", _agrees(device.xp, matrix_products, *matrices)
    yield from _check_last_bits(device.xp)
    yield from _check_network(device)
