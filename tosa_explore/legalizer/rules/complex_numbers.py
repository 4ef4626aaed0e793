"""TOSA has no complex numbers, so each travels as its real and its imaginary part.

A `tf.Complex` op stands between the parts and the value that they make. Each rule here moves it past one op, until
one that gives real numbers takes it apart.
"""

from collections.abc import Callable
from dataclasses import replace

from ...dialects import Trait, has, is_pure_tf
from ...ir import Op, Type, Value, constant
from ...ir.dtypes import PARTS
from ..builder import Builder
from ..formulas import Term, terms
from ..rule import Decline, rule
from .polar import angle, length


def joined(b: Builder, real: Value, imaginary: Value) -> Value:
    return b.tf("Complex", real, imaginary, dtype=f"complex<{real.dtype}>")


def _parts(b: Builder, z: Value) -> list[Value]:
    if z.data is not None:
        return [constant(z.data.real), constant(z.data.imag)]
    if source := b.source(z, "tf.Complex"):
        return [_broadcast(b, part, z) for part in source.inputs]
    if b.graph.producer(z):
        raise Decline("TOSA has no complex numbers, and the op that makes its input did not convert.")
    raise Decline("TOSA has no complex inputs. Pass the two parts as floats, and join them with tf.complex.")


def _broadcast(b: Builder, part: Value, z: Value) -> Value:
    return part if part.shape == z.shape else b.tf("BroadcastTo", part, constant(z.shape, "i32"), shape=z.shape)


@rule("Complex")
def refuse_complex_result(op: Op, b: Builder) -> None:
    """This op goes when all of its readers have taken it apart. It stays if it is an output."""
    raise Decline(
        "TOSA has no complex numbers, so this one cannot be an output, or be read by an op that did not convert. "
        "Return its tf.math.real and tf.math.imag, or its tf.abs."
    )


_TO_REAL: dict[str, tuple[str, Callable[[Term, Term], Term]]] = {
    "Real": ("its first part", lambda x, y: x),
    "Imag": ("its second part", lambda x, y: y),
    "ComplexAbs": ("the larger part's size, times sqrt(1 + (smaller / larger)^2), which cannot overflow", length),
    "Angle": ("the atan2 of its parts", angle),
}


@rule(_TO_REAL)
def take_complex_apart(op: Op, b: Builder) -> Value:
    """TOSA has no complex numbers. Each travels as two real tensors, and a real result is a formula of those."""
    words, formula = _TO_REAL[op.kind]
    b.say(f"{op.kind} of {op.inputs[0].type} is {words}.")
    return formula(*terms(b, _parts(b, op.inputs[0]))).value


_ARITHMETIC: dict[str, tuple[str, Callable[..., tuple[Term, Term]]]] = {
    "Add": ("(x + u) + (y + v)i", lambda x, y, u, v: (x + u, y + v)),
    "AddV2": ("(x + u) + (y + v)i", lambda x, y, u, v: (x + u, y + v)),
    "Sub": ("(x - u) + (y - v)i", lambda x, y, u, v: (x - u, y - v)),
    "Mul": ("(xu - yv) + (xv + yu)i", lambda x, y, u, v: (x * u - y * v, x * v + y * u)),
    "Neg": ("-x - yi", lambda x, y: (-x, -y)),
    "Conj": ("x - yi", lambda x, y: (x, -y)),
}


@rule(_ARITHMETIC)
def spell_out_complex_arithmetic(op: Op, b: Builder) -> Value | None:
    """TOSA has no complex numbers, so arithmetic on x + yi and u + vi is written out on their parts."""
    if op.output.dtype not in PARTS:
        return None
    words, formula = _ARITHMETIC[op.kind]
    b.say(f"This {op.kind} gives {op.output.type} as {words}.")
    real, imaginary = formula(*terms(b, [part for z in op.inputs for part in _parts(b, z)]))
    return joined(b, real.value, imaginary.value)


@rule("Cast")
def cast_complex(op: Op, b: Builder) -> Value | None:
    """A float becomes complex by gaining an imaginary part of zero, and a cast back drops that part."""
    x, result = op.inputs[0], op.output
    if PARTS.get(result.dtype) == x.dtype:
        return joined(b, x, b.zeros(x.shape, x.dtype))
    return _parts(b, x)[0] if PARTS.get(x.dtype) == result.dtype else None


@rule("")
def move_both_parts(op: Op, b: Builder) -> list[Value] | None:
    """TOSA has no complex numbers. An op that only moves them does the same to the real and the imaginary parts."""
    if not any(value.dtype in PARTS for value in op.inputs) or not is_pure_tf(op):
        return None
    if not has(op, Trait.MOVES):
        raise Decline(f"TOSA has no complex numbers, and no rule writes this {op.kind} in terms of their parts.")
    operands = [_parts(b, value) if value.dtype in PARTS else [value, value] for value in op.inputs]
    moved = []
    for inputs in zip(*operands):
        moved.append(tuple(Value(Type(value.shape, PARTS[value.dtype])) for value in op.outputs))
        b.ops.append(replace(op, inputs=inputs, outputs=moved[-1], identity=object()))
    b.say(f"This {op.kind} of {op.output.type} is done twice, once on each part.")
    return [joined(b, real, imaginary) for real, imaginary in zip(*moved)]
