"""Ops that only rearrange elements."""

import itertools
import math
from collections.abc import Iterator

from ...ir import Op, Value
from ..builder import Builder, axes_in, filled, ints, refuse_empty_result
from ..rule import Decline, rule


@rule("Reshape ExpandDims Squeeze", "housekeeping")
def lower_reshape(op: Op, b: Builder) -> Value:
    """Adding or removing an axis of size 1 is a reshape like any other, since the shapes are static."""
    return b.reshape(op.inputs[0], op.output.shape)


@rule("Transpose")
def lower_transpose(op: Op, b: Builder) -> Value:
    """A transpose is TOSA's transpose, which takes the permutation as an attribute."""
    x = op.inputs[0]
    return b.transpose(x, [axis % x.rank for axis in ints(op.inputs[1], "permutation")])


@rule("ConcatV2", takes_empty=True)
def lower_concat(op: Op, b: Builder) -> Value:
    """A concatenation is TOSA's concat, which takes the axis as an attribute. Level 8K joins at most 64 tensors at
    once, so a longer list is joined in parts."""
    refuse_empty_result(op)
    return b.concat(op.inputs[:-1], *axes_in(op.inputs[-1], op.output.rank))


@rule("Pack")
def lower_pack(op: Op, b: Builder) -> Value:
    """Stacking gives each tensor a new axis of size 1 and concatenates along it."""
    axis = op.attrs.get("axis", 0) % op.output.rank
    return b.concat([b.with_unit_axis(x, axis) for x in op.inputs], axis)


@rule("Unpack Split SplitV")
def lower_split(op: Op, b: Builder) -> list[Value]:
    """Each part of a split is a slice of its own. TOSA has no split."""
    x = op.inputs[1 if op.kind == "Split" else 0]
    if op.kind == "Unpack":
        axis, sizes = op.attrs.get("axis", 0), [1] * len(op.outputs)
    else:
        [axis] = ints(op.inputs[0 if op.kind == "Split" else 2], "axis")
        sizes = [part.shape[axis] for part in op.outputs]
    starts = itertools.accumulate(sizes, initial=0)
    return [
        b.reshape(b.slice_axis(x, axis, start, size), part.shape) if part.size else filled(part)
        for part, start, size in zip(op.outputs, starts, sizes)
    ]


@rule("Pad PadV2")
def lower_pad(op: Op, b: Builder) -> Value:
    """A pad is TOSA's pad, which takes the pads as one flat list, and the value to pad with as an operand."""
    return b.pad(op.inputs[0], ints(op.inputs[1], "padding"), op.inputs[2] if op.kind == "PadV2" else None)


@rule("MirrorPad")
def lower_mirror_pad(op: Op, b: Builder) -> Value:
    """A mirror pad is concat(reverse(first cells), x, reverse(last cells)) on each axis. REFLECT leaves out the edge
    cell, and SYMMETRIC repeats it."""
    x, pads = op.inputs[0], ints(op.inputs[1], "padding")
    skip = 1 if op.attrs["mode"] == "REFLECT" else 0
    for axis, (before, after) in enumerate(zip(pads[::2], pads[1::2])):
        cuts = ((skip, before), (x.shape[axis] - skip - after, after))
        head, tail = ([b.reverse(b.slice_axis(x, axis, start, size), axis)] if size else [] for start, size in cuts)
        x = b.concat([*head, x, *tail], axis)
    return x


@rule("Tile")
def lower_tile(op: Op, b: Builder) -> Value:
    """A tile is TOSA's tile, whose multiples must be known at compile time."""
    return b.tile(op.inputs[0], ints(op.inputs[1], "list of multiples"))


@rule("BroadcastTo Fill")
def lower_broadcast(op: Op, b: Builder) -> Value:
    """A broadcast is a tile that repeats each axis of size 1."""
    return b.broadcast(op.inputs[1 if op.kind == "Fill" else 0], op.output.shape)


@rule("ReverseV2")
def lower_reverse(op: Op, b: Builder) -> Value:
    """Reversing several axes is one reverse for each, because TOSA's takes one axis."""
    x = op.inputs[0]
    for axis in ints(op.inputs[1], "axis"):
        x = b.reverse(x, axis % x.rank)
    return x


@rule("Slice")
def lower_slice(op: Op, b: Builder) -> Value:
    """A slice is TOSA's slice, with every size spelled out."""
    return b.slice(op.inputs[0], ints(op.inputs[1], "start"), op.output.shape)


def _selections(op: Op) -> Iterator[range]:
    """For each axis of the input, the positions that a StridedSlice takes, in order."""
    shape = op.inputs[0].shape
    specs = list(enumerate(zip(*(ints(value, "range") for value in op.inputs[1:]))))

    def flag(mask: str, index: int) -> bool:
        return bool(op.attrs.get(f"{mask}_mask", 0) >> index & 1)

    named = sum(not (flag("ellipsis", index) or flag("new_axis", index)) for index, _ in specs)
    axes = map(range, shape)
    for index, (begin, end, step) in specs:
        if flag("ellipsis", index):
            yield from itertools.islice(axes, len(shape) - named)
        elif flag("new_axis", index):
            continue
        elif flag("shrink_axis", index):
            yield next(axes)[begin:][:1]
        else:
            yield next(axes)[None if flag("begin", index) else begin : None if flag("end", index) else end : step]
    yield from axes


@rule("StridedSlice")
def lower_strided_slice(op: Op, b: Builder) -> Value:
    """x[::n] = reshape(x, [-1, n])[:, 0], because TOSA's slice has no stride. A negative stride also reverses the
    result."""
    selections = list(_selections(op))
    refuse_empty_result(op)
    starts = [min(cells[0], cells[-1]) for cells in selections]
    x = b.slice(op.inputs[0], starts, [abs(cells[-1] - cells[0]) + 1 for cells in selections])
    for axis, cells in enumerate(selections):
        step, shape = abs(cells.step), x.shape
        if step > 1 and len(cells) > 1:
            rows = b.reshape(x, (math.prod(shape[:axis]), shape[axis], -1))
            rows = b.reshape(b.pad(rows, (0, step - 1), axis=1), (rows.shape[0], len(cells), step, -1))
            x = b.reshape(b.slice_axis(rows, 2, 0, 1), (*shape[:axis], len(cells), *shape[axis + 1 :]))
        if cells.step < 0:
            x = b.reverse(x, axis)
    return b.as_result(x)


@rule("SpaceToBatchND")
def lower_space_to_batch(op: Op, b: Builder) -> Value:
    """SpaceToBatchND is a pad, a reshape and a transpose. Each axis is split into its blocks and the places within a
    block, and those places move in front of the batch."""
    x, blocks = b.pad(op.inputs[0], ints(op.inputs[2], "padding"), axis=1), ints(op.inputs[1], "block shape")
    split = [size for whole, block in zip(x.shape[1:], blocks) for size in (whole // block, block)]
    perms = [*range(2, len(split) + 1, 2), 0, *range(1, len(split) + 2, 2)]
    return b.as_result(b.transpose(b.reshape(x, [x.shape[0], *split, -1]), perms))


@rule("BatchToSpaceND")
def lower_batch_to_space(op: Op, b: Builder) -> Value:
    """BatchToSpaceND is a reshape, a transpose and a slice. The places within a block move from the batch back into
    their axes, and the result is cropped."""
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
    in_space, in_depth = ("NHyWxC", "NHWyxC") if layout == "NHWC" else ("NCHyWx", "NyxCHW")  # y and x are in a block
    coarse, before, after = (op.output, in_space, in_depth) if op.kind == "SpaceToDepth" else (x, in_depth, in_space)
    sizes = dict(zip(layout, coarse.shape)) | {"y": block, "x": block, "C": -1}
    return b.as_result(b.transpose(b.reshape(x, [sizes[name] for name in before]), [*map(before.index, after)]))
