"""Functions that TOSA does not have, composed from those that it has."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ...ir import Op, Value, dtypes
from ...ir.dtypes import SMALLEST_NORMAL
from ..builder import Builder
from ..formulas import Term, polynomial, terms, where
from ..rule import Decline, rule
from .quotients import divided
from .reductions import reduce_over

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_MOST_PRODUCTS = 8
_ERFC_TAIL = (0.5, 11.0)
"""Below this range 1 - erf(x) loses nothing, and above it erfc(x) is zero in f32."""


def _elu(x: Term, alpha: float = 1) -> Term:
    below = x.apply("exp") - 1
    return where(x < 0, below if alpha == 1 else below * alpha, x)


def _sign(x: Term) -> Term:
    """TOSA defines no size for the lowest integer, even where a select leaves it aside."""
    return where(x > 0, 1, where(x < 0, -1, abs(x) if dtypes.is_float(x.value.dtype) else 0))


def _log1p(x: Term) -> Term:
    """Near zero, this is the series of 2 atanh(x / (2 + x))."""
    ratio = x / (x + 2)
    series = ratio * polynomial(ratio * ratio, [2, 2 / 3, 2 / 5, 2 / 7])
    return where(abs(x) < 0.25, where(abs(x) < 2**-24, x, series), (x + 1).apply("log"))


def _expm1(x: Term) -> Term:
    series = x * polynomial(x, [1 / math.factorial(power) for power in range(1, 9)])
    return where(abs(x) < 0.5, series, x.apply("exp") - 1)


@cache
def _erfc_coefficients() -> list[float]:
    """Those of the polynomial in t = 1 / (x + 2) - 1/4 that equals erfc(x) exp(x^2) (x + 2) on the tail."""

    def scaled(t: float) -> float:
        x = 1 / (t + 0.25) - 2
        return math.erfc(x) * math.exp(x * x) * (x + 2)

    ends = [1 / (x + 2) - 0.25 for x in reversed(_ERFC_TAIL)]
    fitted = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled), 8, ends)
    return list(fitted.convert(kind=np.polynomial.Polynomial).coef)


def _erfc(x: Term) -> Term:
    direct = 1 - x.apply("erf")
    if x.b.may_be_rough:
        x.b.say("Here it is part of a GELU, which needs only the first form.")
        return direct
    limited = x.apply("minimum", _ERFC_TAIL[1])
    inverse = (limited + 2).apply("reciprocal")
    tail = inverse * polynomial(inverse - 0.25, _erfc_coefficients()) * (-(limited * limited)).apply("exp")
    return where(x > _ERFC_TAIL[0], tail, direct)


def _softplus(x: Term) -> Term:
    return x.apply("maximum", 0) + _log1p((-abs(x)).apply("exp"))


def _log_softmax(x: Term) -> Term:
    def along_rows(kind: str, rows: Term) -> Term:
        return Term(x.b, reduce_over(x.b, kind, rows.value, [x.value.rank - 1]))

    shifted = x - along_rows("max", x)
    return shifted - along_rows("sum", shifted.apply("exp")).apply("log")


def _divided_or_zero(x: Term, y: Term) -> Term:
    """TensorFlow reads a subnormal divisor as zero too."""
    return where(abs(y) < SMALLEST_NORMAL, 0, divided(x, y))


FORMULAS: dict[str, tuple[str, Callable[..., Term]]] = {
    "Erfc": ("1 - erf(x), or exp(-x * x) times a polynomial where that would cancel", _erfc),
    "Expm1": ("exp(x) - 1, or its series near 0", _expm1),
    "Log1p": ("log(1 + x), or its series near 0", _log1p),
    "Elu": ("x above 0, and exp(x) - 1 below", _elu),
    "Selu": ("a scaled ELU", lambda x: _elu(x, _SELU_ALPHA) * _SELU_SCALE),
    "Softplus": ("max(x, 0) + log1p(exp(-|x|)), which cannot overflow", _softplus),
    "LogSoftmax": ("x - max - log(sum(exp(x - max)))", _log_softmax),
    "DivNoNan": ("x / y, or 0 where y is 0", _divided_or_zero),
    "IsNan": ("not x == x", lambda x: ~x.equals(x)),
    "IsFinite": ("|x| < inf", lambda x: abs(x) < math.inf),
    "Sign": ("1 above 0, -1 below, and |x| otherwise", _sign),
}


@rule(FORMULAS)
def compose_function(op: Op, b: Builder) -> Value:
    """TOSA has few functions, and the others are written in terms of them. Half types work in f32 and round once."""
    words, formula = FORMULAS[op.kind]
    b.say(f"{op.kind} of {op.inputs[0].type} is {words}.")
    return formula(*terms(b, op.inputs)).to(op.output.dtype)


@rule("Softsign")
def lower_softsign(op: Op, b: Builder) -> Value:
    """Softsign is x / (1 + |x|). As in TensorFlow, the divisor is rounded to the type of x."""
    x = op.inputs[0]
    return divided(*terms(b, [x, b.apply("add", b.apply("abs", x), 1)])).to(x.dtype)


@rule("Round Rint")
def lower_round(op: Op, b: Builder) -> Value:
    """TOSA has floor but no round. A half goes to the even neighbour, as in TensorFlow."""
    if not dtypes.is_float(op.output.dtype):
        return op.inputs[0]
    [x] = terms(b, op.inputs)
    below = x.floor()
    part, half = x - below, below * 0.5
    odd_tie = part.equals(0.5) & (half > half.floor())
    return where((part > 0.5) | odd_tie, x.apply("ceil"), below).to(op.output.dtype)


def _power_of_size(size: Term, y: Term) -> Term:
    """TOSA's pow takes no zero, infinity or NaN. Their powers are 0, infinite or NaN, which exp(y log x) gives."""
    ordinary = (size > 0) & (size < math.inf) & (abs(y) < math.inf)
    power = where(ordinary, size, 1).apply("pow", where(abs(y) < math.inf, y, 1))
    return where(ordinary | y.equals(0), power, (y * size.apply("log")).apply("exp"))


@rule("Pow")
def lower_power(op: Op, b: Builder) -> Value:
    """TOSA's pow takes only a positive base. A small whole exponent becomes products. Otherwise the power is taken of
    the base's size, and the sign and the special cases are put back."""
    x, y = terms(b, op.inputs)
    exponent = y.value.data.item() if y.value.data is not None and y.value.size == 1 else math.nan
    if exponent in range(1, _MOST_PRODUCTS + 1):
        power = x
        for _ in range(int(exponent) - 1):
            power = power * x
        b.say(f"The exponent is {int(exponent)}, so this is a product.")
        return b.reshape(power.to(op.output.dtype), op.output.shape)
    if not dtypes.is_float(op.output.dtype):
        raise Decline(f"TOSA has no integer power, and the exponent is not a constant from 1 to {_MOST_PRODUCTS}.")
    size, half = abs(x), y * 0.5
    whole = y.equals(y.floor())
    power = where(x.equals(1) | (size.equals(1) & whole), 1, _power_of_size(size, y))
    signed = where(whole & (half > half.floor()), where(x.has_minus_sign(), -power, power), power)
    return where(whole, signed, where((x < 0) & (size < math.inf), math.nan, power)).to(op.output.dtype)


@rule("LeftShift RightShift")
def lower_shift(op: Op, b: Builder) -> Value:
    """TensorFlow limits a shift to the type's width. TOSA gives no result past it, so the limit is spelled out."""
    x, shift = op.inputs
    limited = b.apply("minimum", b.apply("maximum", b.cast(shift, "i32"), 0), int(x.dtype[1:]) - 1)
    if op.kind == "LeftShift":
        return b.apply("logical_left_shift", x, b.cast(limited, x.dtype))
    return b.apply("arithmetic_right_shift", x, b.cast(limited, x.dtype), round=False)
