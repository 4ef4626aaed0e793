"""Turns elementwise NumPy code into one CUDA kernel, by running it on symbols that write down what is done to them."""

from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# CuPy compiles with subnormal numbers flushed to zero, which makes 3e38 * (1 / 3e38) zero. The compiler would also join
# a product and a sum into one rounding, which breaks the rules that correct a last bit. It leaves assembly as it is.
_ASSEMBLY = {
    "add": "add.rn.f32 %0, %1, %2;",
    "subtract": "sub.rn.f32 %0, %1, %2;",
    "multiply": "mul.rn.f32 %0, %1, %2;",
    "divide": "div.rn.f32 %0, %1, %2;",
    "sqrt": "sqrt.rn.f32 %0, %1;",
    "floor": "cvt.rmi.f32.f32 %0, %1;",
    "ceil": "cvt.rpi.f32.f32 %0, %1;",
}
_PREAMBLE = "".join(
    f"__device__ float exact_{name}(float a, float b = 0) {{"
    f' float c; asm("{instruction}" : "=f"(c) : "f"(a), "f"(b)); return c; }}\n'
    for name, instruction in _ASSEMBLY.items()
)
# Whole numbers in the order of the floats, so that comparing them flushes nothing.
_PREAMBLE += """
__device__ int rank(float a) { const int bits = __float_as_int(a); return bits < 0 ? -(bits & 0x7FFFFFFF) : bits; }
__device__ bool above(float a, float b) { return a == a && b == b && rank(a) > rank(b); }
"""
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


def c_type(dtype: Any) -> str:
    return _C_TYPES[np.dtype(dtype).name]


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


@cache
def _compiled(cupy: Any, parameters: str, result: str, body: str) -> Any:
    return cupy.ElementwiseKernel(parameters, result, body, "fused", preamble=_PREAMBLE)


def as_one_kernel(cupy: Any, function: Callable[..., Any], dtypes: Sequence[Any]) -> Callable[..., Any]:
    """`function` takes an array library and operands of these types. The kernel takes the operands and the result."""
    listing = _Listing()
    operands = [Symbol(listing, f"operand{index}", dtype) for index, dtype in enumerate(dtypes)]
    result = function(_SYMBOLIC, *operands)
    numbers = [Symbol(listing, f"number{index}", number.dtype) for index, number in enumerate(listing.numbers)]
    parameters = ", ".join(f"{each.dtype} {each.name}" for each in (*operands, *numbers))
    kernel = _compiled(
        cupy, parameters, f"{result.dtype} result", "\n".join([*listing.lines, f"result = {result.name};"])
    )
    return lambda *arrays, out: kernel(*arrays, *listing.numbers, out)
