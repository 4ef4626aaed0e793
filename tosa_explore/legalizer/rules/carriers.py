"""Integer types that TOSA 1.0 does not have travel in one that it has.

`tx.widen` stands between a carrier and the value that it carries. Each rule here moves it past one op, until it
reaches an output and the driver drops it.
"""

import math
from dataclasses import replace

import numpy as np

from ...ir import Op, Type, Value, constant
from ...ir.dtypes import CARRIERS, is_float
from ...oracle.purity import MOVEMENT, is_pure
from ..builder import Builder
from ..rule import Decline, rule

_SIGNLESS = ("rescale", "reshape", "slice", "transpose", "concat", "pad", "identity", "tile", "reverse", "gather")
_RING = frozenset({"Add", "AddV2", "AddN", "Sub", "Mul", "Sum"})
_GROWING = _RING | {"Mean", "Prod", "Square", "SquaredDifference", "Pow", "LeftShift", "ScatterNd"}
_INDEXED = {"ScatterNd": 0, "Gather": 1, "GatherV2": 1, "GatherNd": 1, "OneHot": 0}


def widen(carrier: Value, result: Value, like: Op | None = None) -> Op:
    return Op("tx.widen", (carrier,), (result,), {}, like.layer if like else result.name, like.line if like else None)


def _narrowed(x: Value, b: Builder) -> Value:
    if x.dtype not in CARRIERS:
        return x
    if x.data is not None:
        narrow = constant(x.data.astype(np.int64).astype(f"int{CARRIERS[x.dtype][1:]}"))
        if x.dtype == "i64" and not np.array_equal(narrow.data, x.data):  # type: ignore[arg-type]
            raise Decline("It has a 64-bit constant that does not fit 32 bits, and TOSA 1.0 has no 64-bit integers.")
        return narrow
    if not (source := b.source(x, "tx.widen")):
        raise Decline(f"TOSA 1.0 has no {x.dtype}, and the op that makes its input did not convert.")
    return source.inputs[0]


def _widened(carrier: Value, like: Value, b: Builder) -> Value:
    if like.dtype not in CARRIERS:
        return carrier
    b.ops.append(widen(carrier, Value(like.type), b.root))
    return b.ops[-1].output


def _largest(x: Value, b: Builder, depth: int = 16) -> int:
    """A bound on the size of an integer value, from the ops that make it."""
    if x.data is not None:
        return max(int(x.data.max(initial=0)), -int(x.data.min(initial=0)))
    op = b.graph.producer(x) if depth else None
    if op and op.kind == "argmax":
        return op.inputs[0].size
    if op and op.kind in ("widen", "reshape", "transpose", "slice", "cast") and not is_float(op.inputs[0].dtype):
        return _largest(op.inputs[0], b, depth - 1)
    if op and op.kind in ("add", "sub", "mul"):
        return _combined(op.kind, [_largest(each, b, depth // 2) for each in op.inputs[:2]])
    return 1 << {"i1": 0, "i8": 8, "i16": 16}.get(x.dtype, 31)


def _combined(kind: str, sizes: list[int]) -> int:
    return math.prod(sizes) if kind.lower() == "mul" else sum(sizes)


def _only_indexes(value: Value, b: Builder, depth: int = 16) -> bool:
    """Whether a value ends only as an index. A valid index fits 32 bits, and so do the steps towards it."""
    users = b.graph.users(value)
    return (
        depth > 0
        and len(users) == b.graph.use_count(value)
        and all(
            op.inputs[_INDEXED[op.kind]] is value
            if op.kind in _INDEXED
            else op.kind in MOVEMENT | _RING and all(_only_indexes(each, b, depth - 1) for each in op.outputs)
            for op in users
        )
    )


def _may_overflow(op: Op, b: Builder) -> bool:
    if op.kind not in _GROWING or op.output.dtype != "i64" or (op.kind in _RING and _only_indexes(op.output, b)):
        return False
    sizes = [_largest(each, b) for each in op.inputs]
    if op.kind in ("Sum", "Mean"):
        return sizes[0] * op.inputs[0].size >= 1 << 31
    return op.kind not in _RING or _combined(op.kind, sizes) >= 1 << 31


def _unsigned_value(x: Value, b: Builder) -> Value:
    """An unsigned value as the i32 that it stands for."""
    return b.apply("bitwise_and", b.cast(_narrowed(x, b), "i32"), (1 << int(x.dtype[2:])) - 1)


@rule("Cast", "repair")
def carry_cast(op: Op, b: Builder) -> Value | None:
    """TOSA 1.0's integers have no sign and at most 32 bits. An unsigned value travels as its bit pattern, and a 64-bit
    one as 32 bits."""
    x, result = op.inputs[0], op.output
    if not {x.dtype, result.dtype} & CARRIERS.keys():
        return None
    x = _unsigned_value(x, b) if x.dtype in ("ui8", "ui16") else _narrowed(x, b)
    carrier = Value(Type(result.shape, CARRIERS.get(result.dtype, result.dtype)))
    b.say(f"This cast of {op.inputs[0].dtype} to {result.dtype} is done from {x.dtype} to {carrier.dtype}.")
    b.ops.append(replace(op, inputs=(x,), outputs=(carrier,), identity=object()))
    return _widened(carrier, result, b)


@rule("ResizeBilinear", "repair")
def resize_as_float(op: Op, b: Builder) -> Value | None:
    """A bilinear resize gives floats, so an image of a type that TOSA does not have can become floats first."""
    if op.inputs[0].dtype not in CARRIERS:
        return None
    floats = Value(Type(op.inputs[0].shape, "f32"))
    b.ops.append(Op("tf.Cast", op.inputs[:1], (floats,), {}, op.layer, op.line))
    return b.like(op, (floats, *op.inputs[1:]), op.output.shape)


@rule("tosa.cast", "housekeeping", repairs="type")
def drop_idle_cast(op: Op, b: Builder) -> Value | None:
    """TOSA has no cast of a type to itself."""
    return op.inputs[0] if op.inputs[0].type == op.output.type else None


@rule("", "repair", repairs="type unsigned-type")
def carry(op: Op, b: Builder) -> list[Value] | None:
    """TOSA 1.0's integers have no sign and at most 32 bits. An unsigned value travels as its bit pattern, which only a
    rescale or a cast reads as a number. A 64-bit value travels as 32 bits, which is enough for any index."""
    wide = {value.dtype for value in (*op.inputs, *op.outputs) if value.data is None} & CARRIERS.keys()
    in_tosa = op.dialect == "tosa" and (op.kind in _SIGNLESS or (op.kind in ("argmax", "cast") and wide == {"i64"}))
    if not wide or op.kind == "Cast" or not (is_pure(op) or in_tosa):
        return None
    unsigned_index = op.kind in _INDEXED and op.inputs[_INDEXED[op.kind]].dtype.startswith("u")
    if (
        op.dialect == "tf"
        and wide != {"i64"}
        and (op.kind not in {*MOVEMENT, "ResizeNearestNeighbor"} or unsigned_index)
    ):
        raise Decline(f"TOSA 1.0 has no arithmetic on {', '.join(sorted(wide))}. Cast to int32 or to a float first.")
    inputs = tuple(_narrowed(x, b) for x in op.inputs)
    if _may_overflow(op, b):
        raise Decline("Its 64-bit result may not fit 32 bits, which is all that TOSA 1.0 has. If it does, use int32.")
    results = tuple(Value(Type(value.shape, CARRIERS.get(value.dtype, value.dtype))) for value in op.outputs)
    b.ops.append(replace(op, inputs=inputs, outputs=results, identity=object()))
    b.say(
        f"This {op.kind} works on {' and '.join(f'{CARRIERS[dtype]} in place of {dtype}' for dtype in sorted(wide))}."
    )
    return [_widened(carrier, value, b) for carrier, value in zip(results, op.outputs)]
