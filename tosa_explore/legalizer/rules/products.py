"""Matrix products."""

import math
from dataclasses import replace

from ...dialects.sums import einsum_labels
from ...ir import Op, Value, dtypes
from ..builder import Builder, zero
from ..rule import Decline, rule
from .reductions import reduce_over


@rule("Einsum")
def lower_einsum(op: Op, b: Builder) -> Value:
    """An einsum is a matrix product once its axes are sorted: those in both operands and the result are the batch,
    those in both operands alone are summed, and the rest are the rows and the columns."""
    labels, result = einsum_labels(op)
    if any(len(set(each)) < len(each) for each in (*labels, result)):
        raise Decline(f"Its equation {op.attrs['equation']} takes or makes a diagonal.")
    shared = [label for label in labels[0] if labels[1:] and label in labels[1]]
    batch, summed = ([label for label in shared if (label in result) == kept] for kept in (True, False))
    free = [[label for label in each if label in result and label not in shared] for each in labels]

    def arranged(side: int, *groups: list[str]) -> Value:
        x, own, order = op.inputs[side], labels[side], [label for group in groups for label in group]
        alone = [axis for axis, label in enumerate(own) if label not in order]
        x = b.in_f32(lambda wide: reduce_over(b, "sum", wide, alone), x) if alone else x
        sizes = [math.prod(x.shape[own.index(label)] for label in group) for group in groups]
        return b.reshape(b.transpose(x, [*map(own.index, order), *alone]), sizes)

    size, lead = dict(zip(result, op.output.shape)), [[label] for label in batch]
    order = [*batch, *(label for each in free for label in each)]
    product = arranged(0, *lead, free[0], summed)
    if labels[1:]:
        right = arranged(1, *lead, summed, free[1])
        shape = (*(size[label] for label in batch), product.shape[-2], right.shape[-1])
        b.say(f"{op.attrs['equation']} is {product.type} times {right.type}.")
        product = b.like(replace(op, attrs={}), (product, right), shape, "tf.BatchMatMulV2")
    return b.transpose(b.reshape(product, [size[label] for label in order]), [*map(order.index, result)])


def matmul_operands(b: Builder, op: Op, left: Value, right: Value) -> tuple[Value, Value]:
    """With the op's transposes done, and with one batch axis of the same size."""
    batch = op.output.shape[:-2]
    flags = (("transpose_a", "adj_x"), ("transpose_b", "adj_y"))
    left, right = (
        b.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2)) if any(map(op.attrs.get, keys)) else x
        for x, keys in zip((left, right), flags)
    )

    def batched(x: Value) -> Value:
        x = b.reshape(x, (1,) * (op.output.rank - x.rank) + x.shape)
        x = b.tile(x, [*(whole // size for whole, size in zip(batch, x.shape)), 1, 1])
        return b.reshape(x, (-1, *x.shape[-2:]))

    if math.prod(right.shape[:-2]) == 1:  # one matrix for the whole batch, so the batch joins the rows
        return b.reshape(left, (1, -1, left.shape[-1])), b.reshape(right, (1, *right.shape[-2:]))
    return batched(left), batched(right)


@rule("BatchMatMulV3")
def lower_typed_matmul(op: Op, b: Builder) -> Value:
    """This product names its result's type. TOSA has the one that takes i8 to i32, and those that keep their type."""
    left, right = op.inputs
    types = (left.dtype, right.dtype, op.output.dtype)
    b.say(f"{left.type} times {right.type} gives {op.output.type}.")
    if len(set(types)) == 1:
        return b.like(op, op.inputs, op.output.shape, "tf.BatchMatMulV2")
    if types != ("i8", "i8", "i32"):
        raise Decline(f"TOSA has no product of {left.dtype} and {right.dtype} that gives {op.output.dtype}.")
    product = b.tosa("matmul", *matmul_operands(b, op, left, right), zero("i8"), zero("i8"), dtype="i32")
    return b.reshape(product, op.output.shape)


@rule("MatMul BatchMatMul BatchMatMulV2")
def lower_matmul(op: Op, b: Builder) -> Value:
    """TOSA's matmul takes exactly one batch axis and no transposes. Half types are summed in f32."""
    if not dtypes.is_float(op.output.dtype):
        raise Decline(f"TOSA's integer matmul widens its result, so none maps {op.output.dtype} to {op.output.dtype}.")
    left, right = matmul_operands(b, op, *op.inputs)
    product = b.tosa("matmul", left, right, zero(left.dtype), zero(left.dtype), dtype="f32")
    return b.reshape(b.cast(product, op.output.dtype), op.output.shape)
