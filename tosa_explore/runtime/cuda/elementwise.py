"""Runs elementwise code on a GPU: as a kernel of its own, or as the end of a convolution's kernel."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from .compiling import c_type, file_text
from .symbols import code_of


class Ending(NamedTuple):
    """What a convolution's kernel does to each sum before it stores it."""

    declarations: str
    """Of `finish`, of the type `Result`, and of the macros OPERANDS and PASSED, which list its further arguments."""
    arguments: Sequence[Any]
    dtype: Any


@cache
def _elementwise_kernel(cupy: Any, parameters: str, result: str, body: str) -> Any:
    return cupy.ElementwiseKernel(parameters, result, body, "fused", preamble=file_text("numbers"))


def _by_cell_and_channel(cupy: Any, operand: Any, shape: Sequence[int]) -> tuple[Any, np.uint32, np.uint32]:
    """A contiguous array, and how far its index moves from one cell of the result to the next, and for a channel."""
    channels = operand.shape[-1] if operand.ndim else 1
    cells = operand.size // channels
    if 1 < cells < math.prod(shape[:-1]):
        operand = cupy.broadcast_to(operand, (*shape[:-1], channels))
    return cupy.ascontiguousarray(operand), np.uint32(channels if cells > 1 else 0), np.uint32(1 if channels > 1 else 0)


class Written:
    """An elementwise function as CUDA. The function takes an array library, and operands of these types."""

    def __init__(self, function: Callable[..., Any], dtypes: Sequence[Any]) -> None:
        self._operands, numbers, self._body, self._result = code_of(function, dtypes)
        self._named, self._numbers = zip(*numbers)

    def launch(self, cupy: Any, operands: Sequence[Any], result: Any) -> Any:
        """As a kernel of its own."""
        aligned = [each.reshape(()) if each.size == 1 else each for each in operands]
        return _elementwise_kernel(cupy, *self._elementwise)(*aligned, *self._numbers, result)

    def as_ending(self, cupy: Any, others: Sequence[Any], shape: Sequence[int], dtype: Any) -> Ending:
        """For the convolution whose sums are the first operand. The result has this shape and type."""
        arguments = [argument for each in others for argument in _by_cell_and_channel(cupy, each, shape)]
        return Ending(f"using Result = {c_type(dtype)};\n{self._finish}", [*arguments, *self._numbers], dtype)

    @cached_property
    def _elementwise(self) -> tuple[str, str, str]:
        parameters = ", ".join(f"{each.dtype} {each.name}" for each in (*self._operands, *self._named))
        return parameters, f"{self._result.dtype} result", f"{self._body}\nresult = {self._result.name};"

    @cached_property
    def _finish(self) -> str:
        parameters, loads = dict[str, str](), ""
        for each in self._operands[1:]:
            array, per_cell, per_channel = (f"{each.name}_{part}" for part in ("array", "per_cell", "per_channel"))
            element = c_type(each.dtype)
            parameters |= {array: f"const {element}* __restrict__", per_cell: "unsigned", per_channel: "unsigned"}
            loads += f"const {element} {each.name} = {array}[cell * {per_cell} + channel * {per_channel}];\n"
        parameters |= {each.name: c_type(each.dtype) for each in self._named}
        return (
            f"#define OPERANDS {''.join(f', {kind} {name}' for name, kind in parameters.items())}\n"
            f"#define PASSED {''.join(f', {name}' for name in parameters)}\n"
            "__device__ __forceinline__ Result finish(Sum operand0, unsigned cell, unsigned channel OPERANDS) {\n"
            f"{loads}{self._body}\nreturn {self._result.name};\n}}\n"
        )


@cache
def plain_ending(dtype: Any) -> Ending:
    """It stores the sums as they are."""
    return Written(lambda xp, sums: sums, [dtype]).as_ending(None, [], (), dtype)
