"""Reductions and softmax."""

import math
from collections.abc import Sequence

from ...ir import Op, Value, dtypes
from ..builder import Builder, ints
from ..rule import rule

_REDUCE = {"Sum": "sum", "Mean": "sum", "Prod": "product", "Max": "max", "Min": "min", "All": "all", "Any": "any"}


def reduce_over(b: Builder, kind: str, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        if x.shape[axis] > 1:
            x = b.tosa(f"reduce_{kind}", x, axis=axis, **({"nan_mode": "PROPAGATE"} if kind in ("max", "min") else {}))
    return x


@rule(" ".join(_REDUCE))
def lower_reduction(op: Op, b: Builder) -> Value:
    """TOSA reduces one axis at a time and keeps it, with size 1. A mean is a sum times one over the count."""
    x = op.inputs[0]
    axes = sorted({axis % x.rank for axis in ints(op.inputs[1], "axis")})
    count = math.prod(x.shape[axis] for axis in axes)
    b.say(f"Each result is the {op.kind.lower()} of {count} elements, along axes {axes} of {x.type}.")

    def compute(wide: Value) -> Value:
        reduced = reduce_over(b, _REDUCE[op.kind], wide, axes)
        if op.kind != "Mean":
            return reduced
        return b.apply("mul", reduced, 1 / count) if dtypes.is_float(x.dtype) else b.apply("intdiv", reduced, count)

    return b.reshape(b.in_f32(compute, x) if op.kind in ("Sum", "Mean", "Prod") else compute(x), op.output.shape)


@rule("Softmax")
def lower_softmax(op: Op, b: Builder) -> Value:
    """TOSA has no softmax. The maximum is subtracted first, so that the exponential cannot overflow."""

    def compute(x: Value) -> Value:
        powers = b.apply("exp", b.apply("sub", x, reduce_over(b, "max", x, [x.rank - 1])))
        return b.apply("mul", powers, b.apply("reciprocal", reduce_over(b, "sum", powers, [x.rank - 1])))

    return b.in_f32(compute, op.inputs[0])
