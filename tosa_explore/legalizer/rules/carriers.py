"""Integer types that TOSA 1.0 does not have travel in one that it has.

`tx.widen` stands between a carrier and the value that it carries. Each rule here moves it past one op, until it
reaches an output and the driver drops it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ...dialects import WIDEN, Trait, data_operands, has, is_pure_tf, names_with, row_of, term_count
from ...ir import Op, Type, Value, constant
from ...ir.dtypes import CARRIERS, is_float
from ..builder import Builder
from ..formulas import Term, terms
from ..narrowing import Narrowing
from ..rule import Decline, rule
from .elementwise import truncated

_TOO_WIDE = (
    "Its 64-bit result may not fit 32 bits, which is all that TOSA 1.0 has. If it does fit, use int32, or clip the "
    "operands so that this shows."
)


def widen(carrier: Value, result: Value, like: Op | None = None) -> Op:
    return like.derived(WIDEN, [carrier], [result]) if like else Op(WIDEN, (carrier,), (result,), location=result.name)


def carried_constant(x: Value) -> Value | None:
    """A constant in its carrier's type. None if it is no constant, or has 64-bit numbers that do not fit."""
    if x.data is None:
        return None
    narrow = x.data.astype(np.int64).astype(f"int{CARRIERS[x.dtype][1:]}")
    return constant(narrow) if x.dtype != "i64" or np.array_equal(narrow, x.data) else None


def _narrowed(x: Value, b: Builder) -> Value:
    if x.dtype not in CARRIERS:
        return x
    if narrow := carried_constant(x):
        return narrow
    if x.data is not None:
        raise Decline("It has a 64-bit constant that does not fit 32 bits, and TOSA 1.0 has no 64-bit integers.")
    if not (source := b.source(x, WIDEN)):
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


def _low_bits(x: Value, b: Builder) -> Value:
    """A float, made whole, less the multiple of 2^32 that brings it into the range of i32."""
    [whole] = terms(b, [truncated(b, x)])
    turns = (whole * 2**-31).floor()
    return (whole - (turns * 0.5).apply("ceil") * 2**32).value


@rule("Cast", "repair", early=True)
def truncate_as_float(op: Op, b: Builder) -> Value | None:
    """A float that is cast to a 64-bit integer and back only loses its fraction, which needs no integer."""
    if op.inputs[0].dtype != "i64" or not is_float(op.output.dtype):
        return None
    first = b.source(op.inputs[0], "tf.Cast")
    if not first or not is_float(first.inputs[0].dtype):
        return None
    whole = b.apply("add", truncated(b, b.widened(first.inputs[0])), 0)  # an integer has no -0
    return b.cast(whole, op.output.dtype)


@rule(names_with(Trait.COMPARES, "tf"), "repair", early=True)
def compare_far_floats_by_sign(op: Op, b: Builder) -> Value | None:
    """A float that is cast to 64 bits may not fit 32. Then its sign says how it compares with any number that does."""
    casts = [b.source(x, "tf.Cast") if x.dtype == "i64" else None for x in op.inputs]
    of_floats = [cast for cast in casts if cast and is_float(cast.inputs[0].dtype)]
    if len(of_floats) != 1 or any(x.data is not None for x in op.inputs):
        return None
    [cast] = of_floats
    [x] = terms(b, cast.inputs)

    def with_operands(in_its_place: Value, other: Value | None, shape: tuple[int, ...]) -> Value:
        return b.like(op, [in_its_place if each is cast.output else other or each for each in op.inputs], shape)

    near = with_operands(b.tf("Cast", b.tf("Cast", x.value, dtype="i32"), dtype="i64"), None, op.output.shape)
    far = with_operands(x.value, constant(0, x.value.dtype), x.value.shape)
    return b.where(((x < -(2**31)) | (x >= 2**31)).value, far, near)


@rule("Cast", "repair")
def carry_cast(op: Op, b: Builder) -> Value | None:
    """TOSA 1.0's integers have no sign and at most 32 bits. An unsigned value travels as its bit pattern, and a 64-bit
    one as 32 bits."""
    x, result = op.inputs[0], op.output
    if not {x.dtype, result.dtype} & CARRIERS.keys():
        return None
    if is_float(x.dtype) and not b.graph.narrowings.allows(result, Narrowing.SATURATED):
        if not b.graph.narrowings.allows(result, Narrowing.WRAPPED):
            raise Decline(_TOO_WIDE)
        x = _low_bits(x, b)
    x = _unsigned_value(x, b) if x.dtype in ("ui8", "ui16") else _narrowed(x, b)
    carrier = Value(Type(result.shape, CARRIERS.get(result.dtype, result.dtype)))
    b.say(f"This cast of {op.inputs[0].dtype} to {result.dtype} is done from {x.dtype} to {carrier.dtype}.")
    b.ops.append(replace(op, inputs=(x,), outputs=(carrier,), identity=object()))
    return _widened(carrier, result, b)


@rule("CropAndResize ResizeBicubic ResizeBilinear", "repair")
def resize_as_float(op: Op, b: Builder) -> Value | None:
    """Such a resize gives floats, so an image of a type that TOSA does not have can become floats first."""
    if op.inputs[0].dtype not in CARRIERS:
        return None
    return b.like(op, (b.tf("Cast", op.inputs[0], dtype="f32"), *op.inputs[1:]), op.output.shape)


@rule("tosa.cast", "housekeeping", repairs="type")
def drop_idle_cast(op: Op, b: Builder) -> Value | None:
    """TOSA has no cast of a type to itself."""
    return op.inputs[0] if op.inputs[0].type == op.output.type else None


def _takes_carriers(op: Op, wide: set[str]) -> bool:
    """Whether a TOSA op means the same on carriers. One that only moves data must also leave its type as it is."""
    if has(op, Trait.MOVES):
        data = op.inputs[:1] if op.kind == "gather" else data_operands(op)
        return len({value.dtype for value in (*data, *op.outputs)}) == 1
    return op.kind == "rescale" or (op.kind in ("argmax", "cast") and wide == {"i64"})


def _is_sum(op: Op) -> bool:
    return has(op, Trait.ADDS) or term_count(op) is not None or op.kind == "Neg"


def _in_halves(b: Builder, op: Op, carriers: Sequence[Value]) -> Value:
    """The low 32 bits of a sum. TOSA defines no result for one that overflows, so each half is summed by itself."""
    if (term_count(op) or 0) > 2**15:
        raise Decline(_TOO_WIDE)
    b.say(f"This {op.kind} of i64 may pass 32 bits, so it is done on the two halves of each i32, which cannot.")
    data_count = 1 if op.kind in ("Sum", "Cumsum") else len(carriers)
    summed, others = terms(b, carriers[:data_count]), carriers[data_count:]

    def result_for(halves: Iterable[Term]) -> Term:
        operands = [*(half.value for half in halves), *others]
        return Term(b, b.add(op.name, operands, Type(op.output.shape, "i32"), **op.attrs))

    low = result_for(x.apply("bitwise_and", 0xFFFF) for x in summed)
    high = result_for(x.apply("arithmetic_right_shift", 16, round=False) for x in summed)
    upper = high + low.apply("arithmetic_right_shift", 16, round=False)
    return upper.apply("logical_left_shift", 16).apply("bitwise_or", low.apply("bitwise_and", 0xFFFF)).value


@rule("", "repair", repairs="type unsigned-type")
def carry(op: Op, b: Builder) -> list[Value] | None:
    """TOSA 1.0's integers have no sign and at most 32 bits. An unsigned value travels as its bit pattern, which only a
    rescale or a cast reads as a number. A 64-bit value travels as 32 bits, if it is known to need no more."""
    wide = {value.dtype for value in (*op.inputs, *op.outputs) if value.data is None} & CARRIERS.keys()
    in_tosa = op.dialect == "tosa" and _takes_carriers(op, wide)
    if not wide or op.kind == "Cast" or not (is_pure_tf(op) or in_tosa):
        return None
    index = row_of(op).index_operand
    unsigned_index = index is not None and op.inputs[index].dtype.startswith("u")
    if op.dialect == "tf" and wide != {"i64"} and (unsigned_index or not has(op, Trait.MOVES)):
        raise Decline(f"TOSA 1.0 has no arithmetic on {', '.join(sorted(wide))}. Cast to int32 or to a float first.")
    inputs = tuple(_narrowed(x, b) for x in op.inputs)
    if not b.graph.narrowings.is_safe(op):
        raise Decline(_TOO_WIDE)
    if op.kind == "Abs" and not b.graph.narrowings.fits(op.output):  # so that -2^31 saturates, and does not wrap
        inputs = (b.apply("maximum", inputs[0], 1 - 2**31),)
    if has(op, Trait.WRAPS) and _is_sum(op) and not all(map(b.graph.narrowings.fits, op.outputs)):
        return [_widened(_in_halves(b, op, inputs), op.output, b)]
    results = tuple(Value(Type(value.shape, CARRIERS.get(value.dtype, value.dtype))) for value in op.outputs)
    b.ops.append(replace(op, inputs=inputs, outputs=results, identity=object()))
    b.say(
        f"This {op.kind} works on {' and '.join(f'{CARRIERS[dtype]} in place of {dtype}' for dtype in sorted(wide))}."
    )
    return [_widened(carrier, value, b) for carrier, value in zip(results, op.outputs)]
