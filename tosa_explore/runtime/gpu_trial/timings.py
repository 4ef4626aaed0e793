"""Times the kernels and a whole network, beside a plain copy and PyTorch."""

import importlib
import importlib.util
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...geometry import Axis
from ..convolutions import convolution
from ..cuda.launching import pool_on_gpu
from ..devices import Device
from ..elements import storage
from ..feeds import feeds
from ..plan import execute
from ..pools import Pool
from .network import in_pytorch, resnet50

_SIDE = 225
_CALLS = 10
_POOLS = [
    ((64, 224, 224, 64), 2, 2),
    ((256, 112, 112, 64), 3, 2),
    ((256, 448, 448, 4), 2, 2),
    ((256, 448, 448, 3), 2, 2),
    ((256, 449, 449, 3), 3, 2),
    ((256, 512, 512, 2), 2, 2),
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


def _torch() -> Any:
    """PyTorch, or None if it is not installed."""
    if not importlib.util.find_spec("torch"):
        return None
    torch = importlib.import_module("torch")
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    return torch


def _beside_torch(ours: float, device: Device, name: str, arrays: Sequence[Any], **options: Any) -> str:
    """PyTorch on the same channels-last arrays, in whichever layout is quicker for it."""
    if not (torch := _torch()):
        return "PyTorch is not installed"
    last = [torch.from_dlpack(array).movedim(-1, 1) for array in arrays]
    call = partial(getattr(torch.nn.functional, name), **options)
    layouts = (last, [each.contiguous() for each in last])
    return f"{min(device.seconds(partial(call, *each), _CALLS) for each in layouts) / ours:.2f}x PyTorch's speed"


def _random(device: Device, shape: Sequence[int]) -> Any:
    """One row of numbers, repeated. No kernel's time depends on them."""
    row = device.xp.asarray(30 * np.random.default_rng(0).standard_normal(shape[-2:], np.float32))
    return device.xp.broadcast_to(row, shape).copy()


def _copy_bandwidth(device: Device, data: Any) -> float:
    """Bytes read and written in a second by the driver's own copy. CuPy's `copy` is a kernel, and is slower."""
    target = device.xp.empty_like(data)
    copy = partial(target.data.copy_from_device_async, data.data, data.nbytes)
    return float(2 * data.nbytes / device.seconds(copy, _CALLS))


def _time_pools(device: Device) -> Iterator[str]:
    for (shape, kernel, stride), dtype in itertools.product(_POOLS, ("f32", "f16", "i8")):
        data = _random(device, shape).astype(storage(dtype))
        copying = _copy_bandwidth(device, data)
        for kind in ("max", "avg"):
            pool = Pool(kind, tuple(Axis(size, kernel, stride) for size in shape[1:-1]), dtype)
            ours = device.seconds(partial(pool_on_gpu, device.xp, pool, data), _CALLS)
            share = (data.nbytes + data.itemsize * math.prod(pool.output_shape(shape))) / ours / copying
            parts = [f"{1000 * ours:.3f} ms", f"{share:.0%} of a copy's bandwidth"]
            if dtype != "i8":  # which PyTorch does not pool on a GPU
                name = f"{kind}_pool{len(shape) - 2}d"
                parts.append(_beside_torch(ours, device, name, [data], kernel_size=kernel, stride=stride))
            yield f"{kind} {kernel}/{stride} on {dtype} {shape}: {', '.join(parts)}"


def _time_convolutions(device: Device) -> Iterator[str]:
    for shape, outputs in _CONVOLUTIONS:
        data, channels, kernels = _random(device, shape), shape[-1], (3,) * (len(shape) - 2)
        kind, groups = ("conv", 1) if outputs else ("depthwise", channels)
        theirs = _random(device, (outputs or channels, *kernels, channels // groups))
        weight = theirs if outputs else device.xp.moveaxis(theirs, 0, -2)
        convolve = convolution(device.xp, kind, [Axis(size, 3).same() for size in shape[1:-1]], weight)
        ours = device.seconds(partial(convolve, data), _CALLS)
        peer = _beside_torch(ours, device, f"conv{len(kernels)}d", [data, theirs], padding=1, groups=groups)
        yield f"{kind} on {shape} to {outputs or channels} channels: {1000 * ours:.3f} ms, {peer}"


def _time_network(device: Device) -> str:
    graph, peer = resnet50(_SIDE), "PyTorch is not installed"
    inputs = feeds(graph.inputs, [None], seed=0)
    ours = device.seconds(partial(execute, graph, inputs, device), _CALLS)
    if _torch():
        networks = (in_pytorch(graph, "cuda", channels_last) for channels_last in (True, False))
        theirs = min(device.seconds(partial(network, *inputs), _CALLS) for network in networks)
        peer = f"{theirs / ours:.2f}x eager PyTorch's speed"
    return f"ResNet50 at {_SIDE}x{_SIDE} and batch 1, from host to host: {1000 * ours:.3f} ms, {peer}"


def timings(device: Device) -> Iterator[str]:
    yield _time_network(device)
    yield from _time_pools(device)
    yield from _time_convolutions(device)
