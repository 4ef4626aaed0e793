"""Rules that make an illegal TOSA op legal without changing a single output."""

from dataclasses import replace

import numpy as np

from ...dialects import Trait, data_operands, names_with, window_names, window_of
from ...dialects.tosa.level import MAX_WINDOW
from ...ir import Op, Value, constant, dtypes
from ..builder import Builder
from ..rule import Decline, rule


def lowest(dtype: str) -> Value:
    """The value that never wins a maximum."""
    return constant([-np.inf if dtypes.is_float(dtype) else np.iinfo(dtypes.to_numpy(dtype)).min], dtype)


@rule(window_names("tosa", "max", "avg"), "repair", repairs="remainder pad-too-large")
def move_pad_out(op: Op, b: Builder) -> Value | None:
    """A pool's pad must be smaller than its kernel, or a window could hold no real cell. For a maximum, a pad op that
    fills with the lowest value means the same and has no such limit."""
    found, x = window_of(op), op.inputs[0]
    moved = [
        (axis.before if axis.before >= axis.kernel else 0, axis.after if axis.trimmed().after >= axis.kernel else 0)
        for axis in found.axes
    ]
    if not any(map(any, moved)):
        return None
    if found.kind == "avg":
        raise Decline(
            "A window that lies wholly in the padding has no cells to average. If the padding is meant to count as "
            "zeros, write a pad op and then a pool with no pads."
        )
    x = b.pad(x, (0, 0, *moved[0], *moved[1], 0, 0), lowest(x.dtype))
    after = replace(found, axes=tuple(axis.absorbed(*pads) for axis, pads in zip(found.axes, moved)))
    b.say(f"The pads {list(found.pads)} become {list(after.pads)}, and a pad op takes the input to {x.type}.")
    return b.like(op, [x], op.output.shape, pad=after.pads)


@rule(window_names("tosa", "conv", "depthwise"), "repair", repairs="remainder")
def move_huge_pad_out(op: Op, b: Builder) -> Value | None:
    """Level 8K limits a convolution's pads, but not those of a pad op. Padding with the zero point means the same."""
    found = window_of(op)
    if max(found.pads) <= MAX_WINDOW:
        return None
    x = b.pad(op.inputs[0], (0, 0, *found.pads, 0, 0), fill=op.inputs[3])
    b.say(f"The pads {list(found.pads)} exceed {MAX_WINDOW}, so a pad op takes the input to {x.type}.")
    return b.like(op, (x, *op.inputs[1:]), op.output.shape, pad=(0,) * len(found.pads))


@rule(window_names("tosa", "max", "avg", "conv", "depthwise"), "repair", repairs="remainder pad-too-large")
def trim_remainder(op: Op, b: Builder) -> Value | None:
    """TensorFlow ignores the cells after the last window. TOSA forbids them: the stride must divide exactly. No window
    reads those cells, so removing them changes nothing. The trailing pad goes first, as that is free; real cells are
    then sliced off."""
    found, x = window_of(op), op.inputs[0]
    if not any(found.each("remainder")) or not all(found.each("fits")):
        return None
    if found.kind == "avg" and min(axis.trimmed().size for axis in found.axes) < 1:
        return None
    if min(axis.trimmed().size for axis in found.axes) < 1:
        b.say("The windows on one axis read only padding, so the padding is made real first.")
        x = b.pad(x, (0, 0, *found.pads, 0, 0), fill=op.inputs[3])
        found = replace(found, axes=tuple(axis.absorbed(axis.before, axis.after) for axis in found.axes))
    for name, axis in found.named:
        trimmed = axis.trimmed()
        changes = []
        if trimmed.after != axis.after:
            changes.append(f"the trailing pad goes from {axis.after} to {trimmed.after}")
        if trimmed.size != axis.size:
            changes.append(f"the input is sliced from {axis.size} to {trimmed.size}")
        if changes:
            b.say(f"On {name}, {axis.division} leaves {axis.remainder}, so {' and '.join(changes)}.")
    found = replace(found, axes=tuple(axis.trimmed() for axis in found.axes))
    x = b.slice(x, (0,) * x.rank, (x.shape[0], *found.each("size"), x.shape[-1]))
    return b.like(op, (x, *op.inputs[1:]), op.output.shape, pad=found.pads)


@rule("tosa.transpose_conv2d", "repair", repairs="crop-too-deep")
def crop_with_slice(op: Op, b: Builder) -> Value | None:
    """A negative `out_pad` crops the output, but by less than one kernel. A deeper crop needs a slice of its own."""
    found = window_of(op)
    crops = [pad if pad >= axis.kernel else 0 for axis in found.axes for pad in (axis.before, axis.after)]
    if not any(crops):
        return None
    out_pad = tuple(pad + crop for pad, crop in zip(op.attrs["out_pad"], crops))
    batch, height, width, channels = op.output.shape
    whole = b.like(op, op.inputs, (batch, height + sum(crops[:2]), width + sum(crops[2:]), channels), out_pad=out_pad)
    b.say(
        f"out_pad {list(op.attrs['out_pad'])} crops a whole kernel or more. It becomes {list(out_pad)}, "
        f"and a slice takes {whole.type} to {op.output.type}."
    )
    return b.slice(whole, (0, crops[0], crops[2], 0), op.output.shape)


@rule(names_with(Trait.ELEMENTWISE, "tosa"), "repair", repairs="rank")
def equalize_ranks(op: Op, b: Builder) -> Value | None:
    """TOSA once broadcast between ranks, as NumPy does. Now ranks must be equal, so the smaller gains leading 1s."""
    data = data_operands(op)
    rank = max(x.rank for x in data)
    if all(x.rank == rank for x in data):
        return None
    raised = [b.reshape(x, (1,) * (rank - x.rank) + x.shape) for x in data]
    b.say(" ".join(f"{old.type} becomes {new.type}." for old, new in zip(data, raised) if old is not new))
    return b.like(op, (*raised, *op.inputs[len(data) :]), op.output.shape)
