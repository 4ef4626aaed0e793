"""Checks every CUDA kernel against the CPU, and then times it beside a plain copy and PyTorch. Needs no TensorFlow."""

import importlib
import importlib.util
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..geometry import Axis
from . import convolutions, cuda
from .devices import Device
from .elements import narrow, storage, widen
from .pools import Pool, pool_on_cpu

_CALLS = 10
_POOLS = [
    ((64, 224, 224, 64), 2, 2),
    ((256, 112, 112, 64), 3, 2),
    ((256, 448, 448, 3), 2, 2),
    ((256, 1024, 1024, 1), 2, 2),
    ((8, 128, 128, 128, 16), 2, 2),
    ((16, 256, 256, 256, 1), 2, 2),
    ((4, 128, 128, 128, 16), 3, 2),
]
_CONVOLUTIONS = [  # the data and the number of outputs, which is 0 for a depthwise one
    ((32, 56, 56, 64), 64),
    ((32, 14, 14, 256), 256),
    ((1, 128, 128, 128, 2), 16),
    ((1, 128, 128, 128, 48), 32),
    ((32, 112, 112, 96), 0),
]


def seconds(work: Callable[[], Any], device: Device, calls: int = 1) -> float:
    """The median of five timings, after one that compiles. Several `calls` in a row keep a GPU busy between them."""
    times = []
    for _ in range(6):
        device.wait()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        device.wait()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def checks(device: Device) -> Iterator[tuple[str, bool]]:
    """Each kernel's name, and whether it equals the CPU. The data are whole numbers, so sums are exact in any order."""
    xp, rng = device.xp, np.random.default_rng(0)
    for channels, axes in (
        (16, (Axis(9, 3, 2, 1, 1, 2), Axis(8, 2, 2))),
        (3, (Axis(5, 4, 1, 1, 2, 1), *[Axis(7, 3, 2)] * 2)),
    ):
        data = rng.integers(-99, 100, (2, *(axis.size for axis in axes), channels)).astype(np.float32)
        for dtype in cuda.ELEMENTS:
            for pool in (Pool("max", axes, dtype), Pool("max", axes, dtype, ignore_nan=True), Pool("avg", axes, dtype)):
                stored = narrow(np, np.where(data > 90, np.nan, data) if "f" in dtype else data, dtype)
                got = widen(np, xp.asnumpy(cuda.pool_on_gpu(xp, pool, xp.asarray(stored))), dtype)
                same = np.array_equal(got, widen(np, pool_on_cpu(pool, stored), dtype), equal_nan=True)
                yield cuda.plan(pool, data.shape, 0).kernel, same
        kernel = [axis.kernel for axis in axes]
        for convolve, shape in (
            (convolutions.convolve, (5, *kernel, channels)),
            (convolutions.convolve_depthwise, (*kernel, channels, channels % 2 + 1)),
        ):
            weight = rng.integers(-9, 10, shape).astype(np.float32)
            got = xp.asnumpy(convolve(xp, xp.asarray(data), xp.asarray(weight), axes))
            yield f"{convolve.__name__}, {channels} channels", np.array_equal(got, convolve(np, data, weight, axes))


def _beside_torch(ours: float, device: Device, name: str, arrays: Sequence[Any], **options: Any) -> str:
    """PyTorch on the same channels-last arrays, in whichever layout is quicker for it."""
    if not importlib.util.find_spec("torch"):
        return "PyTorch is not installed"
    torch = importlib.import_module("torch")
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    last = [torch.from_dlpack(array).movedim(-1, 1) for array in arrays]
    call = partial(getattr(torch.nn.functional, name), **options)
    theirs = min(
        seconds(partial(call, *layout), device, _CALLS) for layout in (last, [each.contiguous() for each in last])
    )
    return f"{theirs / ours:.2f}x PyTorch's speed"


def timings(device: Device) -> Iterator[str]:
    xp = device.xp
    normal = partial(xp.random.default_rng(0).standard_normal, dtype=np.float32)
    for (shape, kernel, stride), dtype in itertools.product(_POOLS, ("f32", "f16", "i8")):
        data = (30 * normal(shape)).astype(storage(dtype))
        copying = 2 * data.nbytes / seconds(data.copy, device, _CALLS)
        for kind in ("max", "avg"):
            pool = Pool(kind, tuple(Axis(size, kernel, stride) for size in shape[1:-1]), dtype)
            ours = seconds(partial(cuda.pool_on_gpu, xp, pool, data), device, _CALLS)
            share = (data.nbytes + data.itemsize * math.prod(pool.output_shape(shape))) / ours / copying
            parts = [f"{1000 * ours:.3f} ms", f"{share:.0%} of a copy's bandwidth"]
            if dtype != "i8":  # which PyTorch does not pool on a GPU
                name = f"{kind}_pool{len(shape) - 2}d"
                parts.append(_beside_torch(ours, device, name, [data], kernel_size=kernel, stride=stride))
            yield f"{kind} {kernel}/{stride} on {dtype} {shape}: {', '.join(parts)}"
    for shape, outputs in _CONVOLUTIONS:
        data, channels, kernels = normal(shape), shape[-1], (3,) * (len(shape) - 2)
        theirs = normal((outputs, *kernels, channels) if outputs else (channels, *kernels, 1))
        weight = theirs if outputs else xp.ascontiguousarray(xp.moveaxis(theirs, 0, -2))
        convolve = convolutions.convolve if outputs else convolutions.convolve_depthwise
        ours = seconds(
            partial(convolve, xp, data, weight, [Axis(size, 3).same() for size in shape[1:-1]]), device, _CALLS
        )
        groups = 1 if outputs else channels
        peer = _beside_torch(ours, device, f"conv{len(kernels)}d", [data, theirs], padding=1, groups=groups)
        yield f"{convolve.__name__} on {shape} to {outputs or channels} channels: {1000 * ours:.3f} ms, {peer}"
