"""Divisions, remainders and square roots."""

from ...ir import Op, Value, dtypes
from .. import exact
from ..builder import Builder
from ..formulas import Term, terms, where
from ..rule import rule

READ_EXACTLY = "A floor, a cast or a comparison reads the result, so it is corrected to the last bit."


def divided(x: Term, y: Term) -> Term:
    """A float quotient, in the form that the readers of the rule's op need."""
    if not x.b.must_be_exact:
        return x / y
    x.b.say(READ_EXACTLY)
    return exact.quotient(x, y)


@rule("RealDiv Div")
def lower_division(op: Op, b: Builder) -> Value:
    """TOSA has no float division, so it multiplies by the reciprocal. That rounds twice, and 41 / 41 comes out just
    below 1. Where a floor, a cast or a comparison would notice, the product is corrected."""
    if not dtypes.is_float(op.output.dtype):
        return b.apply("intdiv", *op.inputs)
    return divided(*terms(b, op.inputs)).to(op.output.dtype)


@rule("Sqrt")
def lower_root(op: Op, b: Builder) -> Value:
    """TOSA has no square root, so it is 1 / rsqrt(x). That takes 49 to just below 7. Where a floor, a cast or a
    comparison would notice, the result is corrected."""
    [x] = terms(b, op.inputs)
    if not b.must_be_exact:
        return x.apply("rsqrt").apply("reciprocal").to(op.output.dtype)
    b.say(READ_EXACTLY)
    return exact.root(x).to(op.output.dtype)


@rule("FloorDiv")
def lower_float_floor_division(op: Op, b: Builder) -> Value | None:
    """TensorFlow rounds the quotient and then takes its floor, so 0.9 // 0.1 is 9. The quotient must therefore be
    right to the last bit."""
    if not dtypes.is_float(op.output.dtype):
        return None
    return b.apply("floor", exact.quotient(*terms(b, op.inputs)).to(op.output.dtype))


@rule("FloorMod")
def lower_float_modulo(op: Op, b: Builder) -> Value | None:
    """TensorFlow's remainder is exact, and x - floor(x / y) * y is not: rounding the product can cost a whole y. So
    this is a long division, 11 bits of the quotient at a time, with y cut into two halves whose products are exact."""
    if not dtypes.is_float(op.output.dtype):
        return None
    x, y = terms(b, op.inputs)
    digits = exact.digits_needed(y, op.output.dtype)
    b.say(f"The largest quotient that these {op.output.dtype} operands can give has {digits} such digits.")
    return exact.remainder(x, y, digits).to(op.output.dtype)


@rule("FloorDiv FloorMod")
def lower_floor_division(op: Op, b: Builder) -> Value | None:
    """TOSA's integer division rounds towards zero, and TensorFlow's rounds down. They differ where the remainder and
    the divisor have opposite signs."""
    if dtypes.is_float(op.output.dtype):
        return None
    x, y = terms(b, op.inputs)
    if op.kind == "FloorMod" and op.output.dtype == "i32":
        y = where(y.equals(-1), 1, y)  # the remainder is the same, and TOSA cannot divide the lowest integer by -1
    quotient = x.apply("intdiv", y)
    rest = x - quotient * y
    opposed = where(y < 0, rest > 0, rest < 0)
    if op.kind == "FloorMod":
        return (rest + where(opposed, y, 0)).value
    return (quotient - b.cast(opposed.value, op.output.dtype)).value
