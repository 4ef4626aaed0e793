"""Casts that Arm's converter writes as legal TOSA, but with another meaning than they have in TFLite."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..ir import Diagnostic, Graph, Op, Type, Value, constant, dtypes
from ..reference import internals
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


def _like(cast: Op, x: Value, kind: str, *operands: Value | float, dtype: str = "") -> Op:
    """An op at the place of `cast`, whose result and plain numbers take after `x`."""
    ones = (1,) * len(x.type.dims or ())
    inputs = tuple(each if isinstance(each, Value) else constant(np.full(ones, each), x.dtype) for each in operands)
    return cast.derived(f"tosa.{kind}", inputs, [Value(Type(x.type.dims, dtype or x.dtype))])


def _saturated(ops: Sequence[Op]) -> tuple[Op, list[Op]]:
    """Limit the floats, so that neither adding the zero point nor narrowing can wrap."""
    rounding, last = next(filter(_rounds, ops)), ops[-1]
    zero = sum(int(v.data.flat[0]) for op in ops[2:] if op.kind == "add" for v in op.inputs if v.data is not None)
    limits = np.iinfo(dtypes.to_numpy(last.output.dtype))
    attrs = {"min_val": float(limits.min - zero), "max_val": float(limits.max - zero)}
    clamp = replace(_like(rounding, rounding.inputs[0], "clamp", rounding.inputs[0]), attrs=attrs)
    return rounding, [clamp, replace(rounding, inputs=clamp.outputs)]


def _as_in_tflite(cast: Op, unsigned: bool) -> list[Op]:
    """Truncate a float, and wrap into the result's type. The converter holds a uint8 as 128 less, but not here."""
    x, ops = cast.inputs[0], []
    if _rounds(cast):
        ops = [_like(cast, x, "greater", 0, x, dtype="i1"), _like(cast, x, "ceil", x), _like(cast, x, "floor", x)]
        ops.append(_like(cast, x, "select", *(op.output for op in ops)))
        x = ops[-1].output
    if cast.output.dtype in ("i8", "i16") and x.dtype != "i32":
        ops.append(_like(cast, x, "cast", x, dtype="i32"))
        x = ops[-1].output
    if unsigned:
        ops.append(_like(cast, x, "sub", x, 128))
    return [*ops, replace(cast, inputs=ops[-1].outputs)]


def _corrections(graph: Graph, flatbuffer: bytes) -> Iterator[tuple[Op, list[Op], str]]:
    for ops in quantizers(graph):
        if ops[-1].name == "tosa.cast" and ops[-1].inputs[0].dtype == "i32":
            yield *_saturated(ops), "lets a value outside the quantized range wrap. TFLite clamps it"
    casts = [op for op, *others in _by_layer(graph) if not others and op.name == "tosa.cast"]
    unsigned = set()
    if any(op.output.dtype == "i8" for op in casts):  # only the file says which of these are really uint8
        tensors = (tensor for each in internals.unpacked_tflite(flatbuffer).subgraphs for tensor in each.tensors)
        uint8 = internals.tflite_tensor_types().UINT8
        unsigned = {each.name.decode(errors="replace") for each in tensors if each.type == uint8}
    for op in casts:
        if op.layer in unsigned:
            yield op, _as_in_tflite(op, True), "adds 128 in this cast to uint8. TFLite keeps the number"
        elif _rounds(op):
            yield op, _as_in_tflite(op, False), "rounds this cast to the nearest integer. TFLite truncates"


def corrected(model: Model) -> Model:
    changed, notes = {}, []
    for op, ops, fault in _corrections(model.graph, model.flatbuffer):
        text, changed[op] = f"Arm's converter {fault}, and so does this.", ops
        notes.append(Diagnostic("converter-corrected", text, None, op.layer, op.line, severity="note"))
    graph = replace(model.graph, ops=tuple(each for op in model.graph.ops for each in changed.get(op, [op])))
    return replace(model, graph=graph, diagnostics=(*model.diagnostics, *notes))
