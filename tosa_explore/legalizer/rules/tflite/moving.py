"""Quantized ops that move or choose codes, and compute none."""

from dataclasses import replace

import numpy as np

from ....dialects import UNSIGNED, Trait, names_with, row_of
from ....ir import Op, Value, constant
from ...builder import Builder, ints
from ...rule import rule
from ..resizing import nearest_resize
from .codes import UINT8_OFFSET, Grid, activated, signed, stored_as
from .declaring import quantized_rule
from .fixed_point import ONE, rescale
from .floats import as_one_op
from .lookups import looked_up

_CHOOSING = ("arg_max", "arg_min", "reduce_max", "reduce_min", "topk_v2")
_SCALE_BLIND = ("cast", "scatter_nd")


def _signed_operands(op: Op, b: Builder) -> list[Value]:
    return [signed(b, value) if value.type.quantization else value for value in op.inputs]


@quantized_rule("pad space_to_batch_nd")
def pad_with_zero_point(op: Op, b: Builder) -> Value:
    """Padding must stand for 0, so it holds the zero point and not the code 0."""
    x, zero_point = op.inputs[0], Grid.of(op.output).zero_point
    pads = ints(op.inputs[-1], "padding")
    if op.kind == "space_to_batch_nd":
        pads = [0, 0, *pads] + [0] * (2 * x.rank - 2 - len(pads))
    codes = signed(b, x)
    codes = b.pad(codes, pads, constant([zero_point], codes.dtype))
    b.say(f"The code for 0 is {zero_point}.")
    if op.kind == "space_to_batch_nd":
        no_pads = constant(np.zeros(op.inputs[2].shape), "i32")
        [codes] = as_one_op(op, [codes, op.inputs[1], no_pads], b, codes=True)
    return stored_as(b, codes, op.output)


@quantized_rule("concatenation")
def join_on_one_grid(op: Op, b: Builder) -> Value | None:
    """Codes can be joined only if they stand for the same numbers. Each operand with another scale or zero point is
    first put on the result's grid."""
    wanted = op.output.type.quantization
    if all(value.type.quantization == wanted for value in op.inputs):
        return None

    def on_the_grid(x: Value) -> Value:
        if x.type.quantization == wanted:
            return signed(b, x)
        return looked_up(b, op if x.dtype == "ui8" else replace(op, name="tfl.quantize", attrs={}), x)

    return activated(b, op, b.concat([on_the_grid(x) for x in op.inputs], op.attrs["axis"] % op.output.rank))


@quantized_rule("resize_nearest_neighbor", "housekeeping")
def resize_codes(op: Op, b: Builder) -> Value:
    """A nearest resize only copies codes, so their scale does not matter."""
    return stored_as(b, nearest_resize(op, signed(b, op.inputs[0]), b), op.output)


@quantized_rule("maximum minimum", "lowering")
def choose_code(op: Op, b: Builder) -> Value:
    """A larger code stands for a larger number, so the codes themselves are compared. TOSA does that only in i32."""
    x, y = _signed_operands(op, b)
    return stored_as(b, b.cast(b.apply(op.kind, b.cast(x, "i32"), b.cast(y, "i32")), x.dtype), op.output)


@quantized_rule(_SCALE_BLIND, "housekeeping")
def ignore_scale(op: Op, b: Builder) -> Value:
    """TFLite's kernel for this op takes no notice of a scale or a zero point. Its codes are plain integers."""
    return as_one_op(op, op.inputs, b)[0]


@quantized_rule([*names_with(Trait.MOVES, "tfl"), *_CHOOSING], "housekeeping")
def move_codes(op: Op, b: Builder) -> list[Value]:
    """An op that only moves or chooses elements does the same to codes as to the numbers that they stand for."""
    results = as_one_op(op, _signed_operands(op, b), b, codes=True)
    if op.kind == "concatenation":
        return [activated(b, op, results[0])]
    return [stored_as(b, codes, value) for codes, value in zip(results, op.outputs)]


@rule(UNSIGNED, "repair")
def restore_unsigned(op: Op, b: Builder) -> Value | None:
    """uint8 codes are held as int8 between quantized ops. They become uint8 again where anything else reads them."""
    users = b.graph.users(op.output)
    only_quantized = all(
        user.dialect == "tfl" and row_of(user).pure and user.kind not in _SCALE_BLIND for user in users
    )
    if only_quantized and len(users) == b.graph.use_count(op.output):
        return None
    return rescale(b, op.inputs[0], ONE, "ui8", output_zp=UINT8_OFFSET)
