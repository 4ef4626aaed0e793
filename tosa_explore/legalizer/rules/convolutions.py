"""Ordinary, depthwise and transposed convolutions."""

from dataclasses import replace

import numpy as np

from ...dialects import Window, window_names
from ...ir import Op, Value, constant, dtypes
from ..builder import Builder, ints, zero
from ..rule import Decline, rule
from .layout import by, check_source, padding_sentence, window


def convolution(b: Builder, kind: str, x: Value, weight: Value, found: Window) -> Value:
    if not dtypes.is_float(x.dtype):
        raise Decline(f"TOSA's integer convolutions widen their result, so none maps {x.dtype} to {x.dtype}.")
    operands = (x, weight, zero(x.dtype), zero(x.dtype), zero(x.dtype))
    return b.tosa(kind, *operands, dtype=x.dtype, **found.tosa_attrs(), acc_type="f32")


@rule("BatchToSpaceND", "window", early=True)
def recover_dilation(op: Op, b: Builder) -> Value | None:
    """TensorFlow writes a dilated convolution as a plain one between SpaceToBatchND and BatchToSpaceND, which deal
    the cells out into sub-grids and collect them again. TOSA has dilation, so the three become one."""
    squeeze = b.source(op.inputs[0], "tf.Squeeze")
    conv = b.source(squeeze.inputs[0] if squeeze else op.inputs[0], *window_names("tf", "conv", "depthwise"))
    expand = conv and squeeze and b.source(conv.inputs[0], "tf.ExpandDims")
    deal = conv and b.source((expand or conv).inputs[0], "tf.SpaceToBatchND")
    if not conv or not deal or bool(squeeze) != bool(expand):
        return None
    found, blocks = window(conv), ints(op.inputs[1], "block shape")
    pads = np.subtract(ints(deal.inputs[2], "padding"), ints(op.inputs[2], "crop")).tolist()
    plain = {*found.each("stride"), *found.each("dilation")} == {1} and not any(found.pads) and not found.channels_first
    if not plain or blocks != ints(deal.inputs[1], "block shape") or min(pads) < 0:
        return None
    x = deal.inputs[0]
    if expand:  # a 1-D convolution is a 2-D one with a height of 1
        if expand.output.shape[1] != 1 or expand.output.shape[2:] != deal.output.shape[1:] or found.axes[0].kernel != 1:
            return None
        x, blocks, pads = b.reshape(x, (x.shape[0], 1, *x.shape[1:])), [1, *blocks], [0, 0, *pads]
    if len(blocks) != len(found.axes):
        return None
    axes = [
        replace(axis, size=size, dilation=block, before=before, after=after)
        for axis, size, block, before, after in zip(found.axes, x.shape[1:], blocks, pads[::2], pads[1::2])
    ]
    attrs: dict[str, object] = {"dilations": (1, *blocks, 1)}
    if any(pads) and all(axis == axis.same() for axis in axes):
        attrs["padding"] = "SAME"
    elif any(pads):
        x = b.pad(x, [0, 0, *pads, 0, 0])
    b.say(f"Blocks of {by(tuple(blocks))} around this {conv.kind} are a dilation of {by(tuple(blocks))}.")
    shape = (x.shape[0], *(axis.out for axis in axes), op.output.shape[-1])
    return b.reshape(b.like(conv, [x, conv.inputs[1]], shape, "", **attrs), op.output.shape)


@rule("Conv2D Conv3D", "window")
def split_groups(op: Op, b: Builder) -> Value | None:
    """TOSA has no grouped convolution. Each group is a convolution of its own slice of the channels."""
    window(op)
    x, weight = op.inputs
    groups, extra = divmod(x.shape[-1], weight.shape[-2])
    if groups <= 1 or extra or weight.shape[-1] % groups:
        return None
    inputs, outputs = weight.shape[-2], weight.shape[-1] // groups
    b.say(f"{groups} groups each take {inputs} channels to {outputs}.")
    if inputs == 1 and op.kind == "Conv2D":
        b.say("With one channel in each, it is a depthwise convolution.")
        per_channel = b.reshape(weight, (*weight.shape[:2], groups, outputs))
        return b.like(op, [x, per_channel], op.output.shape, "tf.DepthwiseConv2dNative")
    parts = [
        b.like(
            op,
            [b.slice_axis(x, -1, group * inputs, inputs), b.slice_axis(weight, -1, group * outputs, outputs)],
            (*op.output.shape[:-1], outputs),
        )
        for group in range(groups)
    ]
    return b.concat(parts, x.rank - 1)


@rule("Conv2D Conv3D", "window")
def lower_conv(op: Op, b: Builder) -> Value:
    """TOSA wants each side's pad as a number, the weight with its output channels first, and a bias, which starts as
    zero."""
    found = window(op)
    x, weight = op.inputs
    moved = b.transpose(weight, (weight.rank - 1, *range(weight.rank - 1)))
    b.say(f"{padding_sentence(op, found)} The weight goes from {by(weight.shape)} to {by(moved.shape)}.")
    return convolution(b, f"conv{len(found.axes)}d", x, moved, found)


@rule("DepthwiseConv2dNative", "window")
def lower_depthwise_conv(op: Op, b: Builder) -> Value:
    """TOSA lays out a depthwise weight as TensorFlow does, so only the padding needs to be spelled out."""
    found = window(op)
    x, weight = op.inputs
    b.say(f"{padding_sentence(op, found)} Each of {weight.shape[2]} channels gives {weight.shape[3]}.")
    return convolution(b, "depthwise_conv2d", x, weight, found)


@rule("Conv2DBackpropInput Conv3DBackpropInputV2", "window")
def split_transposed_groups(op: Op, b: Builder) -> Value | None:
    """TOSA's transposed convolution has no groups. Each group is one of its own, on its slice of the channels."""
    window(op)
    _, weight, x = op.inputs
    outputs, channels = weight.shape[-2], op.output.shape[-1]
    if outputs == channels or is_depthwise_transposed(op):
        return None
    groups, extra = divmod(channels, outputs)
    if extra or x.shape[-1] % groups:
        raise Decline(f"Groups that each give {outputs} channels cannot take {x.shape[-1]} channels to {channels}.")
    inputs, shape = x.shape[-1] // groups, (*op.output.shape[:-1], outputs)
    b.say(f"{groups} groups each take {inputs} channels to {outputs}.")
    parts = [
        b.like(op, [constant(shape, "i32"), *(b.slice_axis(each, -1, start, inputs) for each in (weight, x))], shape)
        for start in range(0, x.shape[-1], inputs)
    ]
    return b.concat(parts, x.rank - 1)


def is_depthwise_transposed(op: Op) -> bool:
    """Whether a 2-D transposed convolution has several groups, and each takes one channel to one."""
    channels = op.output.shape[-1]
    return channels > 1 and op.inputs[1].shape[2:] == (1, channels)


@rule("Conv2DBackpropInput", "window")
def lower_transposed_conv(op: Op, b: Builder) -> Value | None:
    """A transposed convolution spreads each input cell over a window of the output. What TensorFlow calls padding is
    cut off that output, so TOSA writes it as a negative `out_pad`. Cells that no window reaches make it positive."""
    found = window(op)
    _, weight, x = op.inputs
    check_source(found.axes, x)
    if max(found.each("dilation")) > 1 or weight.shape[2] != op.output.shape[3]:
        return None
    b.say(
        f"{by(x.shape[1:3])} cells at stride {by(found.each('stride'))} must give {by(found.out)}, "
        f"which takes out_pad {list(found.tosa_attrs()['out_pad'])}."
    )
    return convolution(b, "transpose_conv2d", x, b.transpose(weight, (2, 0, 1, 3)), found)
