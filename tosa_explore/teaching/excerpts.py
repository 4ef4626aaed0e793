"""One output of a model's window op, on real values: the cells around it, and its way to its layer's result."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..dialects import (
    Layout,
    Reads,
    Trait,
    Window,
    bias_of,
    data_operands,
    has,
    is_channels_first,
    reads,
    weight_layout,
    window_of,
)
from ..dialects.tfl.quantized import operand_numbers
from ..dialects.tfl.table import with_float_weights
from ..geometry import Axis
from ..ir import Array, Op, Value
from .example import Index, WindowExample
from .reach import place_in_result
from .sentences import number

_MOST_CELLS = 9
"""The neighbours of the chosen output are shown too, if all three read no more cells than this along an axis."""


class Excerpt(NamedTuple):
    example: WindowExample
    selected: Index
    """Where the chosen output is in the example."""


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
    """Cut out the cells around the output at `index`, which has its channel last. `arrays` are the op's operands."""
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
    example = WindowExample(
        window.kind,
        tuple(axes),
        values if weight is None and values.dtype == np.int8 else values.astype(np.float64),
        None if weight is None else weight.astype(np.float64),
        0 if bias is None else float(bias.ravel()[channel % bias.size]),
        zero_point=int(arrays[1].item()) if (op.dialect, window.kind) == ("tosa", "avg") else 0,
        ignore_nan=op.attrs.get("nan_mode", "PROPAGATE" if op.dialect == "tosa" else "IGNORE") == "IGNORE",
        origin=((*(cut.start for cut in cuts), channels.start), (*starts, channel)),
    )
    return Excerpt(example, (*(at - start for at, start in zip(spatial, starts)), 0))


def _held(value: Value, element: float) -> str:
    if grid := value.type.quantization:
        return f"{number(grid.numbers(np.asarray(element)))}, as the code {element}"
    return number(element) if isinstance(element, float) else str(element)


def _within_tflite_op(op: Op, window_gives: float, result: float) -> Iterator[str]:
    """Sentences on the rescale and the activation that are fused into a `tfl` op."""
    activation = op.attrs.get("fused_activation_function", "NONE")
    grid = op.output.type.quantization
    if grid:
        scale, zero_point = grid.scales[0], grid.zero_points[0]
        offset = f"- {-zero_point}" if zero_point < 0 else f"+ {zero_point}"
        steps = f"{number(window_gives)} / {number(scale)} {offset} = {number(window_gives / scale + zero_point)}"
        limits = f"the fused {activation}" if activation != "NONE" else f"the range of {op.output.dtype}"
        yield f"The rescale divides by the result's scale and adds its zero point: {steps}."
        yield f"Rounded, and held to {limits}, that gives {_held(op.output, result)}."
    elif activation != "NONE":
        yield f"The fused {activation} gives {_held(op.output, result)}."


def _done_by(op: Op, place: Index, arrays: Mapping[Value, Array]) -> str:
    """A sentence on how the op gives the element at this place in its result."""
    operands = data_operands(op)
    result = _held(op.output, arrays[op.output][place].item())
    if reads(op) is Reads.SAME_PLACE:
        elements = [np.broadcast_to(arrays[value], op.output.shape)[place].item() for value in operands]
        return f"{op.kind}({', '.join(map(_held, operands, elements))}) = {result}."
    if bias := bias_of(op):
        added = arrays[bias][place[1 if is_channels_first([op]) else -1]].item()
        return f"Adding the bias {_held(bias, added)} gives {result}."
    return f"{op.kind} gives {result}."


def way_to_result(
    window: Op, place: Index, window_gives: float, later: Sequence[Op], result: Value, arrays: Mapping[Value, Array]
) -> tuple[list[str], str | None]:
    """A sentence for each thing that happens to the number, and one for the layer's result if it gets that far.

    `place` is in the window op's result, `later` are the ops that follow it, and `arrays` has the values of them all.
    """
    followed, layer = {window.output: place}, window.layer
    sentences: list[str] = []
    if window.dialect == "tfl":
        sentences += _within_tflite_op(window, window_gives, arrays[window.output][place].item())
    for op in later:
        value = next((each for each in op.inputs if each in followed), None)
        if not value:  # it reads another result of an op that has several
            continue
        if (new_place := place_in_result(op, value, followed[value])) is None:
            return [*sentences, f"That is not yet the layer's result, since its {op.kind} comes next."], None
        followed[op.output] = new_place
        if not has(op, Trait.MOVES):
            if op.layer != layer:
                sentences.append(f"Then comes {op.layer}.")
            sentences.append(_done_by(op, followed[op.output], arrays))
            layer = op.layer
    if result not in followed:
        return [*sentences, "That is not the layer's result, which other ops make."], None
    return sentences, f"at {list(followed[result])} is {_held(result, arrays[result][followed[result]].item())}."
