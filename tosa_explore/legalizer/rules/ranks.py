"""Level 8K allows rank 6. Axes that an op treats alike can be joined, and the reshapes on each side then merge away."""

import itertools
import math
from collections.abc import Hashable, Sequence

from ...dialects import Trait, data_operands, has, names_with
from ...dialects.tosa.checks import MAX_RANK
from ...ir import Op, Value
from ..builder import Builder, ints, shape_operand
from ..rule import rule


def _joined(x: Value, groups: Sequence[Sequence[int]]) -> list[int]:
    return [math.prod(x.shape[axis] for axis in group) for group in groups]


@rule("tosa.transpose", "repair")
def transpose_in_stages(op: Op, b: Builder) -> Value | None:
    """Level 8K allows rank 6. Any permutation is a series of moves of one axis, and each of those needs only rank 4."""
    x = op.inputs[0]
    if x.rank <= MAX_RANK:
        return None
    sizes, order = x.shape, [axis for axis in range(x.rank) if x.shape[axis] > 1]
    for place, axis in enumerate([axis for axis in op.attrs["perms"] if sizes[axis] > 1]):
        if (at := order.index(axis)) != place:
            groups = (order[:place], order[place:at], [axis], order[at + 1 :])
            x = b.transpose(b.reshape(x, _joined(op.inputs[0], groups)), (0, 2, 1, 3))
            order.insert(place, order.pop(at))
    return b.reshape(x, op.output.shape)


@rule([*names_with(Trait.ELEMENTWISE | Trait.ALONG_AN_AXIS, "tosa"), "tosa.slice", "tosa.pad", "tosa.tile"], "repair")
def join_axes(op: Op, b: Builder) -> Value | None:
    """Level 8K allows rank 6. Neighbouring axes that this op leaves alone, or broadcasts alike, become one."""
    rank = op.output.rank
    if rank <= MAX_RANK:
        return None
    data = data_operands(op)

    def treatment(axis: int) -> Hashable:
        if has(op, Trait.ELEMENTWISE):
            return tuple(x.shape[axis] == op.output.shape[axis] for x in data)
        return axis if axis == op.attrs.get("axis") or data[0].shape[axis] != op.output.shape[axis] else None

    groups = [list(group) for _, group in itertools.groupby(range(rank), treatment)]
    if len(groups) == rank:
        return None
    shape, rest = _joined(op.output, groups), list(op.inputs[len(data) :])
    if not has(op, Trait.ELEMENTWISE | Trait.ALONG_AN_AXIS):  # a joined axis is untouched, so its first speaks for it
        numbers, width = ints(rest[0], "shape"), 2 if op.kind == "pad" else 1
        rest[0] = shape_operand([numbers[group[0] * width + side] for group in groups for side in range(width)])
        rest[1:] = [shape_operand(shape)] if op.kind == "slice" else rest[1:]
    attrs = {"axis": groups.index([op.attrs["axis"]])} if "axis" in op.attrs else {}
    b.say(f"{op.output.type} is handled as {'x'.join(map(str, shape))}.")
    inputs = [*(b.reshape(x, _joined(x, groups)) for x in data), *rest]
    return b.reshape(b.like(op, inputs, tuple(shape), "", **attrs), op.output.shape)
