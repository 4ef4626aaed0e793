"""Arithmetic, comparisons, activations and casts."""

import math
from functools import reduce

from ...ir import Op, Value, dtypes
from ..builder import Builder
from ..rule import Decline, rule

DIRECT = {
    "Abs": "abs",
    "Add": "add",
    "AddV2": "add",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Ceil": "ceil",
    "Cos": "cos",
    "Equal": "equal",
    "Erf": "erf",
    "Exp": "exp",
    "Floor": "floor",
    "Greater": "greater",
    "GreaterEqual": "greater_equal",
    "Inv": "reciprocal",
    "Invert": "bitwise_not",
    "Log": "log",
    "LogicalAnd": "logical_and",
    "LogicalNot": "logical_not",
    "LogicalOr": "logical_or",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Mul": "mul",
    "Reciprocal": "reciprocal",
    "Rsqrt": "rsqrt",
    "SelectV2": "select",
    "Sigmoid": "sigmoid",
    "Sin": "sin",
    "Sub": "sub",
    "Tanh": "tanh",
}


@rule(DIRECT)
def lower_elementwise(op: Op, b: Builder) -> Value:
    """TOSA has the same op. It broadcasts only between equal ranks, so a smaller operand gains leading 1s."""
    return b.apply(DIRECT[op.kind], *op.inputs)


@rule("Less LessEqual")
def swap_comparison(op: Op, b: Builder) -> Value:
    """TOSA compares only with greater and greater_equal, so the operands change places."""
    return b.apply("greater" if op.kind == "Less" else "greater_equal", *op.inputs[::-1])


@rule("NotEqual")
def lower_not_equal(op: Op, b: Builder) -> Value:
    """TOSA has no not_equal, so equal is negated."""
    return b.apply("logical_not", b.apply("equal", *op.inputs))


@rule("Select")
def lower_select(op: Op, b: Builder) -> Value:
    """The old Select lets a vector choose whole rows, so it broadcasts from the front and not from the back."""
    condition, x, y = op.inputs
    return b.where(b.reshape(condition, condition.shape + (1,) * (x.rank - condition.rank)), x, y)


@rule("AddN")
def lower_add_n(op: Op, b: Builder) -> Value:
    """TOSA adds two tensors at a time."""
    return b.in_f32(lambda *terms: reduce(lambda x, y: b.apply("add", x, y), terms), *op.inputs)


@rule("Square")
def lower_square(op: Op, b: Builder) -> Value:
    """A square is a product."""
    return b.apply("mul", op.inputs[0], op.inputs[0])


@rule("SquaredDifference")
def lower_squared_difference(op: Op, b: Builder) -> Value:
    """The difference is multiplied by itself."""
    difference = b.apply("sub", *op.inputs)
    return b.apply("mul", difference, difference)


@rule("Neg")
def lower_negation(op: Op, b: Builder) -> Value:
    """TensorFlow leaves the lowest integer as it is, because its negative wraps. TOSA's negate would clamp it, so an
    integer is multiplied by -1."""
    x = op.inputs[0]
    if dtypes.is_float(x.dtype):
        return b.apply("negate", x)
    return b.cast(b.apply("mul", b.cast(x, "i32"), -1), x.dtype)


@rule("BiasAdd")
def lower_bias_add(op: Op, b: Builder) -> Value:
    """A bias is an ordinary addition, broadcast along the channels."""
    x, bias = op.inputs
    trailing = x.rank - 2 if op.attrs.get("data_format") == "NCHW" else 0
    return b.apply("add", x, b.reshape(bias, (-1, *[1] * trailing)))


@rule("Relu Relu6")
def lower_relu(op: Op, b: Builder) -> Value:
    """A ReLU is a clamp from zero. NaN passes through, as in TensorFlow."""
    x, capped = op.inputs[0], op.kind == "Relu6"
    if dtypes.is_float(x.dtype):
        return b.tosa("clamp", x, min_val=0.0, max_val=6.0 if capped else math.inf, nan_mode="PROPAGATE")
    raised = b.apply("maximum", x, 0)
    return b.apply("minimum", raised, 6) if capped else raised


@rule("LeakyRelu")
def lower_leaky_relu(op: Op, b: Builder) -> Value:
    """Both branches are computed, and a select takes one for each element."""
    x = op.inputs[0]
    return b.apply("select", b.apply("greater", x, 0), x, b.apply("mul", x, op.attrs.get("alpha", 0.2)))


@rule("ClipByValue")
def lower_clip(op: Op, b: Builder) -> Value:
    """The limits are tensors, so a minimum and a maximum stand in for a clamp."""
    x, low, high = op.inputs
    return b.apply("maximum", b.apply("minimum", x, high), low)


def truncated(b: Builder, x: Value) -> Value:
    """A float without its fraction."""
    return b.where(b.apply("greater", 0, x), b.apply("ceil", x), b.apply("floor", x))


@rule("Cast")
def lower_cast(op: Op, b: Builder) -> Value:
    """TensorFlow truncates a float towards zero, but TOSA rounds it to the nearest integer, so the fraction is removed
    first. Pairs of types that TOSA does not connect go through a third."""
    x, target = op.inputs[0], op.output.dtype
    from_float, to_float = dtypes.is_float(x.dtype), dtypes.is_float(target)
    if x.dtype == target:
        return x
    if op.attrs.get("Truncate") and from_float and to_float:
        raise Decline("It cuts off low bits, and TOSA's float casts can only round.")
    if from_float and target == "i1":
        return b.apply("logical_not", b.apply("equal", x, 0))
    if from_float and not to_float:
        b.say(f"TensorFlow takes 2.7 to 2 and -2.7 to -2, so this {x.type} goes through floor or ceil, by its sign.")
        x = b.cast(truncated(b, x), "i32")  # TOSA saturates a float, but TensorFlow wraps it into a narrow type
    elif x.dtype == "i1" and to_float:
        x = b.cast(x, "i8")
    elif {x.dtype, target} == set(dtypes.HALVES):
        x = b.cast(x, "f32")
    return b.cast(x, target)
