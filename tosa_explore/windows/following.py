"""Follows one output of a window through the ops after it, such as a bias and an activation, to its layer's result."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..dialects import Reads, Trait, bias_of, data_operands, has, is_channels_first, reads
from ..ir import Array, Op, Value
from .network.reading import place_in_result
from .sentences import number
from .study import Index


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
