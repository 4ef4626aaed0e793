"""Functions that TOSA does not have, composed from those that it has."""

import math
from collections.abc import Callable

import numpy as np

from ...ir import Op, Value, constant, dtypes
from ..builder import Builder
from ..rule import Decline, rule
from .reductions import reduce_over

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_MOST_PRODUCTS = 8


def _elu(b: Builder, x: Value, alpha: float = 1) -> Value:
    below = b.apply("sub", b.apply("exp", x), 1)
    return b.where(b.apply("greater", x, 0), x, below if alpha == 1 else b.apply("mul", below, alpha))


def _softplus(b: Builder, x: Value) -> Value:
    tail = b.apply("log", b.apply("add", b.apply("exp", b.apply("negate", b.apply("abs", x))), 1))
    return b.apply("add", b.apply("maximum", x, 0), tail)


def _log_softmax(b: Builder, x: Value) -> Value:
    shifted = b.apply("sub", x, reduce_over(b, "max", x, [x.rank - 1]))
    return b.apply("sub", shifted, b.apply("log", reduce_over(b, "sum", b.apply("exp", shifted), [x.rank - 1])))


FORMULAS: dict[str, tuple[str, Callable[..., Value]]] = {
    "Sqrt": ("1 / rsqrt(x)", lambda b, x: b.apply("reciprocal", b.apply("rsqrt", x))),
    "Erfc": ("1 - erf(x)", lambda b, x: b.apply("sub", 1, b.apply("erf", x))),
    "Expm1": ("exp(x) - 1", lambda b, x: b.apply("sub", b.apply("exp", x), 1)),
    "Log1p": ("log(1 + x)", lambda b, x: b.apply("log", b.apply("add", x, 1))),
    "Elu": ("x above 0, and exp(x) - 1 below", _elu),
    "Selu": ("a scaled ELU", lambda b, x: b.apply("mul", _elu(b, x, _SELU_ALPHA), _SELU_SCALE)),
    "Softplus": ("max(x, 0) + log(1 + exp(-|x|)), which cannot overflow", _softplus),
    "Softsign": ("x / (1 + |x|)", lambda b, x: b.divide(x, b.apply("add", b.apply("abs", x), 1))),
    "LogSoftmax": ("x - max - log(sum(exp(x - max)))", _log_softmax),
    "SquaredDifference": ("(x - y) times itself", lambda b, x, y: b.apply("mul", *[b.apply("sub", x, y)] * 2)),
    "DivNoNan": ("x / y, or 0 where y is 0", lambda b, x, y: b.where(b.apply("equal", y, 0), 0, b.divide(x, y))),
    "IsNan": ("not x == x", lambda b, x: b.apply("logical_not", b.apply("equal", x, x))),
    "IsFinite": ("|x| < inf", lambda b, x: b.apply("greater", math.inf, b.apply("abs", x))),
    "Sign": (
        "1 above 0, -1 below, and x otherwise",
        lambda b, x: b.where(b.apply("greater", x, 0), 1, b.where(b.apply("greater", 0, x), -1, x)),
    ),
}


@rule(" ".join(FORMULAS))
def compose_function(op: Op, b: Builder) -> Value:
    """TOSA has few functions, and the others are written in terms of them. Half types work in f32 and round once."""
    words, formula = FORMULAS[op.kind]
    b.say(f"{op.kind} of {op.inputs[0].type} is {words}.")
    return b.cast(formula(b, *map(b.widened, op.inputs)), op.output.dtype)


@rule("Round Rint")
def lower_round(op: Op, b: Builder) -> Value:
    """TOSA has floor but no round. A half goes to the even neighbour, as in TensorFlow."""
    if not dtypes.is_float(op.output.dtype):
        return op.inputs[0]
    x = b.widened(op.inputs[0])
    below = b.apply("floor", x)
    part, half = b.apply("sub", x, below), b.apply("mul", below, 0.5)
    odd_tie = b.apply("logical_and", b.apply("equal", part, 0.5), b.apply("greater", half, b.apply("floor", half)))
    up = b.apply("logical_or", b.apply("greater", part, 0.5), odd_tie)
    return b.cast(b.where(up, b.apply("add", below, 1), below), op.output.dtype)


@rule("Pow")
def lower_power(op: Op, b: Builder) -> Value:
    """TOSA's pow takes only a positive base. A small whole exponent becomes products. Otherwise the power is taken of
    the base's size, and the sign and the special cases are put back."""
    x, y = map(b.widened, op.inputs)
    if y.data is not None and y.size == 1 and y.data.item() in range(1, _MOST_PRODUCTS + 1):
        power = x
        for _ in range(int(y.data.item()) - 1):
            power = b.apply("mul", power, x)
        b.say(f"The exponent is {int(y.data.item())}, so this is a product.")
        return b.reshape(b.cast(power, op.output.dtype), op.output.shape)
    if not dtypes.is_float(x.dtype):
        raise Decline(f"TOSA has no integer power, and the exponent is not a constant from 1 to {_MOST_PRODUCTS}.")
    is_zero, half = b.apply("equal", x, 0), b.apply("mul", y, 0.5)
    size = b.apply("pow", b.where(is_zero, 1, b.apply("abs", x)), y)
    odd = b.where(b.apply("equal", y, b.apply("floor", y)), b.apply("negate", size), math.nan)
    signed = b.where(b.apply("greater", 0, x), b.where(b.apply("equal", half, b.apply("floor", half)), size, odd), size)
    of_zero = b.where(b.apply("greater", y, 0), 0, b.where(b.apply("equal", y, 0), size, math.inf))
    return b.cast(b.where(is_zero, of_zero, signed), op.output.dtype)


@rule("Floor", early=True)
def floor_of_division(op: Op, b: Builder) -> Value | None:
    """Multiplying by a reciprocal can land just below a whole quotient, and a floor would then be off by one. So the
    two are converted together."""
    division = b.source(op.inputs[0], "tf.RealDiv")
    return b.like(op, division.inputs, op.output.shape, "tf.FloorDiv") if division else None


@rule("FloorMod")
def lower_float_modulo(op: Op, b: Builder) -> Value | None:
    """TensorFlow's remainder is exact, and x - floor(x / y) * y is not: rounding the product can cost a whole y. So
    this is a long division, 11 bits of the quotient at a time, with y cut into two halves whose products are exact."""
    if not dtypes.is_float(op.output.dtype):
        return None
    x, divisor = map(b.widened, op.inputs)
    unit = b.where(b.apply("greater", b.apply("abs", divisor), 1), constant(2**-16, "f32"), 1)  # against overflow
    y, rest = b.apply("mul", divisor, unit), b.apply("mul", x, unit)
    shifted = b.apply("mul", y, 2**12 + 1)
    high = b.apply("sub", shifted, b.apply("sub", shifted, y))
    low, inverse = b.apply("sub", y, high), b.apply("reciprocal", y)
    for place in (2**22, 2**11, 1):
        digit = b.apply("floor", b.apply("add", b.apply("mul", b.apply("mul", rest, 1 / place), inverse), 0.5))
        part = b.apply("mul", digit, place)
        rest = b.apply("sub", b.apply("sub", rest, b.apply("mul", part, high)), b.apply("mul", part, low))
    rest = b.where(b.apply("greater", b.apply("abs", divisor), b.apply("abs", x)), x, b.divide(rest, unit))
    opposed = b.where(b.apply("greater", 0, y), b.apply("greater", rest, 0), b.apply("greater", 0, rest))
    return b.cast(b.where(opposed, b.apply("add", rest, divisor), rest), op.output.dtype)


@rule("FloorDiv FloorMod")
def lower_floor_division(op: Op, b: Builder) -> Value:
    """TOSA's integer division rounds towards zero, and its float one is a product that may be a little off. Either way
    the remainder shows when the quotient must move by one."""
    x, y = map(b.widened, op.inputs)
    floating = dtypes.is_float(x.dtype)
    quotient = b.apply("floor", b.divide(x, y)) if floating else b.apply("intdiv", x, y)
    rest = b.apply("sub", x, b.apply("mul", quotient, y))
    along = b.where(b.apply("greater", 0, y), b.apply("negate", rest), rest)  # the remainder in the divisor's direction
    low = b.apply("greater", 0, along)
    if op.kind == "FloorMod":
        return b.where(low, b.apply("add", rest, y), rest)
    if floating:
        high = b.apply("greater_equal", along, b.apply("abs", y))
        quotient = b.where(high, b.apply("add", quotient, 1), quotient)
    return b.cast(b.where(low, b.apply("sub", quotient, 1), quotient), op.output.dtype)


@rule("LeftShift RightShift")
def lower_shift(op: Op, b: Builder) -> Value:
    """TensorFlow limits a shift to the type's width. TOSA gives no result past it, so the limit is spelled out."""
    x, shift = op.inputs
    limited = b.apply("minimum", b.apply("maximum", b.cast(shift, "i32"), 0), int(x.dtype[1:]) - 1)
    if op.kind == "LeftShift":
        return b.apply("logical_left_shift", x, b.cast(limited, x.dtype))
    return b.apply("arithmetic_right_shift", x, b.cast(limited, x.dtype), round=False)


@rule("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars")
def lower_fake_quant(op: Op, b: Builder) -> Value:
    """Fake quantization rounds to a grid and stays in floats. The grid is first nudged so that zero lies on it."""
    limits = [value.data for value in op.inputs[1:]] or [op.attrs.get("min", -6), op.attrs.get("max", 6)]
    if any(limit is None for limit in limits):
        raise Decline("Its range is computed at run time, and the nudged grid needs a constant one.")
    low, high = (np.float32(np.asarray(limit).item()) for limit in limits)
    if low == high:
        return b.apply("mul", op.inputs[0], 0)
    first, last = np.float32(bool(op.attrs.get("narrow_range"))), np.float32(2 ** op.attrs.get("num_bits", 8) - 1)
    step, per_unit = (high - low) / (last - first), (last - first) / (high - low)
    zero = np.clip(np.floor(first - low / step + np.float32(0.5)), first, last)
    low, high = (first - zero) * step, (last - zero) * step
    b.say(f"{int(last - first) + 1} values, {step:.4g} apart, from {low:.4g} to {high:.4g}.")
    x = b.tosa("clamp", op.inputs[0], min_val=float(low), max_val=float(high), nan_mode="PROPAGATE")
    steps = b.apply("sub", b.apply("mul", b.apply("sub", x, low), per_unit), zero - first)
    return b.apply("mul", b.apply("floor", b.apply("add", steps, 0.5)), step)


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def lower_batch_norm(op: Op, b: Builder) -> list[Value]:
    """A batch norm is a subtraction, a scale and an offset. In training it uses the batch's own mean and variance."""
    if any(map(b.is_read, op.outputs[3:])):
        raise Decline("Its reserve spaces are read. They are scratch memory for the gradient, with no set contents.")
    x = b.widened(op.inputs[0])
    axis = 1 if op.attrs.get("data_format", "NHWC").startswith("NC") else x.rank - 1
    others, count = [each for each in range(x.rank) if each != axis], x.size // x.shape[axis]

    def per_channel(value: Value) -> Value:
        return b.reshape(value, [size if each == axis else 1 for each, size in enumerate(x.shape)])

    def mean_of(value: Value) -> Value:
        return b.apply("mul", reduce_over(b, "sum", value, others), 1 / count)

    training, statistics = op.attrs.get("is_training", True), list(op.inputs[3:])
    mean = mean_of(x) if training else per_channel(statistics[0])
    centred = b.apply("sub", x, mean)
    variance = mean_of(b.apply("mul", centred, centred)) if training else per_channel(statistics[1])
    if training:
        share, unbiased = op.attrs.get("exponential_avg_factor", 1), b.apply("mul", variance, count / max(count - 1, 1))
        fresh = [b.reshape(each, [-1]) for each in (mean, unbiased)]
        statistics = [
            new if share == 1 else b.apply("add", b.apply("mul", old, 1 - share), b.apply("mul", new, share))
            for old, new in zip(statistics, fresh)
        ]
    spread = b.apply("rsqrt", b.apply("add", variance, op.attrs.get("epsilon", 1e-4)))
    scaled = b.apply("mul", centred, b.apply("mul", spread, per_channel(op.inputs[1])))
    result = b.cast(b.apply("add", scaled, per_channel(op.inputs[2])), op.output.dtype)
    return [result, *statistics, *(b.zeros(value.shape, value.dtype) for value in op.outputs[3:])]
