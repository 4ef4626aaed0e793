"""A quantized function of one operand has so few inputs that LiteRT can be asked for every result."""

from dataclasses import replace

import numpy as np

from .... import reference
from ....ir import Array, Op, Value, constant, dtypes
from ....runtime.elements import scale32
from ...builder import Builder
from ...rule import Decline
from ..gathers import gather
from .codes import UINT8_OFFSET, Grid, clamped, signed, stored_as
from .declaring import quantized_rule
from .fixed_point import Factor, rescale

_FUNCTIONS = """
    abs ceil cos elu exp floor gelu hard_swish leaky_relu log logistic neg quantize relu relu6 relu_0_to_1 relu_n1_to_1
    round rsqrt sin sqrt square tanh
"""


def _every_result(op: Op, x: Value, codes: Array) -> Array:
    """As signed codes. Where TFLite refuses negative numbers, they give what zero does."""
    operand, result = (Value(each.type.with_dims(codes.shape)) for each in (x, op.output))
    probe = replace(op, inputs=(operand,), outputs=(result,), attrs={**op.attrs, "axis": 0})

    def evaluated(signed_codes: Array) -> Array:
        stored = signed_codes + UINT8_OFFSET if x.dtype == "ui8" else signed_codes
        found = reference.evaluate(probe, [stored.astype(dtypes.to_numpy(x.dtype))])[0].astype(np.int64)
        return found - UINT8_OFFSET if result.dtype == "ui8" else found

    try:
        return evaluated(np.maximum(codes, Grid.of(x).zero_point) if op.kind in ("rsqrt", "sqrt") else codes)
    except reference.Rejected as error:
        raise Decline(f"TFLite cannot compute it. {error}") from error


def _as_rescale(b: Builder, x: Value, codes: Array, table: Array, result: Grid) -> Value | None:
    """A rescale and a clamp, if they give the whole table."""
    data = Grid.of(x)
    factor, low, high = Factor.of(float(data.scale) / float(result.scale)), int(table.min()), int(table.max())
    if any(grid.dtype != "i8" and grid.zero_point for grid in (data, result)) or factor.shifts[0] < 17:
        return None
    scaled = scale32(codes - data.zero_point, factor.multipliers, factor.shifts, twice=True) + result.zero_point
    if not np.array_equal(np.clip(scaled, low, high), table):
        return None
    y = signed(b, x)
    if (data.dtype, data.scale, data.zero_point) != (result.dtype, result.scale, result.zero_point):
        b.say(
            f"For every code, it is a rescale by {factor} from the zero point {data.zero_point} to {result.zero_point}."
        )
        y = rescale(b, y, factor, result.dtype, data.zero_point, result.zero_point)
    if np.array_equal(np.clip(scaled, result.lowest, result.highest), table):
        return y
    b.say(f"The codes are clamped from {low} to {high}.")
    return clamped(b, y, low, high)


def looked_up(b: Builder, op: Op, x: Value) -> Value:
    """The signed codes that a one-operand op gives for `x`."""
    data, result = Grid.of(x), Grid.of(op.output)
    codes = np.arange(data.lowest, data.highest + 1)
    table = _every_result(op, x, codes)
    if simpler := _as_rescale(b, x, codes, table, result):
        return simpler
    sample = len(codes) * 5 // 8
    b.say(
        f"The table has {len(table):,} entries. For example, the code {codes[sample]} stands for "
        f"{(codes[sample] - data.zero_point) * data.scale:.4g}, and gives the code {table[sample]}, which stands for "
        f"{(table[sample] - result.zero_point) * result.scale:.4g}."
    )
    if data.dtype == result.dtype == "i8":
        return b.tosa("table", signed(b, x), constant(table, "i8"))
    b.say("TOSA's table op would interpolate between 513 entries, so a gather reads this one.")
    return gather(b, constant(table, result.dtype), b.apply("sub", b.cast(signed(b, x), "i32"), data.lowest), 0)


@quantized_rule(_FUNCTIONS)
def lower_to_lookup(op: Op, b: Builder) -> Value | None:
    """An int8 operand has only 256 codes, so any function of it is a table. The table is made by running TFLite's own
    kernel on every code. Where a rescale or a clamp gives the same table, that is used in its place."""
    if dtypes.is_float(op.inputs[0].dtype):
        return None
    return stored_as(b, looked_up(b, op, op.inputs[0]), op.output)
