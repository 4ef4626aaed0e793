"""The length and the angle of a point in the plane, and the signs of zeros that an angle depends on."""

import math
from functools import cache

import numpy as np

from ...ir import Op, Value
from ..builder import Builder
from ..formulas import Term, polynomial, terms, where
from ..rule import rule


def _slope(x_size: Term, y_size: Term) -> tuple[Term, Term]:
    """The smaller size over the larger, and the larger. Both are scaled, so that the reciprocal stays in range."""
    smaller, larger = x_size.apply("minimum", y_size), x_size.apply("maximum", y_size)
    factor = where(larger > 2.0**24, 2.0**-24, 2.0**24)
    return where(smaller.equals(larger), 1, (smaller * factor) / (larger * factor)), larger


def length(x: Term, y: Term) -> Term:
    """No square overflows or underflows on the way. An infinity outweighs a NaN, as in C's hypot."""
    x_size, y_size = abs(x), abs(y)
    slope, larger = _slope(x_size, y_size)
    square = slope * slope + 1
    is_infinite = x_size.equals(math.inf) | y_size.equals(math.inf)
    return where(is_infinite, math.inf, larger * (square * square.apply("rsqrt")))


@cache
def _arctangent_coefficients() -> list[float]:
    """Those of the polynomial in t * t that equals atan(t) / t, for t from 0 to 1."""
    fitted = np.polynomial.Chebyshev.interpolate(lambda square: np.arctan(square**0.5) / square**0.5, 8, [0, 1])
    return list(fitted.convert(kind=np.polynomial.Polynomial).coef)


def angle(x: Term, y: Term) -> Term:
    x_size, y_size = abs(x), abs(y)
    slope, larger = _slope(x_size, y_size)
    in_octant = where(larger.equals(0), 0, slope * polynomial(slope * slope, _arctangent_coefficients()))
    in_quadrant = where(y_size > x_size, math.pi / 2 - in_octant, in_octant)
    size = where(x.has_minus_sign(), math.pi - in_quadrant, in_quadrant)
    return where(y.has_minus_sign(), -size, size)


@rule("Atan2")
def lower_atan2(op: Op, b: Builder) -> Value:
    """TOSA has no arctangent. A polynomial gives it for slopes from 0 to 1, and the sizes and signs of x and y mirror
    that into the right octant. A zero's sign counts, so atan2(-0, -1) is -pi."""
    y, x = terms(b, op.inputs)
    b.say(f"Each of the {op.output.size:,} angles takes a polynomial of {len(_arctangent_coefficients())} terms.")
    return angle(x, y).to(op.output.dtype)


def _other_operand(op: Op | None, number: int) -> Value | None:
    """The first operand of an op whose second is this one number."""
    if op is None or (second := op.inputs[1].data) is None or second.shape or second != number:
        return None
    return op.inputs[0]


@rule("LogicalAnd", early=True)
def recover_negative_zero_test(op: Op, b: Builder) -> Value | None:
    """Keras finds -0 by testing for zero and reading the sign bit through a Bitcast. TOSA cannot read a float's bits,
    but the reciprocal of -0 is -inf. The sign bit alone would not convert, because nothing shows that of a NaN."""
    is_zero, has_sign_bit = op.inputs
    x = _other_operand(b.source(is_zero, "tf.Equal"), 0)
    masked = x and _other_operand(b.source(has_sign_bit, "tf.Less"), 0)
    bits = masked and _other_operand(b.source(masked, "tf.BitwiseAnd"), -(2**31))
    bitcast = bits and b.source(bits, "tf.Bitcast")
    if not x or not bitcast or bitcast.inputs[0] is not x or (x.dtype, bitcast.output.dtype) != ("f32", "i32"):
        return None
    b.say(f"An element of {x.type} is -0 where it is zero and its reciprocal is negative.")
    return b.apply("logical_and", is_zero, Term(b, x).has_minus_sign().value)
