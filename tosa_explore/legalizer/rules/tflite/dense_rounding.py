"""TFLite's fully connected layer multiplies its sums by an f64, and rounds halves away from zero."""

import numpy as np

from ....ir import Array, Value, constant
from ....runtime.elements import scale32
from ...builder import Builder, zero
from ...formulas import Term, where
from .codes import Grid
from .fixed_point import Factor, rounded, shifted_right


def matching_factor(real: Array, grid: Grid) -> Factor | None:
    """A factor for which one rounding gives TFLite's code for every sum, if 31 bits are enough for that.

    Both only ever rise with the sum, so it is enough to try the sums on each side of every half.
    """
    halves = (np.arange(grid.lowest, grid.highest) - grid.zero_point + 0.5)[:, None] / real
    sums = np.clip(np.concatenate([np.floor(halves) + step for step in (-1, 0, 1)]), -(2**31), 2**31 - 1)
    wanted, nearest = rounded(sums * real), Factor.of(real)
    multipliers, unsettled = nearest.multipliers.copy(), np.arange(len(real))
    for change in (0, 1, -1):
        multipliers[unsettled] = np.clip(nearest.multipliers[unsettled] + change, 0, 2**31 - 1)
        found = scale32(sums[:, unsettled].astype(np.int64), multipliers[unsettled], nearest.shifts[unsettled])
        unsettled = unsettled[(found != wanted[:, unsettled]).any(axis=0)]
    return None if unsettled.size else Factor(multipliers, nearest.shifts)


def scaled_with_62_bits(b: Builder, sums: Value, real: Array, grid: Grid) -> Value:
    """The i32 sums times the factor, rounded. The multiplier is cut into two of 31 bits."""
    fractions, exponents = np.frexp(real)
    fractions = np.where(exponents < -31, 0, fractions)  # every sum then gives less than half a code
    raised = np.maximum(exponents + 1, 0)  # so that the last shift is by 1 or more
    high = np.floor(fractions * 2**31)
    low = np.minimum((fractions * 2**31 - high) * 2**31 + 2**8, 2**31 - 1)  # so that what f64 rounds to a half is one

    def product(x: Term, multipliers: Array, shift: int) -> Term:
        factors = constant(multipliers.astype(np.int64).astype(np.int32).reshape(1, 1, 1, -1))
        return Term(b, b.tosa("mul", x.value, factors, constant([shift], "i8") if shift else zero("i8")))

    saturating = np.minimum(np.ceil((grid.highest - grid.lowest + 1) / real), (2**31 - 1) >> raised)
    size = abs(Term(b, sums).apply("maximum", 1 - 2**31)).apply("minimum", saturating)
    size = size.apply("logical_left_shift", raised) if raised.any() else size
    left_over = shifted_right(product(size, 2 * high, 0), 2) + product(size, low, 32) + 2
    whole = product(size, high, 31) + shifted_right(left_over, 30)
    steps = shifted_right(whole, np.minimum(raised - exponents, 31), rounding=True)
    return where(Term(b, sums) < 0, -steps, steps).value
