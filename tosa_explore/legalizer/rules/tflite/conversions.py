"""Between floats and codes."""

import numpy as np

from ....dialects.tfl.quantized import APPROXIMATED, is_approximated
from ....dialects.tfl.table import ROWS
from ....ir import Op, Type, Value, constant, dtypes
from ...builder import Builder
from ...formulas import Term
from ...rule import Decline, rule
from ..elementwise import truncated
from .codes import quantization_of, signed
from .declaring import note_kernel_fault, quantized_rule


@rule("tfl.quantize", "quantization", early=True)
def lower_quantize(op: Op, b: Builder) -> Value | None:
    """A float is divided by the scale and rounded, and the zero point is added. TFLite rounds halves away from zero,
    which is trunc(2x) - trunc(x), while TOSA's cast rounds them to even. Out of range, it saturates."""
    x = op.inputs[0]
    if not dtypes.is_float(x.dtype):
        return None
    grid, limits = quantization_of(op.output), np.iinfo(dtypes.to_numpy(op.output.dtype))
    b.say(f"The result has {grid}.")
    scales, zero_points = grid.against(x.rank)
    steps = Term(b, b.tf("RealDiv", b.widened(x), constant(scales, "f32")))
    steps = steps.apply("maximum", limits.min - zero_points).apply("minimum", limits.max - zero_points)
    nearest = Term(b, truncated(b, (steps * 2).value)) - truncated(b, steps.value) + zero_points
    return b.tf("Cast", b.cast(nearest.value, "i32"), dtype=op.output.dtype)


@rule("tfl.dequantize", "quantization")
def lower_dequantize(op: Op, b: Builder) -> Value:
    """A code q stands for (q - zero point) * scale. The difference is exact in f32, so only the product is rounded."""
    x = op.inputs[0]
    if dtypes.is_float(x.dtype):
        return b.cast(x, op.output.dtype)
    grid = quantization_of(x)
    b.say(f"The operand has {grid}.")
    scales, zero_points = grid.against(x.rank)
    codes = signed(b, x)
    offset = np.iinfo(dtypes.to_numpy(x.dtype)).min - np.iinfo(dtypes.to_numpy(codes.dtype)).min
    steps = Term(b, b.tf("Cast", codes, dtype="f32")) - (zero_points - offset)
    return (steps * scales).to(op.output.dtype)


@rule([f"tfl.{kind}" for kind in APPROXIMATED], "quantization", early=True)
def work_in_floats(op: Op, b: Builder) -> Value | None:
    """TFLite's kernel for this op approximates it in a way of its own. Here its codes become floats, and the float
    result is quantized again."""
    if not is_approximated(op) or (op.kind, op.output.dtype) == ("resize_bilinear", "i16"):
        return None
    b.note("approximated", f"This {op.kind} works in floats, so an element can be 1 code away from TFLite's.")
    note_kernel_fault(op, b)
    floats = [b.add("tfl.dequantize", [x], Type(x.shape, "f32")) if x.type.quantization else x for x in op.inputs]
    return b.add("tfl.quantize", [b.add(op.name, floats, Type(op.output.shape, "f32"), **op.attrs)], op.output.type)


@quantized_rule(kind for kind, row in ROWS.items() if row.pure)
def decline_other_quantized_ops(op: Op, b: Builder) -> None:
    """Every other rule has been tried."""
    raise Decline("It is quantized, and only its float form converts. Keep this layer in floats when you quantize.")
