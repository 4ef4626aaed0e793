"""Integer types that TOSA 1.0 does not have travel in one that it has.

`tx.widen` stands between a carrier and the value that it carries. Each rule here moves it past one op, until it
reaches an output and the driver drops it.
"""

from dataclasses import replace

import numpy as np

from ...ir import Op, Type, Value, constant
from ...ir.dtypes import CARRIERS
from ...oracle.purity import MOVEMENT, is_pure
from ..builder import Builder
from ..rule import Decline, rule

_SIGNLESS = ("rescale", "reshape", "slice", "transpose", "concat", "pad", "identity", "tile", "reverse", "gather")
_INDEXED = {"Gather": 1, "GatherV2": 1, "GatherNd": 1, "OneHot": 0}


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


@rule("", "repair", repairs="type unsigned-type")
def carry(op: Op, b: Builder) -> list[Value] | None:
    """TOSA 1.0's integers have no sign and at most 32 bits. An unsigned value travels as its bit pattern, which only a
    rescale or a cast reads as a number. A 64-bit value travels as 32 bits, which is enough for any index."""
    wide = {value.dtype for value in (*op.inputs, *op.outputs) if value.data is None} & CARRIERS.keys()
    if not wide or op.kind == "Cast" or not (is_pure(op) or (op.dialect == "tosa" and op.kind in _SIGNLESS)):
        return None
    unsigned_index = op.kind in _INDEXED and op.inputs[_INDEXED[op.kind]].dtype.startswith("u")
    if op.dialect == "tf" and wide != {"i64"} and (op.kind not in MOVEMENT or unsigned_index):
        raise Decline(f"TOSA 1.0 has no arithmetic on {', '.join(sorted(wide))}. Cast to int32 or to a float first.")
    results = tuple(Value(Type(value.shape, CARRIERS.get(value.dtype, value.dtype))) for value in op.outputs)
    b.ops.append(replace(op, inputs=tuple(_narrowed(x, b) for x in op.inputs), outputs=results, identity=object()))
    b.say(
        f"This {op.kind} works on {' and '.join(f'{CARRIERS[dtype]} in place of {dtype}' for dtype in sorted(wide))}."
    )
    return [_widened(carrier, value, b) for carrier, value in zip(results, op.outputs)]
