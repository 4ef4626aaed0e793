"""Ordinary, depthwise and transposed convolutions."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...dialects import Window, window_names
from ...dialects.windows import Layout
from ...geometry import Axis
from ...ir import Op, Value, constant
from ..builder import Builder, by, ints
from ..rule import Decline, rule
from .sliding import check_source, convolution, padding_sentence, spread_out, window


def in_layout_of(b: Builder, weight: Value, dialect: str) -> Value:
    """The weight of the rule's ordinary or transposed convolution, in the layout of another dialect."""
    found = window(b.root)
    old, new = (Layout.of(each, found.kind, len(found.axes)) for each in (b.root.dialect, dialect))
    return b.transpose(weight, old.axes(new))


@rule("BatchToSpaceND", "window", early=True)
def recover_dilation(op: Op, b: Builder) -> Value | None:
    """BatchToSpaceND(conv(SpaceToBatchND(x))) = conv(x), dilated by the block size. TensorFlow writes a dilated
    convolution as those three ops. TOSA has dilation, so they become one again."""
    squeeze = b.source(op.inputs[0], "tf.Squeeze")
    conv = b.source((squeeze or op).inputs[0], *window_names("tf", "conv", "depthwise"))
    expand = conv and squeeze and b.source(conv.inputs[0], "tf.ExpandDims")
    to_batch = conv and b.source((expand or conv).inputs[0], "tf.SpaceToBatchND")
    if not conv or not to_batch or bool(squeeze) != bool(expand):
        return None
    found, blocks = window(conv), ints(op.inputs[1], "block shape")
    pads = np.subtract(ints(to_batch.inputs[2], "padding"), ints(op.inputs[2], "crop")).tolist()
    plain = {*found.each("stride"), *found.each("dilation")} == {1} and not any(found.pads) and not found.channels_first
    if not plain or blocks != ints(to_batch.inputs[1], "block shape") or min(pads) < 0:
        return None
    x = to_batch.inputs[0]
    if expand:  # a 1-D convolution is a 2-D one with a height of 1
        if expand.output.shape[1:] != (1, *to_batch.output.shape[1:]) or found.axes[0].kernel != 1:
            return None
        x, blocks, pads = b.with_unit_axis(x, 1), [1, *blocks], [0, 0, *pads]
    if len(blocks) != len(found.axes):
        return None
    axes = [
        replace(axis, size=size, dilation=block, before=before, after=after)
        for axis, size, block, before, after in zip(found.axes, x.shape[1:], blocks, pads[::2], pads[1::2])
    ]
    attrs: dict[str, Any] = {"dilations": (1, *blocks, 1)}
    if any(pads) and all(axis == axis.same() for axis in axes):
        attrs["padding"] = "SAME"
    else:
        x = b.pad(x, pads, axis=1)
    b.say(f"Blocks of {by(blocks)} around this {conv.kind} are a dilation of {by(blocks)}.")
    shape = (x.shape[0], *(axis.out for axis in axes), op.output.shape[-1])
    return b.as_result(b.like(conv, [x, conv.inputs[1]], shape, **attrs))


@rule("Conv2D Conv3D", "window")
def split_groups(op: Op, b: Builder) -> Value | None:
    """A grouped convolution is one convolution for each group's slice of the channels, joined again. TOSA has no
    groups."""
    window(op)
    x, weight = op.inputs
    inputs = weight.shape[-2]
    groups, extra = divmod(x.shape[-1], inputs)
    if groups <= 1 or extra or weight.shape[-1] % groups:
        return None
    outputs = weight.shape[-1] // groups
    b.say(f"{groups} groups each take {inputs} channels to {outputs}.")
    if inputs == 1 and op.kind == "Conv2D":
        b.say("With one channel in each, it is a depthwise convolution.")
        return b.like(op, [x, b.reshape(weight, (*weight.shape[:2], groups, outputs))], name="tf.DepthwiseConv2dNative")
    pairs = zip(b.split(x, -1, groups), b.split(weight, -1, groups))
    return b.concat([b.like(op, pair, (*op.output.shape[:-1], outputs)) for pair in pairs], x.rank - 1)


@rule("Conv2D Conv3D", "window")
def lower_conv(op: Op, b: Builder) -> Value:
    """A convolution becomes TOSA's. That wants each side's pad as a number, the weight with its output channels first,
    and a bias, which starts as zero."""
    found, weight = window(op), in_layout_of(b, op.inputs[1], "tosa")
    b.say(f"{padding_sentence(op, found)} The weight goes from {by(op.inputs[1].shape)} to {by(weight.shape)}.")
    return convolution(b, found, op.inputs[0], weight)


@rule("DepthwiseConv2dNative", "window")
def lower_depthwise_conv(op: Op, b: Builder) -> Value:
    """A depthwise convolution becomes TOSA's. That lays out the weight as TensorFlow does, so only the padding needs to
    be spelled out."""
    found, (x, weight) = window(op), op.inputs
    b.say(f"{padding_sentence(op, found)} Each of {weight.shape[2]} channels gives {weight.shape[3]}.")
    return convolution(b, found, x, weight)


def _is_depthwise_transposed(op: Op) -> bool:
    """Whether a 2-D transposed convolution has several groups, and each takes one channel to one."""
    channels = op.output.shape[-1]
    return channels > 1 and op.inputs[1].shape[2:] == (1, channels)


@rule("Conv2DBackpropInput Conv3DBackpropInputV2", "window")
def split_transposed_groups(op: Op, b: Builder) -> Value | None:
    """A grouped transposed convolution is one for each group's slice of the channels, joined again. TOSA has no
    groups."""
    window(op)
    _, weight, x = op.inputs
    outputs, channels = weight.shape[-2], op.output.shape[-1]
    if outputs == channels or _is_depthwise_transposed(op):
        return None
    groups, extra = divmod(channels, outputs)
    if extra or x.shape[-1] % groups:
        raise Decline(f"Groups that each give {outputs} channels cannot take {x.shape[-1]} channels to {channels}.")
    b.say(f"{groups} groups each take {x.shape[-1] // groups} channels to {outputs}.")
    shape = (*op.output.shape[:-1], outputs)
    pairs = zip(b.split(weight, -1, groups), b.split(x, -1, groups))
    return b.concat([b.like(op, [constant(shape, "i32"), *pair], shape) for pair in pairs], x.rank - 1)


@rule("Conv2DBackpropInput", "window")
def lower_transposed_conv(op: Op, b: Builder) -> Value | None:
    """A transposed convolution becomes TOSA's, with out_pad = -padding. It spreads each input cell over a window of the
    output, and TensorFlow's padding is cut off that output. Cells that no window reaches make `out_pad` positive."""
    found, (_, weight, x) = window(op), op.inputs
    check_source(found, x)
    if max(found.each("dilation")) > 1 or weight.shape[2] != op.output.shape[3]:
        return None
    b.say(
        f"{by(x.shape[1:3])} cells at stride {by(found.each('stride'))} must give {by(found.out)}, "
        f"which takes out_pad {list(found.tosa_attrs()['out_pad'])}."
    )
    return convolution(b, found, x, in_layout_of(b, weight, "tosa"))


@rule("Conv2DBackpropInput Conv3DBackpropInputV2", "window")
def transposed_as_plain_conv(op: Op, b: Builder) -> Value:
    """A transposed convolution equals an ordinary one with the kernel flipped, on the input with zeros between its
    cells. That form is needed because TOSA's own is 2-D, with no dilation or groups."""
    found, (_, weight, x) = window(op), op.inputs
    spread = spread_out(b, found, x)
    for axis in range(len(found.axes)):
        weight = b.reverse(weight, axis)
    plain = tuple(Axis(size, axis.kernel, dilation=axis.dilation) for size, axis in zip(spread.shape[1:], found.axes))
    b.say(f"{by(x.shape[1:-1])} cells are spread over {by(spread.shape[1:-1])}, and convolved to {by(found.out)}.")
    if not _is_depthwise_transposed(op):
        return convolution(b, Window("conv", plain), spread, in_layout_of(b, weight, "tosa"))
    b.say(f"Each of the {x.shape[-1]} channels is a group of its own, so that convolution is depthwise.")
    return convolution(b, Window("depthwise", plain), spread, b.transpose(weight, (0, 1, 3, 2)))
