"""Turns elementwise NumPy code into CUDA, by running it on symbols that write down what is done to them."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .compiling import c_type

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


class Code(NamedTuple):
    operands: list[Symbol]
    numbers: list[tuple[Symbol, Any]]
    """Its further arguments, each with its value."""
    body: str
    result: Symbol


def code_of(function: Callable[..., Any], dtypes: Sequence[Any]) -> Code:
    """`function` takes an array library, and operands of these types."""
    listing = _Listing()
    operands = [Symbol(listing, f"operand{index}", dtype) for index, dtype in enumerate(dtypes)]
    result = function(_SYMBOLIC, *operands)
    numbers = [(Symbol(listing, f"number{index}", each.dtype), each) for index, each in enumerate(listing.numbers)]
    return Code(operands, numbers, "\n".join(listing.lines), result)
