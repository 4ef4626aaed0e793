"""Arithmetic, comparisons, activations and casts."""

import math
from functools import reduce

from ...ir import Op, Value, dtypes
from ..builder import Builder
from ..formulas import Term, terms, truncated, where
from ..rule import Decline, rule

_SAME_NAME = (
    "Abs Add Ceil Cos Equal Erf Exp Floor Greater Log Maximum Minimum Mul Reciprocal Rsqrt Sigmoid Sin Sub Tanh"
)
_DIRECT = {kind: kind.lower() for kind in _SAME_NAME.split()} | {
    "AddV2": "add",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "GreaterEqual": "greater_equal",
    "Inv": "reciprocal",
    "Invert": "bitwise_not",
    "LogicalAnd": "logical_and",
    "LogicalNot": "logical_not",
    "LogicalOr": "logical_or",
}


@rule([*_DIRECT, "SelectV2"])
def lower_elementwise(op: Op, b: Builder) -> Value:
    """f(x, y) is the TOSA op of the same meaning. That broadcasts only between equal ranks, so the operand of smaller
    rank gains leading 1s."""
    return b.apply(_DIRECT[op.kind], *op.inputs) if op.kind in _DIRECT else b.where(*op.inputs)


@rule("Less LessEqual")
def swap_comparison(op: Op, b: Builder) -> Value:
    """x < y is y > x. TOSA compares only with greater and greater_equal, so the operands change places."""
    return b.apply("greater" if op.kind == "Less" else "greater_equal", *op.inputs[::-1])


@rule("NotEqual")
def lower_not_equal(op: Op, b: Builder) -> Value:
    """x != y is not (x == y). TOSA has no not_equal."""
    return b.apply("logical_not", b.apply("equal", *op.inputs))


@rule("Select")
def lower_select(op: Op, b: Builder) -> Value:
    """The old Select is a select whose condition gains trailing 1s, because a vector there chooses whole rows."""
    condition, x, y = op.inputs
    return b.where(b.reshape(condition, condition.shape + (1,) * (x.rank - condition.rank)), x, y)


@rule("AddN")
def lower_add_n(op: Op, b: Builder) -> Term:
    """x + y + z is (x + y) + z. TOSA adds two tensors at a time."""
    return reduce(Term.__add__, terms(b, op.inputs))


@rule("Square")
def lower_square(op: Op, b: Builder) -> Value:
    """x^2 = x * x. TOSA has no square."""
    return b.apply("mul", op.inputs[0], op.inputs[0])


@rule("SquaredDifference")
def lower_squared_difference(op: Op, b: Builder) -> Value:
    """(x - y)^2 is the difference, multiplied by itself."""
    difference = b.apply("sub", *op.inputs)
    return b.apply("mul", difference, difference)


@rule("Neg")
def lower_negation(op: Op, b: Builder) -> Term:
    """-x is TOSA's negate for a float, and x * -1 for an integer. TensorFlow leaves the lowest integer as it is,
    because its negative wraps, and TOSA's negate would clamp it."""
    x = op.inputs[0]
    return -Term(b, x) if dtypes.is_float(x.dtype) else Term(b, b.cast(x, "i32")) * -1


@rule("BiasAdd")
def lower_bias_add(op: Op, b: Builder) -> Value:
    """Adding a bias is an ordinary addition, broadcast along the channels."""
    x, bias = op.inputs
    trailing = x.rank - 2 if op.attrs.get("data_format") == "NCHW" else 0
    return b.apply("add", x, b.reshape(bias, (-1, *[1] * trailing)))


@rule("Relu Relu6")
def lower_relu(op: Op, b: Builder) -> Value:
    """A ReLU is a clamp from zero. NaN passes through, as in TensorFlow."""
    x, capped = op.inputs[0], op.kind == "Relu6"
    if dtypes.is_float(x.dtype):
        return b.clamp(x, 0, 6 if capped else math.inf)
    raised = b.apply("maximum", x, 0)
    return b.apply("minimum", raised, 6) if capped else raised


@rule("LeakyRelu")
def lower_leaky_relu(op: Op, b: Builder) -> Term:
    """A leaky ReLU is x above 0, and alpha * x below. Both are computed, and a select takes one for each element."""
    x = Term(b, op.inputs[0])
    return where(x > 0, x, x * op.attrs.get("alpha", 0.2))


@rule("ClipByValue")
def lower_clip(op: Op, b: Builder) -> Value:
    """A clip is max(min(x, high), low). Its limits are tensors, and those of TOSA's clamp are single numbers."""
    x, low, high = op.inputs
    return b.apply("maximum", b.apply("minimum", x, high), low)


@rule("LeftShift RightShift")
def lower_shift(op: Op, b: Builder) -> Term:
    """A shift by n is a shift by n clipped to the type's width. TensorFlow clips it, and TOSA does not."""
    x, shift = op.inputs
    places = Term(b, b.cast(shift, "i32")).clip(0, int(x.dtype[1:]) - 1).to(x.dtype)
    return Term(b, x) << places if op.kind == "LeftShift" else Term(b, x) >> places


@rule("Cast")
def lower_cast(op: Op, b: Builder) -> Value | Term:
    """int(x) is TOSA's cast of trunc(x), because TensorFlow truncates a float towards zero and TOSA rounds it to the
    nearest integer. Other casts are TOSA's own, and pairs of types that it does not connect go through a third."""
    x, target = op.inputs[0], op.output.dtype
    from_float, to_float = dtypes.is_float(x.dtype), dtypes.is_float(target)
    if op.attrs.get("Truncate") and from_float and to_float and x.dtype != target:
        raise Decline("It cuts off low bits, and TOSA's float casts can only round.")
    if from_float and target == "i1":
        return ~Term(b, x).equals(0)
    if from_float and not to_float:
        b.say(f"TensorFlow takes 2.7 to 2 and -2.7 to -2, so this {x.type} goes through floor or ceil, by its sign.")
        x = truncated(Term(b, x)).to("i32")  # TOSA saturates a float, but TensorFlow wraps it into a narrow type
    elif x.dtype == "i1" and to_float:
        x = b.cast(x, "i8")
    elif {x.dtype, target} == set(dtypes.HALVES):
        x = b.cast(x, "f32")
    return b.cast(x, target)
