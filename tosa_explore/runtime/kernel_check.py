"""Checks every CUDA kernel against the CPU, and then times it beside a plain copy and PyTorch. Needs no TensorFlow."""

import importlib
import importlib.util
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..geometry import Axis
from . import convolutions, cuda
from .devices import Device
from .elements import narrow, widen
from .pools import Pool, pool_on_cpu

_POOLS = [
    ((64, 224, 224, 64), 2, 2),
    ((64, 112, 112, 64), 3, 2),
    ((256, 448, 448, 3), 2, 2),
    ((64, 1024, 1024, 1), 2, 2),
    ((8, 128, 128, 128, 16), 2, 2),
]
_CONVOLUTIONS = [((32, 56, 56, 64), False), ((1, 64, 64, 64, 32), False), ((32, 112, 112, 96), True)]


def seconds(work: Callable[[], Any], device: Device, repeats: int = 5) -> float:
    """The quickest of several runs. The first, which compiles, is left out."""
    times = []
    for _ in range(repeats + 1):
        device.wait()
        start = time.perf_counter()
        work()
        device.wait()
        times.append(time.perf_counter() - start)
    return min(times[1:])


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


def _beside_torch(ours: float, data: Any, device: Device, call: Callable[[Any, Any], Any]) -> str:
    """PyTorch on the same data, in whichever layout is quicker for it."""
    if not importlib.util.find_spec("torch"):
        return "PyTorch is not installed"
    torch = importlib.import_module("torch")
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    last = torch.from_dlpack(data).movedim(-1, 1)
    theirs = min(seconds(partial(call, torch, layout), device) for layout in (last, last.contiguous()))
    return f"{theirs / ours:.2f}x PyTorch's speed"


def _torch_pool(name: str, kernel: int, stride: int, torch: Any, x: Any) -> Any:
    return getattr(torch.nn.functional, name)(x, kernel, stride)


def _torch_convolution(weight: Any, groups: int, torch: Any, x: Any) -> Any:
    return getattr(torch.nn.functional, f"conv{x.ndim - 2}d")(x, torch.from_dlpack(weight), padding=1, groups=groups)


def timings(device: Device) -> Iterator[str]:
    xp = device.xp
    for shape, kernel, stride in _POOLS:
        data = xp.ones(shape, np.float32)
        copying = 2 * data.nbytes / seconds(data.copy, device)
        for kind in ("max", "avg"):
            pool = Pool(kind, tuple(Axis(size, kernel, stride) for size in shape[1:-1]), "f32")
            ours = seconds(partial(cuda.pool_on_gpu, xp, pool, data), device)
            share = (data.nbytes + 4 * np.prod(pool.output_shape(shape))) / ours / copying
            peer = _beside_torch(
                ours, data, device, partial(_torch_pool, f"{kind}_pool{len(shape) - 2}d", kernel, stride)
            )
            speed = f"{1000 * ours:.3f} ms, {share:.0%} of a copy's bandwidth"
            yield f"{kind} {kernel}/{stride} on {shape}: {speed}, {peer}"
    for shape, depthwise in _CONVOLUTIONS:
        data, channels, kernels = xp.ones(shape, np.float32), shape[-1], (3,) * (len(shape) - 2)
        weight = xp.ones((*kernels, channels, 1) if depthwise else (channels, *kernels, channels), np.float32)
        convolve = convolutions.convolve_depthwise if depthwise else convolutions.convolve
        ours = seconds(partial(convolve, xp, data, weight, [Axis(size, 3).same() for size in shape[1:-1]]), device)
        theirs = xp.ones((channels, 1 if depthwise else channels, *kernels), np.float32)
        peer = _beside_torch(ours, data, device, partial(_torch_convolution, theirs, channels if depthwise else 1))
        yield f"{convolve.__name__} on {shape}: {1000 * ours:.3f} ms, {peer}"
