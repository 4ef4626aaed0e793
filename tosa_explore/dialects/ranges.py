"""Formulas for the least and the greatest number that an op can give. Each row names one."""

import math
from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from ..ir import Op, dtypes
from . import sums


class Range(NamedTuple):
    low: float
    high: float

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    def made_whole(self) -> "Range":
        return Range(float(np.floor(float(self.low))), float(np.ceil(float(self.high))))

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high


ANYTHING = Range(-math.inf, math.inf)
Formula = Callable[..., Range]
"""Takes the op, and then the range of each operand."""


def of_type(dtype: str) -> Range:
    if dtype == "i1":
        return Range(0, 1)
    if dtype == "f16":  # an infinity has no integer, and ranges are wanted only for integers
        return Range(-65504, 65504)
    if dtypes.is_numeric(dtype) and dtypes.to_numpy(dtype).kind in "iu":
        limits = np.iinfo(dtypes.to_numpy(dtype))
        return Range(float(limits.min), float(limits.max))
    return ANYTHING


def spanning(numbers: Iterable[float]) -> Range:
    listed = list(numbers)
    return ANYTHING if any(map(math.isnan, listed)) else Range(min(listed), max(listed))


def anything(op: Op, *operands: Range) -> Range:
    """The formula that is always safe."""
    return ANYTHING


def between(low: float, high: float) -> Formula:
    return lambda op, *operands: Range(low, high)


def monotonic(function: Callable[..., float]) -> Formula:
    """For a function that only rises or only falls in each operand, while the others stay put."""
    return lambda op, *operands: spanning(function(*corner) for corner in product(*operands))


def among_operands(op: Op, *operands: Range) -> Range:
    """For an op that picks or blends its data, and perhaps pads it with zeros."""
    data_types = (op.inputs[0].dtype, op.output.dtype)
    data = [operand for value, operand in zip(op.inputs, operands) if value.dtype in data_types]
    return spanning([0, *(end for operand in data for end in operand)])


def of_first_operand(op: Op, x: Range, *_: Range) -> Range:
    """For an op that rearranges its first operand, where the others only say how."""
    return x


def added(op: Op, *terms: Range) -> Range:
    return spanning(map(sum, zip(*terms)))


def _sum_of(count: int, term: Range) -> Range:
    return spanning([0, count * term.low, count * term.high])


def summed(op: Op, x: Range, *_: Range) -> Range:
    return _sum_of(sums.of_reduction(op), x)


def summed_along_axis(op: Op, x: Range, axis: Range) -> Range:
    return _sum_of(sums.along_axis(op), x)


def einsum(op: Op, *operands: Range) -> Range:
    return summed(op, *operands) if len(operands) == 1 else ANYTHING


def scattered(op: Op, indices: Range, updates: Range, shape: Range) -> Range:
    return _sum_of(op.inputs[0].size, updates)


def absolute(op: Op, x: Range) -> Range:
    return Range(0, x.size)


def square(op: Op, x: Range) -> Range:
    return Range(0, x.size * x.size)


def squared_difference(op: Op, x: Range, y: Range) -> Range:
    return square(op, Range(0, x.size + y.size))


def quotient(op: Op, x: Range, y: Range) -> Range:
    if y.low > 0 or y.high < 0:
        return monotonic(lambda dividend, divisor: dividend / divisor)(op, x, y).made_whole()
    if dtypes.is_float(op.output.dtype):
        return ANYTHING
    return spanning([0, *x]) if y.low == 0 else Range(-x.size, x.size)


def remainder(op: Op, x: Range, y: Range) -> Range:
    return spanning([0, *y])


def power(op: Op, x: Range, y: Range) -> Range:
    if y.low < 0 or y.high > 64 or (x.size > 2**15 and y.high > 1):
        return ANYTHING
    size = max(x.size, 1) ** y.high
    return Range(-size, size)


def bitwise(op: Op, x: Range, y: Range) -> Range:
    bits = int(max(x.high, y.high, -1 - x.low, -1 - y.low)).bit_length()
    return Range(0 if min(x.low, y.low) >= 0 else -(2**bits), 2**bits - 1)


def masked(op: Op, x: Range, y: Range) -> Range:
    masks = [operand.high for operand in (x, y) if operand.low >= 0]
    return Range(0, min(masks)) if masks else bitwise(op, x, y)


def rounded(op: Op, x: Range) -> Range:
    return ANYTHING if op.output.dtype == "i1" else x.made_whole()


def widened(op: Op, carrier: Range) -> Range:
    """An unsigned value has its carrier's bits, and not its carrier's number."""
    return carrier.made_whole() if op.output.dtype == "i64" else ANYTHING


def position(op: Op, *operands: Range) -> Range:
    return Range(0, max(op.inputs[0].shape))


def data_or_position(op: Op, x: Range, *_: Range) -> Range:
    """For an op that gives some of its data, and where it found them."""
    return spanning([*x, *position(op)])


def bucket(op: Op, x: Range) -> Range:
    return Range(0, len(op.attrs.get("boundaries", ())))


clipped = monotonic(lambda x, low, high: max(min(x, high), low))
shifted_left = monotonic(lambda x, shift: x * 2 ** min(max(shift, 0), 63))
shifted_right = monotonic(lambda x, shift: int(x) >> int(min(max(shift, 0), 63)))
