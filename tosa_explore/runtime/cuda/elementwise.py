"""Turns elementwise NumPy code into CUDA, by running it on symbols that write down what is done to them.

That code is launched as a kernel of its own, or becomes the end of a convolution's kernel.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "float16": "float16",
    "float32": "float",
    "float64": "double",
}
_FOR_FLOATS = {
    **{name: f"exact_{name}({{}}, {{}})" for name in ("add", "subtract", "multiply")},
    **{name: f"exact_{name}({{}})" for name in ("sqrt", "floor", "ceil")},
    "reciprocal": "exact_divide(1, {})",
    "greater": "above({}, {})",
    "greater_equal": "{0} >= {1} && !above({1}, {0})",
    "equal": "{0} == {1} && rank({0}) == rank({1})",
    "maximum": "above({0}, {1}) || {0} != {0} ? {0} : {1}",
    "minimum": "above({1}, {0}) || {0} != {0} ? {0} : {1}",
    "fmax": "above({0}, {1}) || {1} != {1} ? {0} : {1}",
    "fmin": "above({1}, {0}) || {1} != {1} ? {0} : {1}",
    "negative": "__uint_as_float(__float_as_uint({}) ^ 0x80000000u)",
    "absolute": "__uint_as_float(__float_as_uint({}) & 0x7FFFFFFFu)",
    "power": "powf({}, {})",
    **{name: f"{name}f({{}})" for name in ("cos", "exp", "log", "rint", "sin", "tanh")},
}
_FOR_ANY = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "negative": "-{}",
    "absolute": "{0} < 0 ? -{0} : {0}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "fmax": "{0} > {1} ? {0} : {1}",
    "fmin": "{0} < {1} ? {0} : {1}",
    "isnan": "{0} != {0}",
    "equal": "{} == {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
    "invert": "~{}",
    "left_shift": "{} << {}",
    "right_shift": "{} >> {}",
    "logical_and": "{} && {}",
    "logical_or": "{} || {}",
    "logical_xor": "{} != {}",
    "logical_not": "!{}",
}
_REINTERPRETED = {"float32": "__uint_as_float({})", "uint32": "__float_as_uint({})"}


@cache
def c_type(dtype: Any) -> str:
    return _C_TYPES[np.dtype(dtype).name]


@cache
def file_text(name: str) -> str:
    return Path(__file__).with_name(f"{name}.cu").read_text(encoding="utf-8")


class Symbol(NDArrayOperatorsMixin):
    """One element of an array. Its types follow NumPy's rules."""

    def __init__(self, code: "CudaCode", name: str, dtype: Any) -> None:
        self.code, self.name, self.dtype = code, name, np.dtype(dtype)

    def astype(self, dtype: Any, copy: bool = True) -> "Symbol":
        return self if self.dtype == dtype else self.code.step("{}", dtype, self)

    def view(self, dtype: Any) -> "Symbol":
        return self.code.step(_REINTERPRETED[np.dtype(dtype).name], dtype, self)

    def clip(self: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> "Symbol":
        dtypes = ufunc.resolve_dtypes((*(getattr(each, "dtype", type(each)) for each in operands), None))
        formulas = _FOR_ANY | _FOR_FLOATS if dtypes[0] == np.float32 else _FOR_ANY
        return self.code.step(formulas[ufunc.__name__], dtypes[-1], *map(self.code.typed, operands, dtypes))


def _where(condition: Symbol, *choices: Any) -> Symbol:
    code, dtype = condition.code, np.result_type(*(getattr(each, "dtype", each) for each in choices))
    return code.step("{} ? {} : {}", dtype, condition, *(code.typed(each, dtype) for each in choices))


_SYMBOLIC = SimpleNamespace(
    **{name: each for name, each in vars(np).items() if isinstance(each, np.ufunc)},
    asarray=lambda symbol: symbol,
    where=_where,
    erf=lambda x: x.code.step("erff({})", x.dtype, x),
)
"""Stands in for the array library."""


class Ending(NamedTuple):
    """What a convolution's kernel does to each sum before it stores it."""

    declarations: str
    """Of `finish`, of the type `Result`, and of the macros OPERANDS and PASSED, which list its further arguments."""
    arguments: Sequence[Any]
    dtype: Any


class CudaCode:
    """An elementwise function as CUDA. The function takes an array library, and operands of these types."""

    def __init__(self, function: Callable[..., Any], dtypes: Sequence[Any]) -> None:
        self._lines: list[str] = []
        self._numbers: dict[str, Any] = {"unused": np.float16(0)}  # CuPy defines float16 only if a kernel takes one
        self._operands = [Symbol(self, f"operand{index}", dtype) for index, dtype in enumerate(dtypes)]
        self._result = function(_SYMBOLIC, *self._operands)

    def step(self, formula: str, dtype: Any, *operands: Symbol) -> Symbol:
        name, text = f"step{len(self._lines)}", formula.format(*(operand.name for operand in operands))
        self._lines.append(f"const {c_type(dtype)} {name} = ({c_type(dtype)})({text});\n")
        return Symbol(self, name, dtype)

    def typed(self, operand: Any, dtype: Any) -> Symbol:
        """A number becomes an argument, so that layers which differ only in their numbers share a kernel."""
        if isinstance(operand, Symbol):
            return operand.astype(dtype)
        name = f"number{len(self._numbers)}"
        self._numbers[name] = np.dtype(dtype).type(operand)
        return Symbol(self, name, dtype)

    def launch(self, cupy: Any, operands: Sequence[Any], result: Any) -> Any:
        """Run it as a kernel of its own."""
        aligned = [each.reshape(()) if each.size == 1 else each for each in operands]
        return _elementwise_kernel(cupy, *self._as_kernel)(*aligned, *self._numbers.values(), result)

    def as_ending(self, cupy: Any, others: Sequence[Any], shape: Sequence[int]) -> Ending:
        """For the convolution whose sums are the first operand, and have this shape."""
        arguments = [argument for each in others for argument in _by_cell_and_channel(cupy, each, shape)]
        return Ending(self._as_finish, [*arguments, *self._numbers.values()], self._result.dtype)

    @cached_property
    def _as_kernel(self) -> tuple[str, str, str]:
        named = {each.name: each for each in self._operands} | self._numbers
        parameters = ", ".join(f"{each.dtype} {name}" for name, each in named.items())
        return parameters, f"{self._result.dtype} result", f"{''.join(self._lines)}result = {self._result.name};"

    @cached_property
    def _as_finish(self) -> str:
        parameters, loads = dict[str, str](), ""
        for each in self._operands[1:]:
            array, per_cell, per_channel = (f"{each.name}_{part}" for part in ("array", "per_cell", "per_channel"))
            element = c_type(each.dtype)
            parameters |= {array: f"const {element}* __restrict__", per_cell: "unsigned", per_channel: "unsigned"}
            loads += f"const {element} {each.name} = {array}[cell * {per_cell} + channel * {per_channel}];\n"
        parameters |= {name: c_type(each.dtype) for name, each in self._numbers.items()}
        return (
            f"using Result = {c_type(self._result.dtype)};\n"
            f"#define OPERANDS {''.join(f', {kind} {name}' for name, kind in parameters.items())}\n"
            f"#define PASSED {''.join(f', {name}' for name in parameters)}\n"
            "__device__ __forceinline__ Result finish(Sum operand0, unsigned cell, unsigned channel OPERANDS) {\n"
            f"{loads}{''.join(self._lines)}return {self._result.name};\n}}\n"
        )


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


@cache
def plain_ending(dtype: Any) -> Ending:
    """The ending that stores the sums as they are."""
    return CudaCode(lambda xp, sums: sums, [dtype]).as_ending(None, [], ())
