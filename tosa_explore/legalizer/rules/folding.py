"""Rules that remove ops whose results are already known."""

import numpy as np

from ... import reference
from ...dialects import Trait, has, has_reference
from ...frontends.seeds import IDLE_SEED
from ...ir import Op, Value, constant, dtypes, stand_in
from ..builder import FOLDED_FREELY, Builder
from ..rule import Decline, rule


@rule(
    "Identity IdentityN StopGradient PreventGradient Snapshot EnsureShape PlaceholderWithDefault",
    "housekeeping",
    early=True,
)
def drop_identity(op: Op, b: Builder) -> tuple[Value, ...]:
    """Ops that only name a tensor, check its static shape or steer gradients do nothing at inference."""
    return op.inputs


@rule("Assert", "housekeeping", early=True)
def drop_assert(op: Op, b: Builder) -> tuple[Value, ...]:
    """TOSA cannot stop at run time. An assertion has no result, so dropping it changes no output."""
    condition = op.inputs[0].data
    if condition is not None and not condition.all():
        raise Decline("This assertion always fails at these shapes.")
    if condition is not None:
        b.say("This assertion always holds.")
        return ()
    text = "This assertion is no longer checked. Where it fails, TensorFlow raises an error and the TOSA carries on."
    b.note("assertion-dropped", text)
    return ()


@rule("AssignVariableOp", "housekeeping", early=True)
def drop_seed_update(op: Op, b: Builder) -> tuple[Value, ...] | None:
    """A layer with dropout moves its random seed on at every call, even at inference, when it draws no numbers."""
    if not op.attrs.get(IDLE_SEED) or op.inputs[0].data is None:
        return None
    b.say("No output depends on this seed, so nothing is lost if it stays as it is.")
    return ()


@rule("Fill ZerosLike OnesLike", "housekeeping", early=True)
def fold_splat(op: Op, b: Builder) -> Value | None:
    """A tensor that repeats one number is written as a constant of that one number, whatever its size."""
    number = op.inputs[1].data if op.kind == "Fill" else {"ZerosLike": 0, "OnesLike": 1}[op.kind]
    if number is None or not dtypes.is_numeric(op.output.dtype):
        return None
    b.say(f"Every element of this {op.output.type} tensor is {number}.")
    return constant(np.broadcast_to(np.asarray(number, dtypes.to_numpy(op.output.dtype)), op.output.shape))


@rule("tfl.dequantize", "housekeeping", early=True)
def widen_weights(op: Op, b: Builder) -> Value | None:
    """A file can halve its size by storing its weights as f16. Each is an f32 number too, so nothing is rounded."""
    x = op.inputs[0]
    return b.cast(x, op.output.dtype) if x.data is not None and dtypes.is_float(x.dtype) else None


@rule("", "housekeeping", early=True)
def fold_constant(op: Op, b: Builder) -> list[Value] | None:
    """An op whose inputs are all known now is run once, by TensorFlow or LiteRT, and its result becomes a constant."""
    asks_shape = has(op, Trait.READS_SHAPE) and all(dtypes.is_numeric(value.dtype) for value in op.inputs)
    if not has_reference(op) or not (asks_shape or all(value.data is not None for value in op.inputs)):
        return None
    if has(op, Trait.REPEATS) and op.output.size > FOLDED_FREELY and op.output.dtype not in ("i64", "f64"):
        return None  # the op is far smaller than its result
    try:
        arrays = reference.evaluate(op, [stand_in(value) if value.data is None else value.data for value in op.inputs])
    except reference.Rejected as error:
        raise Decline(f"{'TFLite' if op.dialect == 'tfl' else 'TensorFlow'} cannot compute it. {error}") from error
    known = f"The shape of its {op.inputs[0].type} input is" if asks_shape else "Its inputs are"
    b.say(f"{known} known, so this {op.kind} becomes a constant: {', '.join(str(v.type) for v in op.outputs)}.")
    return [constant(array, value.dtype, value.name) for array, value in zip(arrays, op.outputs)]
