"""Applies the type, shape and level rules to an op or a graph."""

from contextlib import suppress

from ..ir import Diagnostic, Graph, Op, Type
from ..ir.windows import KINDS
from .checks import Checks, Constraint, Unfit
from .level import tensor_limits
from .shapes import SHAPES
from .signatures import signature_of, signatures
from .windows import window_shape

_PROFILES = {"any", "pro_int", "pro_fp"}
_TENSOR_TYPES = {result for _, result, _ in signatures("identity")}


def _check_types(checks: Checks) -> None:
    op = checks.op
    known = signatures(op.kind)
    arity = len(next(iter(known))[0])
    counted = len(op.inputs) >= 1 if op.kind == "concat" else len(op.inputs) == arity
    text = f"It takes {arity} operands and gives one result; it has {len(op.inputs)} and gives {len(op.outputs)}."
    checks.demand("operand-count", counted and len(op.outputs) == 1, text)
    operands, result, accumulator = signature = signature_of(op)
    shown = f"({', '.join(operands).replace('index', 'shape')}) -> {result}"
    shown += f" with accumulator {accumulator}" if accumulator else ""
    if signature in known:
        checks.require("type", True, f"The element types must be a combination that TOSA has: {shown}.")
    else:
        data = ", ".join(dict.fromkeys(row[0][op.kind == "select"] for row in known))
        checks.require("type", False, f"TOSA 1.0 has no {op.kind} of {shown}. Its data can be {data}.")


def _check_shape(checks: Checks) -> tuple[int | None, ...] | None:
    op = checks.op
    if op.name in KINDS:
        return window_shape(checks)
    if not all(value.type.static for value in op.inputs):
        return None
    shape = SHAPES[op.kind](checks)
    if op.output.type.dims is not None:
        text = f"The result must have shape {list(shape)}; it is declared as {op.output.type}."
        checks.require("result-shape", op.output.type.admits(shape), text)
    return shape


def constraints(op: Op) -> list[Constraint]:
    """Every constraint on an op, whether it holds or not."""
    checks = Checks(op)
    if op.dialect != "tosa":
        checks.require("not-tosa", False, f"Every op must be a TOSA op; {op.name} is not.")
        return checks.found
    with suppress(Unfit):
        _check_types(checks)
        _check_shape(checks)
    tensor_limits(checks)
    return checks.found


def result_type(op: Op) -> tuple[Type, list[Constraint]]:
    """The type that a TOSA op must give, and the constraints that it breaks. Its declared shape should be unknown."""
    checks, dims = Checks(op), None
    with suppress(Unfit):
        _check_types(checks)
        dims = _check_shape(checks)
    return Type(dims, op.output.dtype), [each for each in checks.found if not each.holds]


def check_graph(graph: Graph) -> list[Diagnostic]:
    """A diagnostic for each broken constraint of each TOSA op, and for each input or output that TOSA cannot hold."""
    found = [
        Diagnostic.at(op, each.code, each.text)
        for op in graph.ops
        if op.dialect == "tosa"
        for each in constraints(op)
        if not each.holds
    ]
    touched = {value for op in graph.ops for value in (*op.inputs, *op.outputs)}
    for value in dict.fromkeys((*graph.inputs, *graph.outputs)):
        if value not in touched and value.type.static:
            checks = Checks(Op("tosa.identity", (value,), ()))
            checks.require("type", value.dtype in _TENSOR_TYPES, f"TOSA 1.0 has no {value.dtype} tensors.")
            tensor_limits(checks)
            found += [Diagnostic(c.code, f"{value.name or 'An output'}: {c.text}") for c in checks.found if not c.holds]
    return found


def needed_extensions(graph: Graph) -> list[str]:
    needs = {need for op in graph.ops if op.dialect == "tosa" for need in signatures(op.kind).get(signature_of(op), ())}
    return sorted(needs - _PROFILES)


def foreign_ops(graph: Graph) -> list[Diagnostic]:
    """A diagnostic for each op of another dialect."""
    repair = "tx.legalize converts it, or says why it cannot."
    return [
        Diagnostic.at(op, "not-tosa", f"{op.name} is not a TOSA op.", repair=repair)
        for op in graph.ops
        if op.dialect != "tosa"
    ]
