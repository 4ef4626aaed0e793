"""Max and average pools."""

from collections.abc import Callable, Sequence

import numpy as np

from ...dialects import Window, is_window
from ...geometry import Axis
from ...ir import Op, Value, constant, dtypes
from ...runtime.pools import divisors
from ..builder import Builder, zero
from ..formulas import terms
from ..rule import Decline, rule
from .convolutions import convolution
from .layout import by, padding_sentence, window
from .quotients import divided

Pool2D = Callable[[Value, Axis, Axis], Value]


def plane_by_plane(b: Builder, x: Value, axes: Sequence[Axis], pool: Pool2D) -> Value:
    """Pool channels-last data over three axes with two 2-D pools."""
    depth, height, width = axes
    batch, channels = x.shape[0], x.shape[-1]
    stages = ((batch * depth.size, height, width), (batch, depth, Axis(height.out * width.out, 1)))
    for lead, rows, columns in stages:
        if (rows, columns) != (Axis(rows.size, 1), Axis(columns.size, 1)):
            x = pool(b.reshape(x, (lead, rows.size, columns.size, channels)), rows, columns)
    return b.reshape(x, (batch, depth.out, height.out, width.out, channels))


@rule("AvgPool AvgPool3D", "window")
def average_exactly(op: Op, b: Builder) -> Value | None:
    """TOSA lets an average be a few roundings off, and a mean of means is so too. Where a floor, a cast or a comparison
    would notice, a kernel of ones sums each window, and the sum is divided by the number of real cells."""
    if not b.must_be_exact:
        return None
    found, x = window(op), b.widened(op.inputs[0])

    def summed(planes: Value, rows: Axis, columns: Axis) -> Value:
        ones = constant(np.ones((rows.kernel, columns.kernel, x.shape[-1], 1)), x.dtype)
        return convolution(b, "depthwise_conv2d", planes, ones, Window("depthwise", (rows, columns)))

    b.say(f"Each {by(found.each('kernel'))} window is summed. {padding_sentence(op, found)}")
    sums = plane_by_plane(b, x, found.axes, summed) if len(found.axes) == 3 else summed(x, *found.axes)
    counts = divisors(found.axes)[..., None]
    counts = counts.max() if counts.min() == counts.max() else counts
    return divided(*terms(b, [sums, constant(counts, x.dtype)])).to(op.output.dtype)


@rule("MaxPool3D AvgPool3D", "window")
def split_pool3d(op: Op, b: Builder) -> Value:
    """TOSA has no 3-D pool, but a box is a stack of squares: pool each plane, then pool across the planes. The
    maximum of maxima is the maximum. The mean of means is the mean, because every plane has the same number of real
    cells under the window."""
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
    """TOSA pools only height and width. To pool the channels, they become the width of a one-channel image."""
    if is_window(op):
        return None
    x, kernel, stride = op.inputs[0], op.attrs["ksize"][3], op.attrs["strides"][3]
    rows = b.reshape(x, (1, -1, x.shape[3], 1))
    b.say(f"Windows of {kernel} channels, {stride} apart, take {x.shape[3]} channels to {op.output.shape[3]}.")
    shape = (*rows.shape[:2], op.output.shape[3], 1)
    return b.reshape(b.like(op, [rows], shape, ksize=(1, 1, kernel, 1), strides=(1, 1, stride, 1)), op.output.shape)


@rule("MaxPool AvgPool", "window")
def lower_pool(op: Op, b: Builder) -> Value:
    """TOSA has no SAME or VALID: each side's pad is a number. As in TensorFlow, padding never wins a maximum and never
    counts in an average. TensorFlow's CPU maximum skips NaN, so the closest mode is IGNORE."""
    found, x = window(op), op.inputs[0]
    b.say(f"A {by(found.each('kernel'))} window with stride {by(found.each('stride'))}. {padding_sentence(op, found)}")
    if found.kind == "max":
        return b.tosa("max_pool2d", x, dtype=x.dtype, **found.tosa_attrs(), nan_mode="IGNORE")
    if not dtypes.is_float(x.dtype):
        raise Decline(f"TensorFlow averages only floats, and this is {x.dtype}.")
    return b.tosa("avg_pool2d", x, zero(x.dtype), zero(x.dtype), dtype=x.dtype, **found.tosa_attrs(), acc_type="f32")
