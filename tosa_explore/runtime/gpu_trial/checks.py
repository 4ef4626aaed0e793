"""Holds every CUDA kernel against the CPU."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...geometry import Axis
from ...ir import Array
from ..convolutions import sums_of
from ..cuda.elementwise import plain_ending
from ..cuda.pools import ELEMENTS, pool_on_gpu
from ..cuda.sums import TILES, dense, multiply
from ..devices import CPU, Device
from ..elements import narrow, widen
from ..feeds import feeds
from ..fused import Fused, convolve
from ..plan import execute
from ..pools import Pool, pool_on_cpu
from .network import resnet50

Outcomes = Iterator[tuple[str, bool]]
_NETWORK_ERROR = 2e-5  # of the largest score. NumPy and PyTorch differ by under 1e-6 on a CPU


def _pools(device: Device, data: Array, axes: tuple[Axis, ...]) -> Outcomes:
    for dtype in ELEMENTS:
        stored = narrow(np, np.where(data > 90, np.nan, data) if "f" in dtype else data, dtype)
        pools = [Pool("max", axes, dtype), Pool("max", axes, dtype, ignore_nan=True), Pool("avg", axes, dtype)]
        if dtype != "bf16":
            pools += [Pool(kind, axes, dtype, fill=7) for kind in ("max", "avg")]
        for pool in pools:
            got = widen(np, pool_on_gpu(device.xp, pool, device.xp.asarray(stored)).get(), dtype)
            same = np.array_equal(got, widen(np, pool_on_cpu(pool, stored), dtype), equal_nan=True)
            yield str(pool), same


def _convolutions(device: Device, data: Array, axes: Sequence[Axis]) -> Outcomes:
    channels, kernel = data.shape[-1], [axis.kernel for axis in axes]
    for kind, shape in (("conv", (5, *kernel, channels)), ("depthwise", (*kernel, channels, channels % 2 + 1))):
        for stored_type, sum_type in ((np.float32, np.float32), (np.int8, np.float32), (np.int16, np.float64)):
            stored, weight = data.astype(stored_type), np.random.default_rng(1).integers(-9, 10, shape).astype(sum_type)
            zero_point = 0 if stored_type is np.float32 else 3
            expected, got = (
                convolve(xp, sums_of(xp, kind, len(data), axes, xp.asarray(weight), zero_point), xp.asarray(stored))
                for xp in (np, device.xp)
            )
            yield f"{kind} on {channels} channels of {stored.dtype}", np.array_equal(got.get(), expected)


def _tiles(device: Device, data: Array, axes: Sequence[Axis]) -> Outcomes:
    """There are more output channels than a tile holds, and the last tile overhangs them."""
    cupy, shape = device.xp, (70, *(axis.kernel for axis in axes), data.shape[-1])
    weight = np.random.default_rng(1).integers(-9, 10, shape).astype(np.float32)
    expected, rows = (
        convolve(np, sums_of(np, "conv", len(data), axes, weight), data),
        weight.reshape(1, len(weight), -1),
    )
    for tile in TILES:
        got = dense(cupy, cupy.asarray(data), axes, cupy.asarray(rows), 0, plain_ending(np.float32), tile)
        yield f"{tile} on {data.shape[-1]} channels", np.array_equal(got.get(), expected)


def _matrix_products(device: Device) -> Outcomes:
    random = np.random.default_rng(0)
    left, right = (random.integers(-9, 10, shape).astype(np.float32) for shape in ((3, 19, 300), (3, 300, 21)))
    got = multiply(device.xp, device.xp.asarray(left), device.xp.asarray(right))
    yield "a batch of matrix products", np.array_equal(got.get(), left @ right)


def _subnormal_windows(device: Device) -> Outcomes:
    cupy, axes = device.xp, (Axis(4, 2, 2),) * 2
    data = (np.arange(16) * 2.0**-140).astype(np.float32).reshape(1, 4, 4, 1)
    for pool in (Pool("max", axes, "f32"), Pool("avg", axes, "f32")):
        got = pool_on_gpu(cupy, pool, cupy.asarray(data))
        yield f"{pool.kind} pool of subnormal numbers", np.array_equal(got.get(), pool_on_cpu(pool, data))
    for kind, shape in (("conv", (1, 2, 2, 1)), ("depthwise", (2, 2, 1, 1))):
        expected, got = (
            convolve(xp, sums_of(xp, kind, 1, axes, xp.ones(shape, np.float32)), xp.asarray(data)) for xp in (np, cupy)
        )
        yield f"{kind} of subnormal numbers", np.array_equal(got.get(), expected)


def _fused_arithmetic(device: Device) -> Outcomes:
    """A compiler that flushes subnormal numbers, or that rounds a product and a sum as one, gives other bits."""
    x = np.array([3e38, -2e38, 1e-39, *np.random.default_rng(0).standard_normal(99)], np.float32)
    expected, got = (
        Fused(xp, [], lambda xp, x: x * xp.reciprocal(x) - 1, x.shape, np.float32)([], [xp.asarray(x)])
        for xp in (np, device.xp)
    )
    yield "fused arithmetic", np.array_equal(got.get(), expected)


def _network(device: Device) -> Outcomes:
    """Each run has another input. The second and the third are replayed."""
    graph = resnet50(33)
    for run in (1, 2, 3):
        inputs = feeds(graph.inputs, [None], seed=run)
        [expected], [got] = execute(graph, inputs, CPU), execute(graph, inputs, device)
        yield f"run {run} of ResNet50", bool(np.abs(got - expected).max() <= _NETWORK_ERROR * np.abs(expected).max())


def checks(device: Device) -> Outcomes:
    """Each check's name, and whether it passed. Windows get whole numbers, so their sums are exact in any order."""
    for channels, axes in (
        (16, (Axis(9, 3, 2, 1, 1, 2), Axis(8, 2, 2))),
        (3, (Axis(5, 4, 1, 1, 2, 1), *[Axis(7, 3, 2)] * 2)),
    ):
        shape = (2, *(axis.size for axis in axes), channels)
        data = np.random.default_rng(0).integers(-99, 100, shape).astype(np.float32)
        yield from _pools(device, data, axes)
        yield from _convolutions(device, data, axes)
        yield from _tiles(device, data, axes)
    yield from _matrix_products(device)
    yield from _subnormal_windows(device)
    yield from _fused_arithmetic(device)
    yield from _network(device)
