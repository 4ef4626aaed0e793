"""What all window rules share: reading the window, its layout, and the words for its padding."""

from collections.abc import Sequence

from ...dialects import Window, is_window, window_names, window_of
from ...dialects.windows import MalformedWindow, misfit
from ...geometry import Axis
from ...ir import Op, Value, constant
from ..builder import Builder
from ..rule import Decline, rule


def window(op: Op) -> Window:
    try:
        found = window_of(op)
    except MalformedWindow as error:
        raise Decline(str(error)) from error
    if problem := misfit(found):
        raise Decline(problem)
    return found


def by(numbers: tuple[int, ...]) -> str:
    return "x".join(map(str, numbers))


def check_source(axes: Sequence[Axis], x: Value) -> None:
    """An op that runs windows backwards must be given one cell for each window of its result."""
    sizes, windows = (tuple(getattr(axis, field) for axis in axes) for field in ("size", "out"))
    if windows != x.shape[1:-1]:
        raise Decline(f"A result of {by(sizes)} comes from {by(windows)} cells, not {by(x.shape[1:-1])}.")


def padding_sentence(op: Op, found: Window) -> str:
    if op.attrs["padding"] == "VALID":
        return "VALID means no padding."
    pads = ", ".join(f"{axis.before} and {axis.after} on {name}" for name, axis in found.named)
    if op.attrs["padding"] == "EXPLICIT":
        return f"The explicit pads are {pads}."
    windows = by(found.each("out"))
    return f"SAME fits {windows} windows on {by(found.each('size'))} cells, which takes pads of {pads}."


@rule("MaxPoolV2", "window")
def constant_window(op: Op, b: Builder) -> Value:
    """MaxPoolV2 takes its window as tensors. TOSA's is fixed at compile time, so they must be constants."""
    found = window(op)
    ksize, strides = (tuple(value.data.tolist()) for value in op.inputs[1:] if value.data is not None)
    b.say(f"The {by(found.each('kernel'))} kernel and {by(found.each('stride'))} stride are constant: a plain MaxPool.")
    return b.like(op, op.inputs[:1], op.output.shape, "tf.MaxPool", ksize=ksize, strides=strides)


@rule(window_names("tf"), "window")
def channels_last(op: Op, b: Builder) -> Value | None:
    """TOSA's window ops take channels-last data only. Transposes between two such ops cancel later."""
    if not is_window(op) or not (found := window(op)).channels_first:
        return None
    rank = op.output.rank
    there, back = (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))
    inputs = list(op.inputs)
    inputs[found.operand] = b.transpose(inputs[found.operand], there)
    shape = tuple(op.output.shape[axis] for axis in there)
    attrs: dict[str, object] = {"data_format": "NHWC" if rank == 4 else "NDHWC"}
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
