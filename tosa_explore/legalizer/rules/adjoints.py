"""Window ops that run backwards, and that TOSA lacks: 3-D or dilated transposed convolutions, and pool gradients."""

import math
from collections.abc import Sequence

from ...dialects import Window
from ...geometry import Axis
from ...ir import Op, Value
from ...runtime.pools import divisors
from ..builder import Builder, zero
from ..rule import rule
from .convolutions import convolution, is_depthwise_transposed
from .layout import by, check_source, window
from .pools import plane_by_plane


def _spread(b: Builder, x: Value, axes: Sequence[Axis]) -> Value:
    """Put each cell where its window ends, with zeros around. A plain window at stride 1 then collects each result."""
    for dimension, axis in enumerate(axes, 1):
        x = b.interleaved(x, dimension, axis.stride)
    pads = [(axis.span - 1 - axis.before, axis.size - 1 - axis.start(axis.out - 1)) for axis in axes]
    x = b.pad(x, [0, 0, *(max(pad, 0) for pair in pads for pad in pair), 0, 0])
    sizes = (axis.size + axis.span - 1 for axis in axes)  # an explicit pad beyond a whole window crops instead
    return b.slice(x, [0, *(max(-before, 0) for before, _ in pads), 0], [x.shape[0], *sizes, x.shape[-1]])


@rule("Conv2DBackpropInput Conv3DBackpropInputV2", "window")
def transposed_as_plain_conv(op: Op, b: Builder) -> Value:
    """TOSA's transposed convolution is 2-D, with no dilation or groups. Any other equals an ordinary one with the
    kernel flipped, on the input with zeros between its cells."""
    axes, (_, weight, x) = window(op).axes, op.inputs
    check_source(axes, x)
    spread, rank = _spread(b, x, axes), len(axes)
    for axis in range(rank):
        weight = b.reverse(weight, axis)
    plain = tuple(Axis(size, axis.kernel, dilation=axis.dilation) for size, axis in zip(spread.shape[1:], axes))
    given, apart, wanted = (by(value.shape[1:-1]) for value in (x, spread, op.output))
    b.say(f"{given} cells are spread over {apart}, and convolved to {wanted}.")
    if is_depthwise_transposed(op):
        b.say(f"Each of the {x.shape[-1]} channels is a group of its own, so that convolution is depthwise.")
        return convolution(b, "depthwise_conv2d", spread, b.transpose(weight, (0, 1, 3, 2)), Window("depthwise", plain))
    weight = b.transpose(weight, (rank, *range(rank), rank + 1))
    return convolution(b, f"conv{rank}d", spread, weight, Window("conv", plain))


@rule("AvgPoolGrad AvgPool3DGrad", "window")
def lower_pool_gradient(op: Op, b: Builder) -> Value:
    """Each gradient is divided among its window's real cells, and each cell sums what its windows hand it. That sum is
    an average pool too, over the gradients spread out with zeros."""
    found, x = window(Op(op.name.removesuffix("Grad"), op.outputs, op.inputs[1:], op.attrs)), b.widened(op.inputs[1])
    if found.channels_first:
        x = b.transpose(x, (0, *range(2, x.rank), 1))
    check_source(found.axes, x)
    cells = math.prod(found.each("kernel"))
    spread = _spread(b, b.apply("mul", x, 1 / divisors(found.axes)[..., None]), found.axes)

    def pool(planes: Value, rows: Axis, columns: Axis) -> Value:
        attrs = Window("avg", (rows, columns)).tosa_attrs()
        return b.tosa("avg_pool2d", planes, zero("f32"), zero("f32"), dtype="f32", **attrs, acc_type="f32")

    axes = [Axis(size, kernel) for size, kernel in zip(spread.shape[1:], found.each("kernel"))]
    result = plane_by_plane(b, spread, axes, pool) if len(axes) == 3 else pool(spread, *axes)
    result = b.apply("mul", result, cells)
    given, kernel, wanted = (by(found.each(field)) for field in ("out", "kernel", "size"))
    b.say(f"{given} gradients go back over windows of {kernel} to {wanted} cells.")
    back = (0, x.rank - 1, *range(1, x.rank - 1)) if found.channels_first else range(x.rank)
    return b.cast(b.transpose(result, back), op.output.dtype)
