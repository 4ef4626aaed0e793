"""Rules that make an illegal TOSA op legal without changing a single output."""

from dataclasses import replace

import numpy as np

from ... import verifier
from ...dialects import Trait, data_operands, names_with, window_names, window_of
from ...dialects.tosa.checks import MAX_WINDOW, ONLY_FORMAL, Mistyped
from ...ir import Op, Shape, Type, Value, constant, dtypes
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


def _fits_as(op: Op, data: Shape, result: Shape) -> bool:
    """Whether a window op would have no fault with these shapes, but for those that other rules repair."""
    x, y = Value(Type(data, op.inputs[0].dtype)), Value(Type(result, op.output.dtype))
    found = verifier.constraints(replace(op, inputs=(x, *op.inputs[1:]), outputs=(y,)))
    return {each.code for each in found if not each.holds} <= {"remainder", "pad-too-large", "crop-too-deep", "level"}


@rule(window_names("tosa"), "repair", repairs="rank")
def add_batch(op: Op, b: Builder) -> Value | None:
    """PyTorch lets a pool or a convolution go without a batch, and TOSA does not. A batch of 1 holds the same numbers,
    so a reshape on each side is enough."""
    x, result = op.inputs[0], op.output
    if not op.from_text or not _fits_as(op, (1, *x.shape), (1, *result.shape)):
        return None
    if _fits_as(op, (*x.shape, 1), (*result.shape, 1)):
        raise Decline(
            f"Its shapes do not show whether the channels of {x.type} come last or first. If last, reshape it to "
            f"{[1, *x.shape]}, and if first, to {[*x.shape, 1]}. Reshape the result back."
        )
    batched = b.like(op, (b.reshape(x, (1, *x.shape)), *op.inputs[1:]), (1, *result.shape))
    b.say(f"{x.type} gains a batch of 1, and {batched.type} loses it again.")
    return b.reshape(batched, result.shape)


@rule("tosa.clamp", "repair", repairs="attribute")
def retype_limits(op: Op, b: Builder) -> Value | None:
    """A clamp's limits must have the type of its data. A result at a limit is rounded to that type in any case, so
    rounding the limit first changes nothing."""
    dtype, limits = op.output.dtype, {key: op.attrs.get(key) for key in ("min_val", "max_val")}
    if not any(isinstance(each, Mistyped) for each in limits.values()):
        return None
    if any(not each.holds and each.subject != ONLY_FORMAL for each in verifier.constraints(op) if each.code != "level"):
        return None
    with np.errstate(over="ignore"):
        retyped = {key: np.asarray(limit).astype(dtypes.to_numpy(dtype)).item() for key, limit in limits.items()}
    b.say(f"As {dtype}, the limits are {retyped['min_val']} and {retyped['max_val']}.")
    return b.like(op, op.inputs, op.output.shape, **retyped)


@rule("tosa.concat", "repair", repairs="type")
def concatenate_as_i32(op: Op, b: Builder) -> Value | None:
    """Today's tosa-opt takes a concat of i16 only as TOSA 1.1. Every i16 is an i32 too, so casts lose nothing."""
    if {value.dtype for value in (*op.inputs, *op.outputs)} != {"i16"}:
        return None
    b.say(f"Its {len(op.inputs)} operands are cast to i32, and its result back to i16.")
    return b.concat(op.inputs, op.attrs["axis"])
