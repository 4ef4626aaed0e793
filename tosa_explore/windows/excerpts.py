"""Cuts the part around one output out of a model's window op, in any dialect, with its real values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..dialects import Layout, Window, bias_of, weight_layout, window_of
from ..dialects.tfl.quantized import operand_numbers
from ..dialects.tfl.table import with_float_weights
from ..geometry import Axis
from ..ir import Array, Op
from .study import Index, Study

_MOST_CELLS = 9
"""The outputs on each side are shown too, if they and the chosen one read no more than this along an axis."""


class Excerpt(NamedTuple):
    study: Study
    selected: Index
    """Where the chosen output is in the study."""


def output_shape(op: Op) -> Index:
    """The op's result shape, with the channels last."""
    batch, *rest = op.output.shape
    return (batch, *rest[1:], rest[0]) if window_of(op).channels_first else op.output.shape


def _operands(op: Op, window: Window, arrays: Sequence[Array]) -> tuple[Array, Array | None, Array | None]:
    """The data with its channels last, the weight in TensorFlow's layout, and the bias."""
    if op.dialect == "tfl":
        arrays = operand_numbers(*with_float_weights(op, arrays), np.float64)
    data = np.moveaxis(arrays[window.operand], 1, -1) if window.channels_first else arrays[window.operand]
    if not (layout := weight_layout(op)):
        return data, None, None
    weight, bias = arrays[1], arrays[op.inputs.index(value)] if (value := bias_of(op)) else None
    if op.dialect == "tosa" and weight.dtype.kind == "i":
        data, weight = data - arrays[-2].astype(int), weight - arrays[-1].astype(int)  # the zero points
    if window.kind == "depthwise":
        return data, weight.reshape(*window.each("kernel"), data.shape[-1], -1), bias
    return data, weight.transpose(layout.axes(Layout.of("tf", window.kind, len(window.axes)))), bias


def _outputs_near(axis: Axis, at: int, backwards: bool) -> tuple[int, int]:
    """The first and the last window to show around a position. A transposed convolution runs `backwards`."""
    near = (axis.readers(at) or [min((at + axis.before) // axis.stride, axis.out - 1)]) if backwards else [at]
    reach = 1 if axis.span + 2 * axis.stride <= _MOST_CELLS else 0
    return max(near[0] - reach, 0), min(near[-1] + reach, axis.out - 1)


def _channels_read(window: Window, weight: Array | None, channel: int, inputs: int, outputs: int) -> tuple[slice, int]:
    """The input channels that an output channel reads, and its place among the weight's outputs."""
    if weight is None:
        return slice(channel, channel + 1), 0
    if window.kind == "conv":
        width = weight.shape[-2]
        group, within = channel * (inputs // width) // outputs, channel
    else:
        per_group = weight.shape[-1 if window.kind == "depthwise" else -2]
        (group, within), width = divmod(channel, per_group), inputs * per_group // outputs
    return slice(group * width, (group + 1) * width), within


def excerpt(op: Op, arrays: Sequence[Array], index: Index) -> Excerpt:
    """`arrays` are the op's operands, and `index` is a place in its `output_shape`."""
    window, (batch, *spatial, channel) = window_of(op), index
    data, weight, bias = _operands(op, window, arrays)
    backwards = window.kind == "transposed"
    cuts, axes, starts = [], [], []
    for axis, at in zip(window.axes, spatial):
        first, last = _outputs_near(axis, at, backwards)
        low, part = axis.around(first, last)
        axes.append(part)
        cuts.append(slice(first, last + 1) if backwards else slice(low, low + part.size))
        starts.append(low if backwards else first)
    channels, within = _channels_read(window, weight, channel, data.shape[-1], output_shape(op)[-1])
    if weight is not None and backwards:
        weight = weight[..., within : within + 1, channels]
    elif weight is not None:
        weight = weight[..., channels if window.kind == "depthwise" else slice(None), within : within + 1]
    values = data[(batch, *cuts, channels)]
    study = Study(
        window.kind,
        tuple(axes),
        values if weight is None and values.dtype == np.int8 else values.astype(np.float64),
        None if weight is None else weight.astype(np.float64),
        0 if bias is None else float(bias.ravel()[channel % bias.size]),
        zero_point=int(arrays[1].item()) if (op.dialect, window.kind) == ("tosa", "avg") else 0,
        ignore_nan=op.attrs.get("nan_mode", "PROPAGATE" if op.dialect == "tosa" else "IGNORE") == "IGNORE",
        origin=((*(cut.start for cut in cuts), channels.start), (*starts, channel)),
    )
    return Excerpt(study, (*(at - start for at, start in zip(spatial, starts)), 0))
