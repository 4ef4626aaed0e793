"""Convolutions over any number of spatial axes, on channels-last arrays of NumPy or CuPy."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..geometry import Axis
from . import cuda
from .threads import Block, blocks, in_parallel, serial_blas

_PATCH_BYTES = {"cpu": 1 << 20, "gpu": 1 << 28}  # a block of patches should stay in cache, or keep the GPU busy
_MANY_BLOCKS = 32  # fewer are left to the threads of the matrix product, which would otherwise still be spinning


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


def convolve(xp: Any, data: Any, weight: Any, axes: Sequence[Axis]) -> Any:
    """`weight` is [outputs, *kernel, inputs]. Patches are gathered a block at a time and multiplied as a matrix."""
    outputs = weight.shape[0]
    matrix = (
        weight.reshape(outputs, -1).T if weight.flags.c_contiguous else xp.moveaxis(weight, 0, -1).reshape(-1, outputs)
    )
    cells = (data.shape[0], *(axis.out for axis in axes))
    result = xp.empty((*cells, outputs), data.dtype)
    rows = max(256, _PATCH_BYTES["cpu" if xp is np else "gpu"] // (len(matrix) * data.itemsize))
    if all(axis == Axis(axis.size, 1) for axis in axes):  # the data is its own matrix of patches
        xp.matmul(data.reshape(-1, len(matrix)), matrix, out=result.reshape(-1, outputs))
    elif _has_kernel(xp, data):
        flat = result.reshape(-1, outputs)
        for first in range(0, len(flat), rows):
            part = flat[first : first + rows]
            xp.matmul(cuda.gather_patches(xp, data, axes, first, len(part)), matrix, out=part)
    else:
        patches, parts = _patches(xp, data, axes), list(blocks(cells, rows))

        def work(block: Block) -> None:
            gathered = xp.ascontiguousarray(patches[block]).reshape(-1, len(matrix))
            xp.matmul(gathered, matrix, out=result[block].reshape(-1, outputs))

        if xp is np and len(parts) >= _MANY_BLOCKS:
            with serial_blas():
                in_parallel(work, parts)
        else:
            for part in parts:
                work(part)
    return result


def _has_kernel(xp: Any, data: Any) -> bool:
    """Integer convolutions are done in f64, with the array library's own copies."""
    return xp is not np and data.dtype == np.float32


def _taps(axes: Sequence[Axis]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*(range(axis.kernel) for axis in axes))


def convolve_depthwise(xp: Any, data: Any, weight: Any, axes: Sequence[Axis]) -> Any:
    """`weight` is [*kernel, channels, multiplier]."""
    if _has_kernel(xp, data):
        return cuda.depthwise(xp, data, weight, axes)
    patches = _patches(xp, data, axes)
    taps = "def"[: len(axes)]
    result = xp.einsum(f"...{taps}c,{taps}cm->...cm", patches, weight)
    return result.reshape(*result.shape[:-2], -1)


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


CONVOLUTIONS = {
    "conv": convolve,
    "depthwise": convolve_depthwise,
    "transposed": convolve_transposed,
}
