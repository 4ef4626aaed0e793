"""Two casts that Arm's converter writes as legal TOSA, but with another meaning than they have in TFLite."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..ir import Diagnostic, Graph, Op, Type, Value, constant, dtypes
from .model import Model


def _by_layer(graph: Graph) -> list[list[Op]]:
    layers = defaultdict(list)
    for op in graph.ops:
        layers[op.layer].append(op)
    return [ops for layer, ops in layers.items() if layer]


def _rounds(op: Op) -> bool:
    to_integer = op.name == "tosa.cast" and op.output.dtype != "i1" and not dtypes.is_float(op.output.dtype)
    return to_integer and dtypes.is_float(op.inputs[0].dtype)


def quantizers(graph: Graph) -> Iterator[Sequence[Op]]:
    """The ops of each QUANTIZE from floats: a product, a cast that rounds it, and the way to a narrow integer."""
    return (ops for ops in _by_layer(graph) if ops[0].name == "tosa.mul" and any(map(_rounds, ops[1:3])))


def _before(cast: Op, kind: str, *operands: Value | float, dtype: str = "") -> Op:
    x = cast.inputs[0]
    ones = (1,) * len(x.type.dims or ())
    inputs = tuple(each if isinstance(each, Value) else constant(np.full(ones, each), x.dtype) for each in operands)
    return Op(f"tosa.{kind}", inputs, (Value(Type(x.type.dims, dtype or x.dtype)),), {}, cast.layer, cast.line)


def _saturated(ops: Sequence[Op]) -> dict[Op, list[Op]]:
    """Limit the floats, so that neither adding the zero point nor narrowing can wrap."""
    rounding, last = next(filter(_rounds, ops)), ops[-1]
    if last.name != "tosa.cast" or last.inputs[0].dtype != "i32":
        return {}
    zero = sum(int(v.data.flat[0]) for op in ops[2:] if op.kind == "add" for v in op.inputs if v.data is not None)
    limits = np.iinfo(dtypes.to_numpy(last.output.dtype))
    attrs = {"min_val": float(limits.min - zero), "max_val": float(limits.max - zero)}
    clamp = replace(_before(rounding, "clamp", rounding.inputs[0]), attrs=attrs)
    return {rounding: [clamp, replace(rounding, inputs=clamp.outputs)]}


def _truncated(cast: Op) -> list[Op]:
    x = cast.inputs[0]
    ops = [_before(cast, "greater", 0, x, dtype="i1"), _before(cast, "ceil", x), _before(cast, "floor", x)]
    whole = _before(cast, "select", *(op.output for op in ops))
    return [*ops, whole, replace(cast, inputs=whole.outputs)]


def corrected(model: Model) -> Model:
    clamped = {op: new for ops in quantizers(model.graph) for op, new in _saturated(ops).items()}
    truncated = {op: _truncated(op) for op, *others in _by_layer(model.graph) if not others and _rounds(op)}
    notes = [
        Diagnostic("converter-corrected", text, None, op.layer, op.line, severity="note")
        for changed, text in (
            (
                clamped,
                "Arm's converter lets a value outside the quantized range wrap. TFLite clamps it, and so does this.",
            ),
            (truncated, "Arm's converter rounds this cast to the nearest integer. TFLite truncates, and so does this."),
        )
        for op in changed
    ]
    ops = tuple(each for op in model.graph.ops for each in clamped.get(op) or truncated.get(op, [op]))
    return replace(model, graph=replace(model.graph, ops=ops), diagnostics=(*model.diagnostics, *notes))
