"""Integer arithmetic in place of a real factor, as TFLite does it and as TOSA's rescale does."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ....ir import Array, Value, constant
from ...builder import Builder
from ...formulas import Operand, Term
from ...rule import Decline

Rounding = Literal["SINGLE_ROUND", "DOUBLE_ROUND"]
_SHIFTS = range(2, 63)


def rounded(x: ArrayLike) -> Array:
    """With halves away from zero, as TFLite rounds."""
    return np.asarray(np.copysign(np.floor(np.abs(np.asarray(x, np.float64)) + 0.5), x))


def shifted_right(x: Term, places: Operand, rounding: bool = False) -> Term:
    return x.apply("arithmetic_right_shift", places, round=rounding)


def saturated(high: Term, low: Term, bits: int) -> Term:
    """high * 2^bits + low, or about the nearest i32 if that has more than 32 bits."""
    most = 2 ** (31 - bits)
    upper = (high + shifted_right(low, bits)).apply("maximum", -most).apply("minimum", most - 1)
    return upper.apply("logical_left_shift", bits) + low.apply("bitwise_and", 2**bits - 1)


class Factor(NamedTuple):
    """The real number multiplier / 2^shift, for the whole tensor or for each channel."""

    multipliers: Array
    shifts: Array

    @classmethod
    def of(cls, real: ArrayLike, longest_shift: int = _SHIFTS[-1]) -> "Factor":
        """With a multiplier of 31 bits. TFLite's convolutions take a factor below 2^-32 as zero."""
        fractions, exponents = np.frexp(np.asarray(real, np.float64).reshape(-1))
        multipliers, shifts = np.floor(fractions * 2**31 + 0.5).astype(np.int64), 31 - exponents.astype(np.int64)
        carried = multipliers == 2**31
        multipliers, shifts = np.where(carried, 2**30, multipliers), np.where(carried, shifts - 1, shifts)
        vanishes = shifts > longest_shift
        return cls(np.where(vanishes, 0, multipliers), np.where(vanishes, _SHIFTS[-1], shifts))

    def in_16_bits(self) -> "Factor":
        """For sums of 48 bits, whose products with a 31-bit multiplier would not fit 64."""
        return Factor(np.minimum((self.multipliers + 2**15) >> 16, 2**15 - 1), self.shifts - 16)

    @property
    def limits(self) -> Array:
        """TOSA defines a rescale of i32 only from minus this to just below it. The result is then beyond 2^29."""
        return np.asarray(1 << (np.minimum(self.shifts, 32).clip(min=1) - 1))

    def raised(self) -> "Factor":
        """By the least amount. If it was a power of two, one rounding then takes halves away from zero, and not up."""
        return Factor(self.multipliers + 1, self.shifts)

    def __str__(self) -> str:
        return f"{self.multipliers[0]} / 2^{self.shifts[0]}"


def rescale(
    b: Builder,
    x: Value,
    factor: Factor,
    dtype: str,
    input_zp: int = 0,
    output_zp: int = 0,
    rounding: Rounding = "DOUBLE_ROUND",
) -> Value:
    """(x - input_zp) * factor + output_zp, saturated to `dtype`. Sums of 48 bits take the factor in 16."""
    wide = x.dtype == "i48"
    factor = factor.in_16_bits() if wide else factor
    if factor.shifts.min() not in _SHIFTS or factor.multipliers.min() < 0:
        raise Decline(f"Its scales give the factor {factor}, which TOSA's rescale cannot apply.")
    if wide or factor.shifts.max() <= 31:  # then there is no second rounding
        rounding = "SINGLE_ROUND"
    unsigned = [each.startswith("u") for each in (x.dtype, dtype)]
    return b.tosa(
        "rescale",
        x,
        constant(factor.multipliers, "i16" if wide else "i32"),
        constant(factor.shifts, "i8"),
        _zero_point(input_zp, x.dtype),
        _zero_point(output_zp, dtype),
        dtype=dtype,
        scale32=not wide,
        rounding_mode=rounding,
        per_channel=len(factor.shifts) > 1,
        input_unsigned=unsigned[0],
        output_unsigned=unsigned[1],
    )


def _zero_point(number: int, dtype: str) -> Value:
    """An unsigned one is written as the signed number with the same bits."""
    if dtype == "ui8":
        return constant(np.array([number], np.uint8).view(np.int8))
    return constant([number], dtype)


ONE = Factor.of(1)
