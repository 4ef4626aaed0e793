"""Ops that only rearrange elements."""

import itertools
import math
from collections.abc import Iterator

from ...ir import Op, Value
from ..builder import Builder, ints
from ..rule import Decline, rule


@rule("Reshape ExpandDims Squeeze", "housekeeping")
def lower_reshape(op: Op, b: Builder) -> Value:
    """With static shapes, adding or removing an axis of size 1 is a reshape like any other."""
    return b.reshape(op.inputs[0], op.output.shape)


@rule("Transpose")
def lower_transpose(op: Op, b: Builder) -> Value:
    """In TOSA the permutation is an attribute."""
    x = op.inputs[0]
    return b.transpose(x, [axis % x.rank for axis in ints(op.inputs[1], "permutation")])


@rule("ConcatV2", takes_empty=True)
def lower_concat(op: Op, b: Builder) -> Value:
    """The axis becomes an attribute. Level 8K joins at most 64 tensors at once, so a longer list is joined in parts."""
    return b.concat(op.inputs[:-1], ints(op.inputs[-1], "axis")[0] % op.output.rank)


@rule("Pack")
def lower_pack(op: Op, b: Builder) -> Value:
    """Stacking gives each tensor a new axis of size 1 and concatenates along it."""
    axis, shape = op.attrs.get("axis", 0) % op.output.rank, op.inputs[0].shape
    return b.concat([b.reshape(x, (*shape[:axis], 1, *shape[axis:])) for x in op.inputs], axis)


@rule("Unpack Split SplitV")
def lower_split(op: Op, b: Builder) -> list[Value]:
    """TOSA has no split, so each part is a slice of its own."""
    x = op.inputs[1 if op.kind == "Split" else 0]
    if op.kind == "Unpack":
        axis, sizes = op.attrs.get("axis", 0), [1] * len(op.outputs)
    else:
        [axis] = ints(op.inputs[0 if op.kind == "Split" else 2], "axis")
        sizes = [part.shape[axis] for part in op.outputs]
    starts = itertools.accumulate(sizes, initial=0)
    return [
        b.reshape(b.slice_axis(x, axis, *cut), part.shape) if part.size else b.zeros(part.shape, part.dtype)
        for part, *cut in zip(op.outputs, starts, sizes)
    ]


@rule("Pad PadV2")
def lower_pad(op: Op, b: Builder) -> Value:
    """TOSA takes the pads as one flat list, and the value to pad with as an operand."""
    return b.pad(op.inputs[0], ints(op.inputs[1], "padding"), *op.inputs[2:])


@rule("Tile")
def lower_tile(op: Op, b: Builder) -> Value:
    """TOSA has the same op, with the multiples known at compile time."""
    return b.tile(op.inputs[0], ints(op.inputs[1], "list of multiples"))


@rule("BroadcastTo Fill")
def lower_broadcast(op: Op, b: Builder) -> Value:
    """Broadcasting tiles the axes of size 1."""
    x = op.inputs[1 if op.kind == "Fill" else 0]
    x = b.reshape(x, (1,) * (op.output.rank - x.rank) + x.shape)
    return b.tile(x, [whole // size for whole, size in zip(op.output.shape, x.shape)])


@rule("ReverseV2")
def lower_reverse(op: Op, b: Builder) -> Value:
    """TOSA reverses one axis at a time."""
    x = op.inputs[0]
    for axis in ints(op.inputs[1], "axis"):
        x = b.reverse(x, axis % x.rank)
    return x


@rule("Slice")
def lower_slice(op: Op, b: Builder) -> Value:
    """TOSA has the same op, with every size spelled out."""
    return b.slice(op.inputs[0], ints(op.inputs[1], "start"), op.output.shape)


def _selections(op: Op) -> Iterator[range]:
    """For each axis of the input, the positions that a StridedSlice takes, in order."""
    shape = op.inputs[0].shape
    specs = list(enumerate(zip(*(ints(value, "range") for value in op.inputs[1:]))))

    def flag(mask: str, index: int) -> bool:
        return bool(op.attrs.get(f"{mask}_mask", 0) >> index & 1)

    named = sum(not (flag("ellipsis", index) or flag("new_axis", index)) for index, _ in specs)
    sizes = iter(shape)
    for index, (begin, end, step) in specs:
        if flag("ellipsis", index):
            yield from (range(next(sizes)) for _ in range(len(shape) - named))
        elif flag("shrink_axis", index) and not flag("new_axis", index):
            begin %= next(sizes)
            yield range(begin, begin + 1)
        elif not flag("new_axis", index):
            yield range(next(sizes))[
                None if flag("begin", index) else begin : None if flag("end", index) else end : step
            ]
    yield from map(range, sizes)


@rule("StridedSlice")
def lower_strided_slice(op: Op, b: Builder) -> Value:
    """TOSA's slice has no stride. To take every nth cell, the axis is folded into rows of n and the first column is
    kept. A negative stride reverses the result."""
    selections = list(_selections(op))
    if not all(selections):
        raise Decline("Its result is empty, and every dimension of a TOSA tensor must be at least 1.")
    x = b.slice(op.inputs[0], [min(s[0], s[-1]) for s in selections], [abs(s[-1] - s[0]) + 1 for s in selections])
    for axis, selection in enumerate(selections):
        step, shape = abs(selection.step), x.shape
        if step > 1 and len(selection) > 1:
            rows = b.reshape(x, (math.prod(shape[:axis]), shape[axis], -1))
            rows = b.reshape(b.pad(rows, (0, 0, 0, step - 1, 0, 0)), (rows.shape[0], len(selection), step, -1))
            x = b.reshape(b.slice_axis(rows, 2, 0, 1), (*shape[:axis], len(selection), *shape[axis + 1 :]))
        if selection.step < 0:
            x = b.reverse(x, axis)
    return b.reshape(x, op.output.shape)
