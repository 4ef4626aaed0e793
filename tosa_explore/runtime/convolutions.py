"""Convolutions over any number of spatial axes, on channels-last arrays of NumPy or CuPy."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..geometry import Axis

_PATCH_BYTES = {"cpu": 1 << 22, "gpu": 1 << 28}  # a block of patches should stay in cache, or keep the GPU busy


def _patches(xp: Any, data: Any, axes: Sequence[Axis]) -> Any:
    """A view with the shape [batch, *outputs, *kernel, channels]."""
    if any(axis.before or axis.after for axis in axes):
        padded = xp.zeros((data.shape[0], *(axis.padded for axis in axes), data.shape[-1]), data.dtype)
        padded[(slice(None), *(slice(axis.before, axis.before + axis.size) for axis in axes))] = data
        data = padded
    batch, *steps, channel = data.strides
    return xp.lib.stride_tricks.as_strided(
        data,
        (data.shape[0], *(axis.out for axis in axes), *(axis.kernel for axis in axes), data.shape[-1]),
        (
            batch,
            *(step * axis.stride for step, axis in zip(steps, axes)),
            *(step * axis.dilation for step, axis in zip(steps, axes)),
            channel,
        ),
    )


def blocks(shape: Sequence[int], most: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut an array into contiguous blocks of at most `most` elements."""
    split = next(index for index in range(len(shape)) if math.prod(shape[index + 1 :]) <= most)
    count = -(-shape[split] // (most // math.prod(shape[split + 1 :])))
    step = -(-shape[split] // count)
    for lead in itertools.product(*map(range, shape[:split])):
        for start in range(0, shape[split], step):
            yield (*lead, slice(start, start + step))


def convolve(xp: Any, data: Any, weight: Any, axes: Sequence[Axis]) -> Any:
    """`weight` is [outputs, *kernel, inputs]. Patches are gathered a block at a time and multiplied as a matrix."""
    patches = _patches(xp, data, axes)
    matrix = xp.moveaxis(weight, 0, -1).reshape(-1, weight.shape[0])
    cells = patches.shape[: 1 + len(axes)]
    result = xp.empty((*cells, weight.shape[0]), data.dtype)
    rows = max(512, _PATCH_BYTES["cpu" if xp is np else "gpu"] // (len(matrix) * data.itemsize))
    for block in blocks(cells, rows):
        gathered = xp.ascontiguousarray(patches[block]).reshape(-1, len(matrix))
        xp.matmul(gathered, matrix, out=result[block].reshape(-1, weight.shape[0]))
    return result


def _taps(axes: Sequence[Axis]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*(range(axis.kernel) for axis in axes))


def convolve_depthwise(xp: Any, data: Any, weight: Any, axes: Sequence[Axis]) -> Any:
    """`weight` is [*kernel, channels, multiplier]."""
    patches = _patches(xp, data, axes)
    cells = patches.shape[: 1 + len(axes)]
    result = xp.zeros((*cells, *weight.shape[-2:]), data.dtype)
    for tap in _taps(axes):
        result += patches[(..., *tap, slice(None), None)] * weight[tap]
    return result.reshape(*cells, -1)


def convolve_transposed(xp: Any, data: Any, weight: Any, axes: Sequence[Axis]) -> Any:
    """`weight` is [outputs, *kernel, inputs], and `axes` run from the result to the data."""
    result = xp.zeros((data.shape[0], *(axis.size for axis in axes), weight.shape[0]), data.dtype)
    for tap in _taps(axes):
        sources, targets = zip(*(axis.reach(index) for axis, index in zip(axes, tap)))
        part = data[(slice(None), *sources)]
        if part.size:
            product = xp.matmul(part.reshape(-1, part.shape[-1]), weight[(slice(None), *tap)].T)
            result[(slice(None), *targets)] += product.reshape(*part.shape[:-1], -1)
    return result
