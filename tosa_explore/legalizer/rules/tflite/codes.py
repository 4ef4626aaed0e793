"""The integer codes of a quantized tensor, as TOSA's signed types hold them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ....dialects import UNSIGNED
from ....ir import Array, Op, Quantization, Type, Value, constant, dtypes
from ...builder import Builder
from ...rule import Decline
from .fixed_point import ONE, Factor, Rounding, rescale, rounded
from .floats import activation_range

UINT8_OFFSET = 128
"""A uint8 code stands in TOSA as the int8 that is this much less, and so does its zero point."""


@dataclass(frozen=True)
class Grid:
    """The quantization of an activation or a weight, for codes of a signed type."""

    dtype: str
    scales: Array
    """In f32, as TFLite holds them."""
    zero_point: int

    @classmethod
    def of(cls, value: Value) -> "Grid":
        found = quantization_of(value)
        if value.dtype not in ("i8", "ui8", "i16"):
            raise Decline(f"TFLite has no kernel for codes of {value.dtype} here.")
        if len(set(found.zero_points)) > 1:
            raise Decline("Its channels have different zero points, and a TOSA op takes only one.")
        dtype, zero_point = value.dtype, found.zero_points[0]
        if dtype == "ui8":
            dtype, zero_point = "i8", zero_point - UINT8_OFFSET
        grid = cls(dtype, np.array(found.scales, np.float32), zero_point)
        if not grid.lowest <= zero_point <= grid.highest:
            raise Decline(f"Its zero point {found.zero_points[0]} is not a number that {value.dtype} can hold.")
        return grid

    @property
    def scale(self) -> np.float32:
        if len(self.scales) > 1:
            raise Decline("It has a scale for each channel, which TFLite allows only for weights.")
        return np.float32(self.scales[0])

    @property
    def lowest(self) -> int:
        return int(np.iinfo(dtypes.to_numpy(self.dtype)).min)

    @property
    def highest(self) -> int:
        return int(np.iinfo(dtypes.to_numpy(self.dtype)).max)

    def code_for(self, real: float) -> int:
        nearest = self.zero_point + rounded(np.float32(real) / self.scale)
        return int(np.clip(nearest, self.lowest, self.highest))


def quantization_of(value: Value) -> Quantization:
    found = value.type.quantization
    if found is None:
        raise Decline(f"Its {value.type} tensor is not quantized, although others are.")
    if not all(0 < scale < np.inf for scale in found.scales):
        raise Decline(f"Its {value.type} tensor has a scale that is not a positive number.")
    return found


def signed(b: Builder, x: Value) -> Value:
    """The codes of an operand. Between two quantized ops, uint8 codes never come about."""
    if x.dtype != "ui8":
        return x
    if x.data is not None:
        return constant(x.data.astype(np.int16) - UINT8_OFFSET, "i8")
    if source := b.source(x, UNSIGNED):
        return source.inputs[0]
    return rescale(b, x, ONE, "i8", input_zp=UINT8_OFFSET)


def stored_as(b: Builder, codes: Value, result: Value) -> Value:
    """Signed codes in the type of an op's result."""
    if result.dtype != "ui8":
        return codes
    b.say(f"TOSA's integers are signed, so each uint8 code and zero point is held as {UINT8_OFFSET} less.")
    return b.add(UNSIGNED, [codes], Type(codes.shape, "ui8"))


def centred(b: Builder, x: Value, factor: Factor = ONE) -> Value:
    """An operand's distance from its zero point, as i32, times a factor."""
    grid = Grid.of(x)
    if grid.dtype == "i8" or not grid.zero_point:
        return rescale(b, signed(b, x), factor, "i32", input_zp=grid.zero_point)
    return rescale(b, b.apply("sub", b.cast(x, "i32"), grid.zero_point), factor, "i32")


def clamped(b: Builder, codes: Value, low: int, high: int) -> Value:
    limits = np.iinfo(dtypes.to_numpy(codes.dtype))
    if (low, high) == (limits.min, limits.max):
        return codes
    return b.tosa("clamp", codes, min_val=low, max_val=high, nan_mode="PROPAGATE")


def activated(b: Builder, op: Op, codes: Value) -> Value:
    """The op's result, once its fused activation has been applied to these codes."""
    grid, name = Grid.of(op.output), op.attrs.get("fused_activation_function", "NONE")
    low, high = map(grid.code_for, activation_range(op))
    limited = clamped(b, codes, low, high)
    if limited is not codes:
        b.say(f"The fused {name} is a clamp from the code {low} to {high}.")
    elif name != "NONE":
        b.say(f"The fused {name} needs no op, because no code stands for a number outside its range.")
    return stored_as(b, b.reshape(limited, op.output.shape), op.output)


def requantized(
    b: Builder, op: Op, x: Value, factor: Factor, largest: ArrayLike, rounding: Rounding = "DOUBLE_ROUND"
) -> Value:
    """The op's result, from wide integers whose size is at most `largest`, and the factor that makes them its codes."""
    grid = Grid.of(op.output)
    if x.dtype == "i32" and np.any((np.asarray(largest) >= factor.limits) & (factor.shifts < 32)):
        b.say("Its operand is first clamped to the range on which TOSA defines a rescale. Beyond it, codes saturate.")
        x = b.apply("minimum", b.apply("maximum", x, -factor.limits), factor.limits - 1)
    if grid.dtype == "i8" or not grid.zero_point:
        return activated(b, op, rescale(b, x, factor, grid.dtype, output_zp=grid.zero_point, rounding=rounding))
    return from_centred(b, op, rescale(b, x, factor, "i32", rounding=rounding))


def from_centred(b: Builder, op: Op, steps: Value) -> Value:
    """The op's result, from its distance to its zero point as i32, which must be below 2^29."""
    grid = Grid.of(op.output)
    if grid.dtype == "i8" or not grid.zero_point:
        return requantized(b, op, steps, ONE, largest=0)
    return activated(b, op, rescale(b, b.apply("add", steps, grid.zero_point), ONE, grid.dtype))
