"""Reductions and softmax."""

import math
from collections.abc import Sequence

from ...ir import Op, Value, constant, dtypes
from ..builder import Builder, ints
from ..formulas import Term, terms
from ..rule import rule
from .quotients import divided

_REDUCE = {"Sum": "sum", "Mean": "sum", "Prod": "product", "Max": "max", "Min": "min", "All": "all", "Any": "any"}


def reduce_over(b: Builder, kind: str, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        if x.shape[axis] > 1:
            x = b.tosa(f"reduce_{kind}", x, axis=axis, **({"nan_mode": "PROPAGATE"} if kind in ("max", "min") else {}))
    return x


def _axes(op: Op, b: Builder) -> tuple[list[int], int]:
    """The axes that an op reduces, and how many elements go into each result."""
    x = op.inputs[0]
    axes = sorted({axis % x.rank for axis in ints(op.inputs[1], "axis")})
    count = math.prod(x.shape[axis] for axis in axes)
    b.say(f"Each result is the {op.kind.lower()} of {count} elements, along axes {axes} of {x.type}.")
    return axes, count


@rule("Mean")
def lower_long_integer_mean(op: Op, b: Builder) -> Value | None:
    """TensorFlow sums the integers of a mean in 64 bits, and TOSA has only 32. So each is divided by the count first.
    The quotients are summed. The remainders are summed in groups too small to overflow, and divided again."""
    x = op.inputs[0]
    if x.dtype != "i32":
        return None
    axes, count = _axes(op, b)
    if count == 1 or count * b.graph.narrowings.ranges.of(x).size < 2**31:
        return None
    kept = [axis for axis in range(x.rank) if axis not in axes]
    rest = b.reshape(b.transpose(x, [*kept, *axes]), (op.output.size, count))
    total = Term(b, constant(0, "i32"))
    while True:
        quotients = b.apply("intdiv", rest, count)
        rest = b.apply("sub", rest, b.apply("mul", quotients, count))
        total += reduce_over(b, "sum", quotients, [1])
        rows, length = rest.shape
        if length == 1:
            break
        group = min(length, 2**31 // count)
        groups = b.reshape(b.pad(rest, (0, 0, 0, -length % group)), (rows, -1, group))
        rest = b.reshape(reduce_over(b, "sum", groups, [2]), (rows, -1))
    last = Term(b, rest)  # the mean is rounded towards zero, so a remainder of the other sign costs one
    mean = total - ((total > 0) & (last < 0)).to("i32") + ((total < 0) & (last > 0)).to("i32")
    return b.reshape(mean.value, op.output.shape)


@rule(_REDUCE)
def lower_reduction(op: Op, b: Builder) -> Value:
    """TOSA reduces one axis at a time and keeps it, with size 1. A mean is a sum, divided by the count."""
    axes, count = _axes(op, b)
    x = b.widened(op.inputs[0]) if op.kind in ("Sum", "Mean", "Prod") else op.inputs[0]
    reduced = reduce_over(b, _REDUCE[op.kind], x, axes)
    if op.kind == "Mean" and dtypes.is_float(x.dtype):
        reduced = divided(*terms(b, [reduced, constant(count, x.dtype)])).value
    elif op.kind == "Mean":
        reduced = b.apply("intdiv", reduced, count)
    return b.reshape(b.cast(reduced, op.output.dtype), op.output.shape)


@rule("Cumsum")
def lower_running_sum(op: Op, b: Builder) -> Value:
    """TOSA has no running sum. Each round adds a copy of the partial sums, shifted twice as far as in the round before,
    so n elements take log2(n) rounds."""
    x = b.widened(op.inputs[0])
    axis = ints(op.inputs[1], "axis")[0] % x.rank
    length = x.shape[axis]

    def shifted(sums: Value, distance: int) -> Value:
        before, after = (0, distance) if op.attrs.get("reverse") else (distance, 0)
        pads = [pad for each in range(sums.rank) for pad in ((before, after) if each == axis else (0, 0))]
        return b.slice_axis(b.pad(sums, pads), axis, after, length)

    if op.attrs.get("exclusive"):
        x = shifted(x, 1)
    distances = [2**power for power in range((length - 1).bit_length())]
    for distance in distances:
        x = b.apply("add", x, shifted(x, distance))
    b.say(f"Axis {axis} of {op.output.type} has {length} elements, so the shifts are {distances}.")
    return b.cast(x, op.output.dtype)


@rule("Softmax")
def lower_softmax(op: Op, b: Builder) -> Value:
    """TOSA has no softmax. The maximum is subtracted first, so that the exponential cannot overflow."""

    def compute(x: Value) -> Value:
        powers = b.apply("exp", b.apply("sub", x, reduce_over(b, "max", x, [x.rank - 1])))
        return b.apply("mul", powers, b.apply("reciprocal", reduce_over(b, "sum", powers, [x.rank - 1])))

    return b.in_f32(compute, op.inputs[0])
