"""Ops that move blocks of cells between space, the batch and the channels, or mirror them."""

from ...ir import Op, Value
from ..builder import Builder, ints
from ..rule import Decline, rule


@rule("SpaceToBatchND")
def lower_space_to_batch(op: Op, b: Builder) -> Value:
    """Each axis is split into blocks and the place within a block, and the places move in front of the batch."""
    x, blocks = op.inputs[0], ints(op.inputs[1], "block shape")
    count = len(blocks)
    x = b.pad(x, [0, 0, *ints(op.inputs[2], "padding"), *[0, 0] * (x.rank - 1 - count)])
    split = [size for whole, block in zip(x.shape[1:], blocks) for size in (whole // block, block)]
    perms = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    return b.reshape(b.transpose(b.reshape(x, [x.shape[0], *split, -1]), perms), op.output.shape)


@rule("BatchToSpaceND")
def lower_batch_to_space(op: Op, b: Builder) -> Value:
    """The places within a block come out of the batch and interleave with their axes. Then the result is cropped."""
    x, blocks, shape = op.inputs[0], ints(op.inputs[1], "block shape"), op.output.shape
    count, sizes = len(blocks), x.shape[1 : 1 + len(blocks)]
    perms = [count, *(axis for index in range(count) for axis in (count + 1 + index, index)), 2 * count + 1]
    woven = b.transpose(b.reshape(x, [*blocks, shape[0], *sizes, -1]), perms)
    whole = b.reshape(woven, [shape[0], *(size * block for size, block in zip(sizes, blocks)), *shape[1 + count :]])
    return b.slice(whole, [0, *ints(op.inputs[2], "crop")[::2], *[0] * (x.rank - 1 - count)], shape)


@rule("SpaceToDepth DepthToSpace")
def lower_depth_shuffle(op: Op, b: Builder) -> Value:
    """Moving square blocks between space and the channels is one transpose between two reshapes."""
    x, block, layout = op.inputs[0], op.attrs["block_size"], op.attrs.get("data_format", "NHWC")
    if layout not in ("NHWC", "NCHW"):
        raise Decline(f"The layout {layout} is not supported.")
    coarse = (op.output if op.kind == "SpaceToDepth" else x).shape
    sizes = dict(zip(layout, coarse)) | {"y": block, "x": block, "C": -1}
    in_space, in_depth = ("NHyWxC", "NHWyxC") if layout == "NHWC" else ("NCHyWx", "NyxCHW")
    before, after = (in_space, in_depth) if op.kind == "SpaceToDepth" else (in_depth, in_space)
    moved = b.transpose(b.reshape(x, [sizes[name] for name in before]), [before.index(name) for name in after])
    return b.reshape(moved, op.output.shape)


@rule("MirrorPad")
def lower_mirror_pad(op: Op, b: Builder) -> Value:
    """Each border is a reversed slice. REFLECT leaves out the edge cell, and SYMMETRIC repeats it."""
    x, pads = op.inputs[0], ints(op.inputs[1], "padding")
    skip = 1 if op.attrs["mode"] == "REFLECT" else 0
    for axis, (before, after) in enumerate(zip(pads[::2], pads[1::2])):
        cuts = ((skip, before), (x.shape[axis] - skip - after, after))
        head, tail = ([b.reverse(b.slice_axis(x, axis, *cut), axis)] if cut[1] else [] for cut in cuts)
        x = b.concat([*head, x, *tail], axis)
    return x
