"""Max and average pools, and the gradients of average pools."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...dialects import Window, is_window
from ...geometry import Axis
from ...ir import Op, Value, constant, dtypes
from ...runtime.pools import divisors
from ..builder import Builder, by
from ..formulas import Term, terms
from ..rule import Decline, rule
from .quotients import divided
from .sliding import channel_moves, check_source, convolution, padding_sentence, slide, spread_out, window


def plane_by_plane(b: Builder, x: Value, axes: Sequence[Axis], pool: Callable[[Value, Axis, Axis], Value]) -> Value:
    """Pool channels-last data with a 2-D `pool`: once for two axes, and twice for three."""
    if len(axes) == 2:
        return pool(x, *axes)
    depth, height, width = axes
    batch, channels = x.shape[0], x.shape[-1]
    stages = ((batch * depth.size, height, width), (batch, depth, Axis(height.out * width.out, 1)))
    for lead, rows, columns in stages:
        if (rows, columns) != (Axis(rows.size, 1), Axis(columns.size, 1)):
            x = pool(b.reshape(x, (lead, rows.size, columns.size, channels)), rows, columns)
    return b.reshape(x, (batch, depth.out, height.out, width.out, channels))


def pool_sentence(op: Op, found: Window) -> str:
    return f"A {by(found.each('kernel'))} window with stride {by(found.each('stride'))}. {padding_sentence(op, found)}"


@rule("AvgPool AvgPool3D", "window")
def average_exactly(op: Op, b: Builder) -> Term | None:
    """An average is the window's sum, from a kernel of ones, divided by the number of real cells. This form is used
    where a floor, a cast or a comparison would notice the few roundings by which TOSA lets its own average be off."""
    if not b.must_be_exact:
        return None
    found, x = window(op), b.widened(op.inputs[0])

    def summed(planes: Value, rows: Axis, columns: Axis) -> Value:
        ones = constant(np.ones((rows.kernel, columns.kernel, x.shape[-1], 1)), x.dtype)
        return convolution(b, Window("depthwise", (rows, columns)), planes, ones)

    b.say(f"Each {by(found.each('kernel'))} window is summed. {padding_sentence(op, found)}")
    counts = divisors(found.axes)[..., None]
    counts = counts.max() if counts.min() == counts.max() else counts
    return divided(*terms(b, [plane_by_plane(b, x, found.axes, summed), constant(counts, x.dtype)]))


@rule("MaxPool3D AvgPool3D", "window")
def split_pool3d(op: Op, b: Builder) -> Value:
    """A 3-D pool is a 2-D pool of each plane, and then a pool across the planes. TOSA has only 2-D pools. The maximum
    of maxima is the maximum. The mean of means is the mean, because every plane has the same number of real cells under
    the window."""
    depth, height, width = axes = window(op).axes

    def pool(x: Value, rows: Axis, columns: Axis) -> Value:
        shape = (x.shape[0], rows.out, columns.out, x.shape[-1])
        ksize, strides = (1, rows.kernel, columns.kernel, 1), (1, rows.stride, columns.stride, 1)
        return b.like(op, [x], shape, op.name.removesuffix("3D"), ksize=ksize, strides=strides, data_format="NHWC")

    b.say(
        f"The {depth.size} planes join the batch, and a {height.kernel}x{width.kernel} pool takes each from "
        f"{height.size}x{width.size} to {height.out}x{width.out}. Then each plane becomes one row of "
        f"{height.out * width.out} cells, and a {depth.kernel}x1 pool takes the depth from {depth.size} to {depth.out}."
    )
    return plane_by_plane(b, op.inputs[0], axes, pool)


@rule("MaxPool", "window")
def pool_across_channels(op: Op, b: Builder) -> Value | None:
    """A pool of the channels is a pool along the width of a one-channel image. TOSA pools only height and width."""
    if is_window(op):
        return None
    x, kernel, stride = op.inputs[0], op.attrs["ksize"][3], op.attrs["strides"][3]
    rows = b.reshape(x, (1, -1, x.shape[3], 1))
    b.say(f"Windows of {kernel} channels, {stride} apart, take {x.shape[3]} channels to {op.output.shape[3]}.")
    shape = (*rows.shape[:2], op.output.shape[3], 1)
    return b.as_result(b.like(op, [rows], shape, ksize=(1, 1, kernel, 1), strides=(1, 1, stride, 1)))


@rule("MaxPool AvgPool", "window")
def lower_pool(op: Op, b: Builder) -> Value:
    """A pool becomes TOSA's, which has no SAME or VALID: each side's pad is a number. As in TensorFlow, padding never
    wins a maximum and never counts in an average. TensorFlow's CPU maximum skips NaN, so the closest mode is IGNORE."""
    found, x = window(op), op.inputs[0]
    b.say(pool_sentence(op, found))
    if found.kind == "max":
        return slide(b, found, x, nan_mode="IGNORE")
    if not dtypes.is_float(x.dtype):
        raise Decline(f"TensorFlow averages only floats, and this is {x.dtype}.")
    return slide(b, found, x, acc_type="f32")


@rule("AvgPoolGrad AvgPool3DGrad", "window")
def lower_pool_gradient(op: Op, b: Builder) -> Value:
    """The gradient of an average pool is avg_pool(gradients / counts, spread out with zeros) * window size. Each
    gradient is divided among its window's real cells, and each cell sums the shares of the windows that hold it."""
    found, x = window(Op(op.name.removesuffix("Grad"), op.outputs, op.inputs[1:], op.attrs)), b.widened(op.inputs[1])
    there, back = channel_moves(x.rank) if found.channels_first else (range(x.rank), range(x.rank))
    x = b.transpose(x, there)
    check_source(found, x)
    spread = spread_out(b, found, b.apply("mul", x, 1 / divisors(found.axes)[..., None]))

    def pool(planes: Value, rows: Axis, columns: Axis) -> Value:
        return slide(b, Window("avg", (rows, columns)), planes, acc_type="f32")

    kernel = found.each("kernel")
    means = plane_by_plane(b, spread, list(map(Axis, spread.shape[1:], kernel)), pool)
    b.say(f"{by(found.each('out'))} gradients go back over windows of {by(kernel)} to {by(found.each('size'))} cells.")
    return b.as_result(b.transpose(b.apply("mul", means, math.prod(kernel)), back))
