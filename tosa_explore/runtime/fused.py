"""Runs convolutions and the elementwise work after them as one step: in cached blocks, or in one CUDA kernel."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..ir import Array
from .convolutions import Sums
from .symbols import as_one_kernel
from .threads import BLOCK, Block, aligned_empty, block_count, blocks, in_parallel, serial_blas, within

Finish = Callable[..., Any]
"""Elementwise code. It takes an array library, the sums of each convolution, and the other operands."""


class Fused:
    def __init__(
        self, xp: Any, heads: Sequence[Sums], finish: Finish, shape: Sequence[int], dtype: Any, passes: int = 1
    ) -> None:
        """`passes` is roughly how often `finish` goes over each element."""
        self._xp, self._heads, self._finish = xp, heads, finish
        self._shape, self._dtype, self._passes = tuple(shape), dtype, passes
        self._kernel: Callable[..., Any] | None = None

    @cached_property
    def _makers(self) -> list[tuple[Block, list[Any]]]:
        size = math.prod(self._shape)
        cut = self._heads[0].blocks() if self._heads else blocks(self._shape, block_count(size, size * self._passes))
        return [(block, [head.maker(block) for head in self._heads]) for block in cut]

    def on_cpu(self, data: Sequence[Any], operands: Sequence[Any]) -> Any:
        """`data` has the input of each convolution."""

        def finished(block: Block, makers: Sequence[Any]) -> Any:
            sums = [make(each) for make, each in zip(makers, data)]
            return self._finish(np, *sums, *(each[(..., *within(each.shape, block))] for each in operands))

        if len(self._makers) == 1:
            with serial_blas, np.errstate(all="ignore"):
                return finished(*self._makers[0])
        result = aligned_empty(self._shape, self._dtype)
        with serial_blas:
            in_parallel(lambda part: np.copyto(result[part[0]], finished(*part)), self._makers)
        return result

    def finish_on_gpu(self, *tensors: Any) -> Any:
        """Takes the sums of each convolution, and the other operands."""
        self._kernel = self._kernel or as_one_kernel(self._xp, self._finish, [each.dtype for each in tensors])
        aligned = [each.reshape(()) if each.size == 1 else each for each in tensors]
        return self._kernel(*aligned, out=self._xp.empty(self._shape, self._dtype))

    def __call__(self, data: Sequence[Any], operands: Sequence[Any]) -> Any:
        if self._xp is np:
            return self.on_cpu(data, operands)
        sums = [head.on_gpu(self._xp, each, None) for head, each in zip(self._heads, data)]
        return self.finish_on_gpu(*sums, *operands)


def in_blocks(function: Callable[..., Any], *arrays: Array) -> Array:
    """An elementwise function of arrays, whose result is f32. Large ones are shared among the cores."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if math.prod(shape) <= BLOCK:
        return np.asarray(function(*arrays))
    return np.asarray(Fused(np, [], lambda xp, *parts: function(*parts), shape, np.float32, 4).on_cpu([], arrays))


def convolve(xp: Any, sums: Sums, data: Any) -> Any:
    """The plain sums."""
    if xp is not np:
        return sums.on_gpu(xp, data, None)
    return Fused(xp, [sums], lambda xp, block: block, sums.shape, sums.weight.dtype)([data], [])
