"""Convolutions over any number of spatial axes, on channels-last arrays. Each lays out its weights once.

On the CPU a convolution makes any block of its sums on demand, so that the ops after it finish the block in the cache.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..geometry import Axis
from ..ir import Array
from .cuda import sums as cuda
from .cuda.elementwise import Ending
from .threads import BLOCK, PRODUCTS_PER_PASS, Block, block_count, blocks, multiply

Maker = Callable[[Array], Array]
"""Makes one block of the sums from the whole of the data."""

_FEW_CELLS = 128  # with no more, a product is quicker with the weights on the left
_ENOUGH_CELLS = 384  # in one product, so that packing its weights costs little
_NARROW = 64  # output channels
_NEAR = 128  # planes that one window spans. Blocks overlap by as many, and each tap is a step in Python
_LONG_RUN = 512  # elements in NumPy's innermost loop
_MOST_REPEATED = 1 << 18  # elements in the weights that are repeated to make such a run


class Sums(ABC):
    """The sums of a convolution, before its bias. They have the type of `weight`."""

    def __init__(self, batch: int, axes: Sequence[Axis], weight: Any, channels: int, zero_point: int) -> None:
        self.axes, self.weight, self.zero_point = tuple(axes), weight, zero_point
        self.shape = (batch, *(axis.out for axis in axes), channels)
        self.cells = math.prod(self.shape[:-1])

    @abstractmethod
    def blocks(self) -> list[Block]:
        """Those that it is quickest in."""

    @abstractmethod
    def maker(self, block: Block) -> Maker: ...

    def on_gpu(self, cupy: Any, data: Any, ending: Ending) -> Any:
        """All of the sums, each finished by `ending`."""
        raise NotImplementedError

    def _around(self, block: Block) -> tuple[Block, list[Axis]]:
        """The part of the data that a block reads, and the axes on that part."""
        found = [axis.around(part.start, part.stop - 1) for axis, part in zip(self.axes, block[1:])]
        return (block[0], *(slice(low, low + axis.size) for low, axis in found)), [axis for _, axis in found]

    def _centred(self, data: Any) -> Any:
        data = data.astype(self.weight.dtype, copy=False)
        return data - self.zero_point if self.zero_point else data

    def _padder(self, axes: Sequence[Axis]) -> Maker:
        """Gives the data with its padding, in one piece of memory."""
        if not any(axis.before or axis.after for axis in axes):
            return lambda data: np.ascontiguousarray(self._centred(data))
        sizes = [axis.padded for axis in axes]
        real = (slice(None), *(slice(axis.before, axis.before + axis.size) for axis in axes))

        def padded(data: Array) -> Array:
            result = np.zeros((len(data), *sizes, data.shape[-1]), self.weight.dtype)
            result[real] = self._centred(data)
            return result

        return padded


def _windows(padded: Array, axes: Sequence[Axis]) -> Array:
    """A view with the shape [batch, *outputs, *kernel, channels]."""
    batch, *steps, channel = padded.strides
    shape = (len(padded), *(axis.out for axis in axes), *(axis.kernel for axis in axes), padded.shape[-1])
    strides = (
        batch,
        *(step * axis.stride for step, axis in zip(steps, axes)),
        *(step * axis.dilation for step, axis in zip(steps, axes)),
        channel,
    )
    return np.ndarray(shape, padded.dtype, padded, strides=strides)


def _rows(padded: Array, axes: Sequence[Axis]) -> Array:
    """A copy of the windows, in order. Cells that lie together are copied as one element, which is quicker."""
    windows = _windows(padded, axes)
    if axes[-1].dilation == 1 and padded.size:
        run = np.dtype((np.void, axes[-1].kernel * padded.shape[-1] * padded.itemsize))
        windows = np.ndarray(windows.shape[:-2], run, padded, strides=windows.strides[:-2])
    return windows.ravel().view(padded.dtype)


def _shape_of(block: Block) -> list[int]:
    return [part.stop - part.start for part in block]


class Dense(Sums):
    """Each window is a row of a matrix, which is multiplied by the weights. Only the CPU copies the rows out."""

    def __init__(self, xp: Any, batch: int, axes: Sequence[Axis], weight: Any, zero_point: int = 0) -> None:
        """`weight` is [outputs, *kernel, inputs]. The CPU copies it only if it is no matrix as it lies in memory."""
        outputs = len(weight)
        if xp is not np:
            weight = xp.ascontiguousarray(weight)
        by_output = weight.flags.c_contiguous
        matrix = weight.reshape(outputs, -1).T if by_output else xp.moveaxis(weight, 0, -1).reshape(-1, outputs)
        super().__init__(batch, axes, matrix, outputs, zero_point)
        self._gathers = any(axis != Axis(axis.size, 1) for axis in axes)
        """If not, the data is its own matrix of windows."""

    def blocks(self) -> list[Block]:
        terms, outputs = self.weight.shape
        work = self.cells * (terms + 2 * outputs + terms * outputs // PRODUCTS_PER_PASS)
        if self.cells < min(outputs, _ENOUGH_CELLS):  # the weights are the larger operand, so each thread takes some
            [cells] = blocks(self.shape[:-1], 1)
            return [(*cells, *some) for some in blocks([outputs], block_count(1, work))]
        held = min(self.cells * max(terms, outputs), self.cells * BLOCK // _ENOUGH_CELLS)
        return [(*cells, slice(0, outputs)) for cells in blocks(self.shape[:-1], block_count(held, work))]

    def maker(self, block: Block) -> Maker:
        read, axes = self._around(block)
        padded, matrix, shape = self._padder(axes), self.weight[:, block[-1]], _shape_of(block)
        cells = math.prod(shape[:-1])

        def sums(data: Array) -> Array:
            part = data[read]
            rows = (_rows(padded(part), axes) if self._gathers else self._centred(part)).reshape(cells, -1)
            product = (matrix.T @ rows.T).T if cells <= _FEW_CELLS else rows @ matrix
            return np.ascontiguousarray(product).reshape(shape)

        return sums

    def on_gpu(self, cupy: Any, data: Any, ending: Ending) -> Any:
        return cuda.dense(cupy, data, self.axes, self.weight.T[None], self.zero_point, ending)


class Shifted(Sums):
    """On the CPU, for few output channels, where copying the windows would take as long as multiplying them.

    The windows are taken in one plane only. One wide product gives what the plane adds to each output plane near it.
    """

    def __init__(self, batch: int, axes: Sequence[Axis], weight: Array, zero_point: int = 0) -> None:
        outputs, taps = weight.shape[:2]
        matrix = np.moveaxis(weight, (1, 0), (-2, -1)).reshape(-1, taps * outputs)
        super().__init__(batch, axes, matrix, outputs, zero_point)

    @staticmethod
    def suits(axes: Sequence[Axis], weight: Array) -> bool:
        first, outputs = axes[0], len(weight)
        is_narrow = outputs <= _NARROW and 2 * outputs < math.prod(weight.shape[2:])
        return is_narrow and first.stride == 1 and 1 < first.span < min(first.size // 4, _NEAR)

    def blocks(self) -> list[Block]:
        """Each goes through all of the planes if it can, so that no plane is multiplied twice."""
        batch, planes, *others, outputs = self.shape
        work = self.cells * self.weight.size // PRODUCTS_PER_PASS
        found = blocks((batch, *others, planes), block_count(self.cells * max(self.weight.shape) // 4, work))
        return [(cells[0], cells[-1], *cells[1:-1], slice(0, outputs)) for cells in found]

    def maker(self, block: Block) -> Maker:
        read, (first, *others) = self._around(block)
        axes, shape = [Axis(first.size, 1), *others], _shape_of(block)
        padded, reaches = self._padder(axes), [first.reach(tap) for tap in range(first.kernel)]

        def sums(data: Array) -> Array:
            rows = _rows(padded(data[read]), axes).reshape(-1, len(self.weight))
            shares = (rows @ self.weight).reshape(shape[0], first.size, *shape[2:-1], first.kernel, self.shape[-1])
            result = np.zeros(shape, shares.dtype)
            for tap, (outputs, planes) in enumerate(reaches):
                result[:, outputs] += shares[:, planes, ..., tap, :]
            return result

        return sums


class Depthwise(Sums):
    def __init__(self, xp: Any, batch: int, axes: Sequence[Axis], weight: Any, zero_point: int = 0) -> None:
        """`weight` is [*kernel, channels, multiplier]."""
        channels, self.multiplier = weight.shape[-2:]
        super().__init__(batch, axes, xp.ascontiguousarray(weight), channels * self.multiplier, zero_point)
        self._repeated: dict[int, Array] = {}
        """The weights for each number of joined cells. The blocks share them."""

    def blocks(self) -> list[Block]:
        size, taps = math.prod(self.shape), math.prod(axis.kernel for axis in self.axes)
        count = block_count(size * math.prod(axis.stride for axis in self.axes), size * (taps + 3))
        for index, axis in enumerate(self.axes, 1):
            if axis.dilation > axis.kernel:  # a block thinner than the gaps would mostly copy cells that it skips
                count = min(count, math.prod(self.shape[:index]) * max(axis.out * axis.stride // axis.dilation, 1))
        return [(*cells, slice(0, self.shape[-1])) for cells in blocks(self.shape[:-1], count)]

    def maker(self, block: Block) -> Maker:
        """NumPy is quick only in long runs. So neighbouring cells are taken as one cell with more channels."""
        read, axes = self._around(block)
        padded, shape, last = self._padder(axes), _shape_of(block), axes[-1]
        channels, joined = shape[-1], 1
        if last.stride == 1:
            most = min(last.out, max(_MOST_REPEATED // self.weight.size, 1))
            divisors = [count for count in range(1, most + 1) if last.out % count == 0]
            joined = next((count for count in divisors if count * channels >= _LONG_RUN), divisors[-1])
        if joined not in self._repeated:
            self._repeated[joined] = np.tile(self.weight.reshape(*self.weight.shape[:-2], channels), joined)
        weight, taps = self._repeated[joined], "def"[: len(axes)]
        formula = f"...{taps}c,{taps}c->...c"

        def sums(data: Array) -> Array:
            part = data[read] if self.multiplier == 1 else data[read].repeat(self.multiplier, -1)
            whole = padded(part)
            windows = _windows(whole, [*axes[:-1], replace(last, stride=last.stride * joined)])
            runs: Array = np.ndarray((*windows.shape[:-1], joined * channels), whole.dtype, whole, 0, windows.strides)
            return np.asarray(np.einsum(formula, runs, weight)).reshape(shape)

        return sums

    def on_gpu(self, cupy: Any, data: Any, ending: Ending) -> Any:
        return cuda.depthwise(cupy, data, self.axes, self.weight, self.zero_point, ending)


def sums_of(xp: Any, kind: str, batch: int, axes: Sequence[Axis], weight: Any, zero_point: int = 0) -> Sums:
    """The quickest method for an ordinary or a depthwise convolution. `zero_point` is that of the data."""
    if kind == "depthwise":
        return Depthwise(xp, batch, axes, weight, zero_point)
    if xp is np and Shifted.suits(axes, weight):
        return Shifted(batch, axes, weight, zero_point)
    return Dense(xp, batch, axes, weight, zero_point)


def matrix_products(xp: Any, left: Any, right: Any) -> Any:
    return multiply(left, right) if xp is np else cuda.multiply(xp, left, right)


def convolve_transposed(xp: Any, data: Any, weight: Any, axes: Sequence[Axis]) -> Any:
    """`weight` is [outputs, *kernel, inputs], and `axes` run from the result to the data."""
    result = xp.zeros((data.shape[0], *(axis.size for axis in axes), weight.shape[0]), data.dtype)
    for tap in itertools.product(*(range(axis.kernel) for axis in axes)):
        sources, targets = zip(*(axis.reach(index) for axis, index in zip(axes, tap)))
        part = data[(slice(None), *sources)]
        if part.size:
            product = matrix_products(xp, part.reshape(-1, part.shape[-1]), weight[(slice(None), *tap)].T)
            result[(slice(None), *targets)] += product.reshape(*part.shape[:-1], -1)
    return result
