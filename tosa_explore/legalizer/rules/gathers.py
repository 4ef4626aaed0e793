"""Ops that pick elements by index."""

import math
from collections.abc import Sequence

import numpy as np

from ...ir import Op, Value, constant
from ..builder import Builder, ints
from ..rule import Decline, rule


def _indices(b: Builder, value: Value, limits: Sequence[int]) -> Value:
    """`limits` are the sizes that the indices' last axis, or every index, must stay below."""
    if value.data is not None:
        if (outside := value.data[(value.data < 0) | (value.data >= np.squeeze(limits))]).size:
            raise Decline(
                f"Its constant index {outside.flat[0]} lies outside a size of {' by '.join(map(str, limits))}."
            )
        return constant(value.data, "i32")
    return b.cast(value, "i32")


@rule("Gather GatherV2")
def lower_gather(op: Op, b: Builder) -> Value:
    """TOSA's gather has one form: rows of a [batch, rows, columns] table, picked by [batch, count] indices. Other
    gathers are reshaped, and if need be transposed, into it."""
    x = op.inputs[0]
    axis = ints(op.inputs[2], "axis")[0] % x.rank if op.kind == "GatherV2" else 0
    indices = _indices(b, op.inputs[1], [x.shape[axis]])
    shared = op.attrs.get("batch_dims", 0)
    shared += indices.rank if shared < 0 else 0
    batch, outer, rows = math.prod(x.shape[:shared]), math.prod(x.shape[shared:axis]), x.shape[axis]
    count = indices.size // batch
    if outer > 1:
        x = b.transpose(b.reshape(x, (batch, outer, rows, -1)), (0, 2, 1, 3))
    table = b.reshape(x, (batch, rows, -1))
    b.say(f"{count} indices pick from {rows} rows of {table.shape[2]}, in a batch of {batch}.")
    picked = b.tosa("gather", table, b.reshape(indices, (batch, count)))
    if outer > 1:
        picked = b.transpose(b.reshape(picked, (batch, count, outer, -1)), (0, 2, 1, 3))
    return b.reshape(picked, op.output.shape)


@rule("GatherNd")
def lower_gather_nd(op: Op, b: Builder) -> Value:
    """Each tuple of coordinates is multiplied out into one row number of the flattened tensor."""
    x, depth = op.inputs[0], op.inputs[1].shape[-1]
    indices = _indices(b, op.inputs[1], x.shape[:depth])
    steps = [math.prod(x.shape[axis + 1 : depth]) for axis in range(depth)]
    rows = b.reshape(indices, (-1, depth))
    if depth > 1:
        rows = b.tosa("reduce_sum", b.apply("mul", rows, steps), axis=1)
    b.say(f"{depth} coordinates, weighted by {steps}, pick from {math.prod(x.shape[:depth])} rows.")
    table = b.reshape(x, (1, math.prod(x.shape[:depth]), -1))
    return b.reshape(b.tosa("gather", table, b.reshape(rows, (1, -1))), op.output.shape)
