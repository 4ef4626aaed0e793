"""The quantized softmax, with the very arithmetic of TFLite's reference kernels."""

import math
from collections.abc import Callable

import numpy as np

from ....ir import Array, Op, Value, constant
from ....runtime.elements import scale32
from ...builder import Builder
from ...formulas import Term
from ...rule import Decline
from ..reductions import reduce_over
from .codes import Grid, signed, stored_as
from .declaring import quantized_rule
from .fixed_point import ONE, Factor, rescale, rounded, saturated, shifted_right

_UNITY = 2**31 - 1  # with 31 bits after the point
_PIECE_BITS = 11


def _fraction(real: float, bits: int = 31) -> int:
    return round(math.ldexp(real, bits))


def _times(x: Array, y: Array | int) -> Array:
    """The product of two numbers with 31 bits after the point."""
    return np.asarray(scale32(x, y, np.int64(31)))


def _fixed_exp(x: Array) -> Array:
    """exp(x) with 31 bits after the point, for x <= 0 with 26. A series gives the part of x within a quarter, and each
    higher bit of x multiplies that by a constant."""
    part = (x & (2**24 - 1)) - 2**24
    near = (part << 5) + 2**28  # its distance from -1/8
    square = _times(near, near)
    higher = _times(((_times(square, square) + 2) >> 2) + _times(square, near), _fraction(1 / 3)) + square
    at_centre = _fraction(math.exp(-1 / 8))
    result = at_centre + _times(near + ((higher + 1) >> 1), at_centre)
    for bit in range(-2, 5):
        result = np.where((part - x) >> (26 + bit) & 1, _times(result, _fraction(math.exp(-(2.0**bit)))), result)
    return np.where(x == 0, _UNITY, result)


def _exponentials(scale: float) -> Array:
    """For each distance below the row's maximum, from -256 to 0. Those too far to hold count as nothing."""
    factor = Factor.of(min(scale * 2**26, _UNITY))
    left_shift = 31 - int(factor.shifts[0])
    if left_shift < 1:
        raise Decline(f"Its scale, times beta, is {scale:.4g}, which is too small for TFLite's kernel.")
    distances, farthest = np.arange(-256, 1), (31 << 26) >> left_shift
    scaled = _times(np.maximum(distances, -farthest) << left_shift, int(factor.multipliers[0]))
    return np.where(distances >= -farthest, _fixed_exp(scaled), 0)


def _rounded_shift(x: Term, places: Term | int) -> Term:
    return shifted_right(x, places, rounding=True)


def _product(x: Term, y: Term | int) -> Term:
    """With 31 bits after the point."""
    other = y.value if isinstance(y, Term) else constant(np.full((1,) * x.value.rank, y), "i32")
    return Term(x.b, x.b.tosa("mul", x.value, other, constant([31], "i8")))


def _table(codes: Value, entries: Array, b: Builder) -> Term:
    """TOSA interpolates between the 513 entries, and gives 7 more bits than they have."""
    return Term(b, b.tosa("table", codes, constant(entries, "i16"), dtype="i32"))


def _wide_lookup(b: Builder, distances: Value, entries: Array) -> Term:
    """A TOSA table has 16 bits, so the 31 of each entry are looked up in three pieces."""
    places = rescale(b, distances, Factor.of(128), "i16")  # each falls on an entry, so nothing is interpolated
    entries = np.pad(entries, (0, 513 - len(entries)), "edge")
    low, middle, high = (_table(places, entries >> piece * _PIECE_BITS & 2**_PIECE_BITS - 1, b) for piece in range(3))
    upper = high.apply("logical_left_shift", 2 * _PIECE_BITS - 7) + middle.apply("logical_left_shift", _PIECE_BITS - 7)
    return upper + shifted_right(low, 7)


def _reciprocal(half: Term) -> Term:
    """1 / (2 * half), for a half from 1/2 to 1, by three of Newton's steps. Those have 29 bits after the point."""
    guess = _product(half, _fraction(-32 / 17, 29)) + _fraction(48 / 17, 29)
    for _ in range(3):
        guess = guess + _product(guess, 2**29 - _product(half, guess)).apply("logical_left_shift", 2)
    return guess + guess.apply("minimum", _UNITY - guess)  # doubled, short of overflowing


def _below_maximum(b: Builder, x: Value) -> Value:
    codes = signed(b, x)
    largest = reduce_over(b, "max", codes, [x.rank - 1])
    return b.apply("sub", rescale(b, codes, ONE, "i32"), rescale(b, largest, ONE, "i32"))


def _row_sums(x: Term) -> Term:
    return Term(x.b, reduce_over(x.b, "sum", x.value, [x.value.rank - 1]))


def _scale_times_beta(op: Op) -> float:
    return float(Grid.of(op.inputs[0]).scale) * float(np.float32(op.attrs.get("beta", 1)))


@quantized_rule("softmax")
def lower_8_bit_softmax(op: Op, b: Builder) -> Value | None:
    """A code lies at most 255 below its row's maximum, so the exponentials are a table. Their sum is shifted until its
    highest bit is set, Newton's method gives its reciprocal, and a shift undoes the first one. All is in integers."""
    if op.inputs[0].dtype == "i16":
        return None
    grid, entries = Grid.of(op.output), _exponentials(_scale_times_beta(op))
    bits = 8 if grid.dtype == "i8" else 16
    b.say(
        f"One code below the maximum stands for {-_scale_times_beta(op):.4g}, and its exponential is "
        f"{entries[-2]} / 2^31. The result counts in steps of 1 / {2**bits}."
    )
    powers = _wide_lookup(b, _below_maximum(b, op.inputs[0]), entries)
    terms = _rounded_shift(powers, 12)
    if bits == 8 and terms.value.shape[-1] >= 2**12:  # the sum could pass 32 bits, long after every share has become 0
        total = saturated(_row_sums(shifted_right(terms, 10)), _row_sums(terms.apply("bitwise_and", 2**10 - 1)), 10)
    else:
        total = _row_sums(terms)
    headroom = total.apply("clz")
    shares = _product(powers, _reciprocal(total.apply("logical_left_shift", headroom - 1)))
    steps = _rounded_shift(shifted_right(shares, 4), (39 - bits) - headroom)
    return stored_as(b, rescale(b, (steps + grid.lowest).value, ONE, grid.dtype), op.output)


def _sampled(function: Callable[[Array], Array], low: float, high: float) -> Array:
    """TFLite's 513 entries for a function from 0 to 1. Each moves by half the error at its interval's middle."""
    starts = low + np.arange(513) * (high - low) / 512
    ends, middles = function(starts) * 2**15, function(starts[:-1] + (high - low) / 1024) * 2**15
    errors = rounded((ends[1:] + rounded(ends[:-1])) / 2) - rounded(middles)
    return np.asarray(np.clip(rounded(ends) - np.append(rounded(errors / 2), 0), 0, 2**15 - 1))


@quantized_rule("softmax")
def lower_16_bit_softmax(op: Op, b: Builder) -> Value:
    """TFLite's int16 softmax interpolates in two tables of 513 entries, as TOSA's table op does. One is exp from -10 to
    0, and the other is 1 / x from 1 to 2, for the sum once it has been shifted into that range."""
    factor = Factor.of(float(np.float32(_scale_times_beta(op))) / (10 / 65535))
    b.say(f"Each distance below the maximum is multiplied by {factor}, so that -65535 stands for -10.")

    def interpolated(x: Term, entries: Array) -> Term:
        return _rounded_shift(_table(rescale(b, x.value, ONE, "i16"), entries, b), 7)

    distances = Term(b, rescale(b, _below_maximum(b, op.inputs[0]), factor, "i32"))
    powers = interpolated(distances + 32767, _sampled(np.exp, -10, 0))
    total = _row_sums(powers)
    headroom = total.apply("clz")
    from_1_to_2 = _rounded_shift(total.apply("logical_left_shift", headroom - 1), 14)
    inverse = interpolated(from_1_to_2 - 3 * 2**15, _sampled(np.reciprocal, 1, 2))
    return rescale(b, _rounded_shift(powers * inverse, 31 - headroom).value, ONE, "i16")
