"""Turns elementwise NumPy code into CUDA, by running it on symbols that write down what is done to them."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .compiling import c_type, file_text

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
    **{name: f"{name}f({{}})" for name in ("cos", "erf", "exp", "log", "rint", "sin", "tanh")},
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


class _Listing:
    """The kernel so far. Its numbers are passed as arguments, so that layers which differ only in them share it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers: list[Any] = [np.float16(0)]  # CuPy defines that type only for a kernel that takes one

    def symbol(self, formula: str, dtype: Any, *operands: "Symbol") -> "Symbol":
        name = f"step{len(self.lines)}"
        text = formula.format(*(operand.name for operand in operands))
        self.lines.append(f"const {c_type(dtype)} {name} = ({c_type(dtype)})({text});")
        return Symbol(self, name, dtype)

    def typed(self, operand: Any, dtype: Any) -> "Symbol":
        if isinstance(operand, Symbol):
            return operand.astype(dtype)
        self.numbers.append(np.dtype(dtype).type(operand))
        return Symbol(self, f"number{len(self.numbers) - 1}", dtype)


class Symbol(NDArrayOperatorsMixin):
    """One element of an array. Its types follow NumPy's rules."""

    def __init__(self, listing: _Listing, name: str, dtype: Any) -> None:
        self.listing, self.name, self.dtype = listing, name, np.dtype(dtype)

    def astype(self, dtype: Any, copy: bool = True) -> "Symbol":
        return self if self.dtype == dtype else self.listing.symbol("{}", dtype, self)

    def view(self, dtype: Any) -> "Symbol":
        return self.listing.symbol(_REINTERPRETED[np.dtype(dtype).name], dtype, self)

    def clip(self: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)

    def call(self, name: str, *operands: Any, dtypes: Sequence[Any]) -> "Symbol":
        """`dtypes` are those of the operands, and then that of the result."""
        formula = _FOR_FLOATS[name] if dtypes[0] == np.float32 and name in _FOR_FLOATS else _FOR_ANY[name]
        return self.listing.symbol(formula, dtypes[-1], *map(self.listing.typed, operands, dtypes))

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> "Symbol":
        dtypes = ufunc.resolve_dtypes((*(getattr(each, "dtype", type(each)) for each in operands), None))
        return self.call(ufunc.__name__, *operands, dtypes=dtypes)


def _where(condition: Symbol, chosen: Any, otherwise: Any) -> Symbol:
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in (chosen, otherwise)))
    listing = condition.listing
    return listing.symbol(
        "{} ? {} : {}", dtype, condition, listing.typed(chosen, dtype), listing.typed(otherwise, dtype)
    )


_SYMBOLIC = SimpleNamespace(
    **{name: each for name, each in vars(np).items() if isinstance(each, np.ufunc)},
    asarray=lambda symbol: symbol,
    where=_where,
    erf=lambda x: x.call("erf", x, dtypes=[x.dtype] * 2),
)
"""Stands in for the array library."""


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
        listing = _Listing()
        self._operands = [Symbol(listing, f"operand{index}", dtype) for index, dtype in enumerate(dtypes)]
        self._result = function(_SYMBOLIC, *self._operands)
        self._body, self._numbers = "\n".join(listing.lines), listing.numbers
        self._named = [Symbol(listing, f"number{index}", number.dtype) for index, number in enumerate(self._numbers)]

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
