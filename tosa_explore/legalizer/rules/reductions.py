"""Reductions, softmax and matrix products."""

import math
from collections.abc import Sequence

from ...ir import Op, Value, dtypes
from ..builder import Builder, ints, zero
from ..rule import Decline, rule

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


@rule("MatMul BatchMatMul BatchMatMulV2")
def lower_matmul(op: Op, b: Builder) -> Value:
    """TOSA's matmul takes exactly one batch axis and no transposes. Half types are summed in f32."""
    if not dtypes.is_float(op.output.dtype):
        raise Decline(f"TOSA's integer matmul widens its result, so none maps {op.output.dtype} to {op.output.dtype}.")
    batch = op.output.shape[:-2]
    flags = (("transpose_a", "adj_x"), ("transpose_b", "adj_y"))
    left, right = (
        b.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2)) if any(map(op.attrs.get, keys)) else x
        for x, keys in zip(op.inputs, flags)
    )

    def batched(x: Value) -> Value:
        x = b.reshape(x, (1,) * (op.output.rank - x.rank) + x.shape)
        x = b.tile(x, [*(whole // size for whole, size in zip(batch, x.shape)), 1, 1])
        return b.reshape(x, (-1, *x.shape[-2:]))

    if math.prod(right.shape[:-2]) == 1:  # one matrix for the whole batch, so the batch joins the rows
        left, right = b.reshape(left, (1, -1, left.shape[-1])), b.reshape(right, (1, *right.shape[-2:]))
    else:
        left, right = batched(left), batched(right)
    product = b.tosa("matmul", left, right, zero(left.dtype), zero(left.dtype), dtype="f32")
    return b.reshape(b.cast(product, op.output.dtype), op.output.shape)
