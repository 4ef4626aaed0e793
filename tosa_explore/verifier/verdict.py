"""Applies the type, shape and level rules to an op or a graph."""

from collections.abc import Iterator
from contextlib import suppress

from ..ir import Diagnostic, Graph, Op, Type
from ..ir.current import as_current
from ..ir.spirv import from_spirv, is_spirv
from ..ir.upgrades import Ambiguous, upgraded
from ..ir.windows import KINDS
from .attributes import check_attributes, ignored_attributes
from .checks import Checks, Constraint, Unfit
from .level import tensor_limits
from .shapes import SHAPES
from .signatures import signature_of, signatures
from .target import DEFAULT, EXTENSIONS, Target
from .windows import window_shape

_TENSOR_TYPES = {result for _, result, _ in signatures("identity")}
UNCHECKED = {
    "fft2d": "fft",
    "rfft2d": "fft",
    "cond_if": "controlflow",
    "while_loop": "controlflow",
    "yield": "controlflow",
    "variable": "variable",
    "variable_read": "variable",
    "variable_write": "variable",
    "custom": "any",
}
"""TOSA 1.0 ops that are neither checked nor run, with the extension that each needs."""


def _check_types(checks: Checks) -> None:
    op = checks.op
    known = signatures(op.kind, checks.spirv)
    arity = len(next(iter(known))[0])
    counted = len(op.inputs) >= 1 if op.kind == "concat" else len(op.inputs) == arity
    text = f"It takes {arity} operands and gives one result; it has {len(op.inputs)} and gives {len(op.outputs)}."
    checks.demand("operand-count", counted and len(op.outputs) == 1, text)
    check_attributes(checks)
    operands, result, accumulator = signature = signature_of(op)
    shown = f"({', '.join(operands).replace('index', 'shape')}) -> {result}"
    shown += f" with accumulator {accumulator}" if accumulator else ""
    if signature in known:
        checks.require("type", True, f"The element types must be a combination that TOSA has: {shown}.")
        for need in known[signature]:
            checks.need(need, f"{op.kind} of {shown}")
    else:
        place = op.kind == "select"
        data = dict.fromkeys((*row[0], row[1])[place] for row in known)
        same = dict.fromkeys(row[1] for row in known if row[0] == operands)
        advice = f"Its data can be {', '.join(data)}." * ((*operands, result)[place] not in data)
        advice += f"From these operands its result can be {', '.join(same)}." * (bool(same) and result not in same)
        checks.require("type", False, f"{checks.standard} has no {op.kind} of {shown}. {advice}".strip())


def _check_shape(checks: Checks) -> tuple[int | None, ...] | None:
    op = checks.op
    if op.name in KINDS:
        return window_shape(checks)
    if not all(value.type.static for value in op.inputs):
        checks.skip("Its operands' shapes are not all known, so its shapes were not checked.")
        return None
    shape = SHAPES[op.kind](checks)
    if op.output.type.dims is not None:
        text = f"The result must have shape {list(shape)}; it is declared as {op.output.type}."
        checks.require("result-shape", op.output.type.admits(shape), text)
    return shape


def _checked(op: Op, target: Target) -> Checks:
    """Checks one op in the form of TOSA 1.0 or of SPIR-V TOSA."""
    checks = Checks(from_spirv(op) if is_spirv(op) else op, target, is_spirv(op))
    if checks.spirv and checks.op.name not in KINDS:
        checks.skip("Of SPIR-V TOSA, only the six window ops are checked.")
    elif op.kind in UNCHECKED:
        checks.need(UNCHECKED[op.kind], op.name)
        with suppress(Unfit):
            check_attributes(checks)
        checks.skip(f"{op.name} is in TOSA 1.0, but is not checked and cannot be run here.")
    elif not signatures(checks.op.kind):
        checks.require("unknown-op", False, f"TOSA 1.0 has no op named {op.name}.")
    else:
        with suppress(Unfit):
            _check_types(checks)
            _check_shape(checks)
        tensor_limits(checks)
    return checks


def _all_checks(op: Op, target: Target) -> Iterator[Checks]:
    """An op from before 1.0 is outdated, and is then checked as what it would be today."""
    old, ops = Checks(op, target), [op]
    try:
        if found := upgraded(op):
            ops, changes = found
            old.require("outdated", False, f"This is TOSA from before 1.0. In 1.0, {changes}.")
    except Ambiguous as error:
        ops = []
        old.require("outdated", False, f"This is TOSA from before 1.0. {error}")
    yield old
    yield from (_checked(each, target) for each in ops)


def constraints(op: Op, target: Target = DEFAULT) -> list[Constraint]:
    """Every constraint on an op, whether it holds or not."""
    if op.dialect != "tosa" and not is_spirv(op):
        return [Constraint("not-tosa", False, f"Every op must be a TOSA op; {op.name} is not.")]
    return [each for checks in _all_checks(op, target) for each in checks.found]


def result_type(op: Op) -> tuple[Type, list[Constraint]]:
    """The type that a TOSA op must give, and the constraints that it breaks, those of the level apart."""
    checks, dims = Checks(as_current(op)[-1]), None
    if signatures(checks.op.kind):
        with suppress(Unfit):
            _check_types(checks)
            dims = _check_shape(checks)
    return Type(dims, op.output.dtype), [each for each in checks.found if not each.holds and each.code != "level"]


def _findings(op: Op, target: Target) -> Iterator[Diagnostic]:
    for checks in _all_checks(op, target):
        yield from (Diagnostic.at(op, each.code, each.text) for each in checks.found if not each.holds)
        if checks.skipped and all(each.holds for each in checks.found):
            yield Diagnostic.at(op, "not-checked", checks.skipped, severity="note")
    for key in ignored_attributes(checks.op) if all(each.holds for each in checks.found) and not checks.spirv else ():
        yield Diagnostic.at(
            op, "ignored-attribute", f"{op.name} has no `{key}`, so that has no effect.", severity="note"
        )


def check_graph(graph: Graph, target: Target = DEFAULT) -> list[Diagnostic]:
    """A diagnostic for each broken constraint of each TOSA op, and for each input or output that TOSA cannot hold."""
    found = [each for op in graph.ops if op.dialect == "tosa" or is_spirv(op) for each in _findings(op, target)]
    touched = {value for op in graph.ops for value in (*op.inputs, *op.outputs)}
    for value in dict.fromkeys((*graph.inputs, *graph.outputs)):
        if value not in touched and value.type.static and not any(map(is_spirv, graph.ops[:1])):
            checks = Checks(Op("tosa.identity", (value,), ()), target)
            checks.require("type", value.dtype in _TENSOR_TYPES, f"TOSA 1.0 has no {value.dtype} tensors.")
            tensor_limits(checks)
            found += [Diagnostic(c.code, f"{value.name or 'An output'}: {c.text}") for c in checks.found if not c.holds]
    return found


def needed_extensions(graph: Graph) -> list[str]:
    needs = {need for op in graph.ops if op.dialect == "tosa" for need in _checked(op, DEFAULT).needs}
    return sorted(needs & set(EXTENSIONS))


def foreign_ops(graph: Graph) -> list[Diagnostic]:
    """A diagnostic for each op of another dialect."""
    found = []
    for op in graph.ops:
        if op.dialect == "spirv":
            found += [Diagnostic.at(op, "not-checked", f"{op.name} is not checked.", severity="note")] * (
                not is_spirv(op)
            )
        elif op.dialect != "tosa":
            text = f"{op.name} is not a TOSA op: it was never converted."
            found.append(Diagnostic.at(op, "not-tosa", text, repair="tx.legalize converts it, or says why it cannot."))
    return found
