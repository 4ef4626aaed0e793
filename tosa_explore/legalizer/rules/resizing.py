"""Image resizing, in each of TensorFlow's three conventions."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ... import oracle
from ...ir import Array, Op, Type, Value, constant
from ...verifier.level import MAX_SCALE
from ..builder import Builder, shape_operand
from ..rule import Decline, rule
from .gathers import gather


def _sampling(op: Op, size: int, out: int) -> tuple[int, int, int]:
    """Output i samples the input at (i * down + offset) / up. Returns up, down and offset."""
    if op.attrs.get("align_corners") and out > 1:
        numbers = (out - 1, size - 1, 0)
    elif op.attrs.get("half_pixel_centers"):
        numbers = (2 * out, 2 * size, size - out)
    else:  # TensorFlow's nearest neighbour rounds down here, and TOSA's to the nearest, hence half a cell less
        numbers = (2 * out, 2 * size, -out * (op.kind == "ResizeNearestNeighbor"))
    up, down, offset = (number // math.gcd(*numbers) for number in numbers)
    return up, down, offset


def _resize(b: Builder, op: Op, x: Value, mode: str) -> Value | None:
    """One resize op, if TOSA's limits allow this scale."""
    axes = [(size, out, *_sampling(op, size, out)) for size, out in zip(x.shape[1:3], op.output.shape[1:3])]
    scale = [number for _, _, up, down, _ in axes for number in (up, down)]
    borders = [(out - 1) * down + offset - (size - 1) * up for size, out, up, down, offset in axes]
    if all(up <= MAX_SCALE * down for _, _, up, down, _ in axes):
        with suppress(Decline):
            result = b.tosa("resize", x, *map(shape_operand, (scale, [axis[4] for axis in axes], borders)), mode=mode)
            b.say(f"{x.type} goes to {result.type} by the scales {scale[0]}/{scale[1]} and {scale[2]}/{scale[3]}.")
            return result
    return None


def _picked_by_tensorflow(op: Op, size: int, out: int) -> Array:
    """Which cell each output takes. TensorFlow works in f32, so near a tie only it can say."""
    cells, target = constant(np.arange(size).reshape(1, size, 1, 1), "i32"), constant([out, 1], "i32")
    probe = replace(op, inputs=(cells, target), outputs=(Value(Type((1, out, 1, 1), "i32")),))
    return oracle.evaluate(probe, [np.asarray(value.data) for value in probe.inputs])[0].ravel()


@rule("ResizeNearestNeighbor")
def lower_nearest_resize(op: Op, b: Builder) -> Value:
    """TOSA's resize takes exact fractions. Where those would pick another cell than TensorFlow's floats do, or exceed
    TOSA's limits, the cells are gathered by index."""
    x, same = op.inputs[0], True
    picks = [_picked_by_tensorflow(op, *pair) for pair in zip(x.shape[1:3], op.output.shape[1:3])]
    for size, cells in zip(x.shape[1:3], picks):
        up, down, offset = _sampling(op, size, len(cells))
        nearest = (2 * (np.arange(len(cells)) * down + offset) + up) // (2 * up)
        same &= np.array_equal(nearest.clip(0, size - 1), cells)
    if same and (resized := _resize(b, op, x, "NEAREST_NEIGHBOR")):
        return resized
    return gather(b, gather(b, x, constant(picks[0], "i32"), 1), constant(picks[1], "i32"), 2)


@rule("ResizeBilinear")
def lower_bilinear_resize(op: Op, b: Builder) -> Value:
    """TOSA's resize takes exact fractions. Past its limits, each axis gathers its two neighbours and blends them."""
    x = b.cast(op.inputs[0], "f32")
    if resized := _resize(b, op, x, "BILINEAR"):
        return resized
    for axis in (1, 2):
        size, out = x.shape[axis], op.output.shape[axis]
        up, down, offset = _sampling(op, size, out)
        cells, parts = np.divmod(np.arange(out) * down + offset, up)
        near, far = (gather(b, x, constant(each.clip(0, size - 1), "i32"), axis) for each in (cells, cells + 1))
        share = (parts / up).reshape(-1, *[1] * (3 - axis))
        x = b.apply("add", near, b.apply("mul", b.apply("sub", far, near), share))
    return x
