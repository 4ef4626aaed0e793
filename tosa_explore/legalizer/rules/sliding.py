"""What the rules for pools and convolutions share: reading a window, writing it as TOSA, and moving the channels."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from ...dialects import ROWS, MalformedWindow, Window, is_window, window_names, window_of
from ...dialects.windows import Kind, misfit
from ...ir import Op, Value, constant, dtypes
from ..builder import Builder, by, ints, zero
from ..rule import Decline, rule


def fitting(found: Window) -> Window:
    """Decline a window that is larger than its padded input."""
    if problem := misfit(found):
        raise Decline(problem)
    return found


def window(op: Op) -> Window:
    """The op's window. The rule declines if it is malformed or does not fit."""
    try:
        return fitting(window_of(op))
    except MalformedWindow as error:
        raise Decline(str(error)) from error


@cache
def op_with_window(dialect: str, kind: Kind, rank: int) -> str:
    """The kind of the first op in a dialect's table that slides such a window over so many axes."""
    names = [name for name in window_names(dialect) if ROWS[name].window == (kind, rank)]
    return names[0].removeprefix(f"{dialect}.")


def slide(b: Builder, found: Window, *operands: Value, **attrs: Any) -> Value:
    """The TOSA op that has this window."""
    return b.tosa(op_with_window("tosa", found.kind, len(found.axes)), *operands, **attrs | found.tosa_attrs())


def convolution(b: Builder, found: Window, x: Value, weight: Value) -> Value:
    """A float convolution with no bias. The weight is in TOSA's layout."""
    if not dtypes.is_float(x.dtype):
        raise Decline(f"TOSA's integer convolutions widen their result, so none maps {x.dtype} to {x.dtype}.")
    return slide(b, found, x, weight, zero(x.dtype), acc_type="f32")


def check_source(found: Window, x: Value) -> None:
    """An op that runs windows backwards must be given one cell for each window of its result."""
    if found.each("out") != x.shape[1:-1]:
        raise Decline(
            f"A result of {by(found.each('size'))} comes from {by(found.each('out'))} cells, not {by(x.shape[1:-1])}."
        )


def spread_out(b: Builder, found: Window, x: Value) -> Value:
    """Put each cell where its window ends, among zeros. A plain window at stride 1 then runs `found` backwards."""
    check_source(found, x)
    for dimension, axis in enumerate(found.axes, 1):
        x = _interleaved(b, x, dimension, axis.stride)
    pads = [
        pad for axis in found.axes for pad in (axis.span - 1 - axis.before, axis.size - 1 - axis.start(axis.out - 1))
    ]
    x = b.pad(x, [max(pad, 0) for pad in pads], axis=1)
    sizes = (axis.size + axis.span - 1 for axis in found.axes)  # an explicit pad beyond a whole window crops instead
    return b.slice(x, [0, *(max(-before, 0) for before in pads[::2]), 0], [x.shape[0], *sizes, x.shape[-1]])


def _interleaved(b: Builder, x: Value, axis: int, step: int) -> Value:
    """Put `step - 1` zeros between neighbours along an axis."""
    shape, length = x.shape, (x.shape[axis] - 1) * step + 1
    if length == shape[axis]:
        return x
    rows = b.pad(b.reshape(x, (math.prod(shape[: axis + 1]), 1, -1)), (0, step - 1), axis=1)
    return b.slice_axis(b.reshape(rows, (*shape[:axis], -1, *shape[axis + 1 :])), axis, 0, length)


def padding_sentence(op: Op, found: Window) -> str:
    if op.attrs["padding"] == "VALID":
        return "VALID means no padding."
    pads = ", ".join(f"{axis.before} and {axis.after} on {name}" for name, axis in found.named)
    if op.attrs["padding"] == "EXPLICIT":
        return f"The explicit pads are {pads}."
    return f"SAME fits {by(found.each('out'))} windows on {by(found.each('size'))} cells, which takes pads of {pads}."


def channel_moves(rank: int) -> tuple[Sequence[int], Sequence[int]]:
    """The permutation that takes channels from the front to the back, and the one that undoes it."""
    return (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))


@rule("MaxPoolV2", "window")
def constant_window(op: Op, b: Builder) -> Value:
    """MaxPoolV2 becomes MaxPool. It takes its window as tensors, and TOSA's is fixed at compile time, so they must be
    constants."""
    found = window(op)
    ksize, strides = (tuple(ints(value, "window")) for value in op.inputs[1:])
    b.say(f"The {by(found.each('kernel'))} kernel and {by(found.each('stride'))} stride are constant: a plain MaxPool.")
    return b.like(op, op.inputs[:1], name="tf.MaxPool", ksize=ksize, strides=strides)


@rule(window_names("tf"), "window")
def channels_last(op: Op, b: Builder) -> Value | None:
    """A channels-first op is a transpose, the channels-last op, and a transpose back. TOSA's window ops take
    channels-last data only. Transposes between two such ops cancel later."""
    if not is_window(op) or not (found := window(op)).channels_first:
        return None
    there, back = channel_moves(op.output.rank)
    inputs = list(op.inputs)
    inputs[found.operand] = b.transpose(inputs[found.operand], there)
    shape = tuple(op.output.shape[axis] for axis in there)
    attrs: dict[str, Any] = {"data_format": "NHWC" if op.output.rank == 4 else "NDHWC"}
    for key, width in (("ksize", 1), ("strides", 1), ("dilations", 1), ("explicit_paddings", 2)):
        if op.attrs.get(key):
            attrs[key] = tuple(op.attrs[key][axis * width + side] for axis in there for side in range(width))
    if found.kind == "transposed":
        inputs[0] = constant(shape, "i32")
    b.say(
        f"The {op.attrs['data_format']} input {op.inputs[found.operand].type} is transposed to "
        f"{inputs[found.operand].type}, and the result is transposed back."
    )
    return b.transpose(b.like(op, inputs, shape, **attrs), back)
