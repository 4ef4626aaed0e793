"""Runs convolutions and the elementwise work after them as one step: in cached blocks, or in one CUDA kernel."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..ir import Array
from .convolutions import Sums
from .cuda.elementwise import Written, plain_ending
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
        self._written: Written | None = None

    @cached_property
    def _makers(self) -> list[tuple[Block, list[Any]]]:
        size = math.prod(self._shape)
        cut = self._heads[0].blocks() if self._heads else blocks(self._shape, block_count(size, size * self._passes))
        return [(block, [head.maker(block) for head in self._heads]) for block in cut]

    def _on_cpu(self, data: Sequence[Any], operands: Sequence[Any]) -> Any:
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

    def _on_gpu(self, data: Sequence[Any], operands: Sequence[Any]) -> Any:
        """The first convolution's kernel finishes its own sums, and reads those of any others as operands."""
        cupy, heads = self._xp, self._heads
        if not self._written:
            dtypes = [head.weight.dtype for head in heads] + [each.dtype for each in operands]
            self._written = Written(self._finish, dtypes)
        if not heads:
            return self._written.launch(cupy, operands, cupy.empty(self._shape, self._dtype))
        others = [head.on_gpu(cupy, each, plain_ending(head.weight.dtype)) for head, each in zip(heads[1:], data[1:])]
        ending = self._written.as_ending(cupy, [*others, *operands], self._shape, self._dtype)
        return heads[0].on_gpu(cupy, data[0], ending)

    def __call__(self, data: Sequence[Any], operands: Sequence[Any]) -> Any:
        """`data` has the input of each convolution."""
        return self._on_cpu(data, operands) if self._xp is np else self._on_gpu(data, operands)


def in_blocks(function: Callable[..., Any], *arrays: Array) -> Array:
    """An elementwise function of arrays, whose result is f32. Large ones are shared among the cores."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if math.prod(shape) <= BLOCK:
        return np.asarray(function(*arrays))
    return np.asarray(Fused(np, [], lambda xp, *parts: function(*parts), shape, np.float32, 4)([], arrays))


def convolve(xp: Any, sums: Sums, data: Any) -> Any:
    """The plain sums."""
    return Fused(xp, [sums], lambda xp, block: block, sums.shape, sums.weight.dtype)([data], [])
