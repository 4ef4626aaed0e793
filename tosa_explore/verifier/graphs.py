"""Holds a whole graph against the rows, and gives a diagnostic for each fault."""

from collections.abc import Iterator

from ..dialects import tosa_row
from ..dialects.spirv import is_spirv
from ..dialects.tosa.checks import Checks
from ..dialects.tosa.level import tensor_limits
from ..dialects.tosa.target import DEFAULT, EXTENSIONS, Target
from ..ir import Diagnostic, Graph, Op, Value
from .ops import all_checks, checked, ignored_attributes


def _findings(op: Op, target: Target) -> Iterator[Diagnostic]:
    for checks in all_checks(op, target):
        broken = [each for each in checks.found if not each.holds]
        yield from (Diagnostic.at(op, each.code, each.text) for each in broken)
        if checks.skipped and not broken:
            yield Diagnostic.at(op, "not-checked", checks.skipped, severity="note")
    if not broken and not checks.spirv:
        for key in ignored_attributes(checks.op):
            text = f"{op.name} has no `{key}`, so that has no effect."
            yield Diagnostic.at(op, "ignored-attribute", text, severity="note")


def _findings_on_tensor(value: Value, target: Target) -> list[Diagnostic]:
    """TOSA can hold a tensor if its identity op takes it."""
    checks = Checks(Op("tosa.identity", (value,), ()), target)
    row = tosa_row(checks.op)
    held = row and any(each.operands == (value.dtype,) for each in row.signatures)
    checks.require("type", held, f"TOSA 1.0 has no {value.dtype} tensors.")
    tensor_limits(checks)
    return [
        Diagnostic(each.code, f"{value.name or 'An output'}: {each.text}") for each in checks.found if not each.holds
    ]


def check_graph(graph: Graph, target: Target = DEFAULT) -> list[Diagnostic]:
    """A diagnostic for each broken constraint of each TOSA op, and for each input or output that TOSA cannot hold."""
    found = [each for op in graph.ops if op.dialect == "tosa" or is_spirv(op) for each in _findings(op, target)]
    touched = {value for op in graph.ops for value in (*op.inputs, *op.outputs)}
    for value in dict.fromkeys((*graph.inputs, *graph.outputs)):
        if value not in touched and value.type.static and not any(map(is_spirv, graph.ops[:1])):
            found += _findings_on_tensor(value, target)
    return found


def needed_extensions(graph: Graph) -> list[str]:
    needs = {need for op in graph.ops if op.dialect == "tosa" for need in checked(op, DEFAULT).needs}
    return sorted(needs & set(EXTENSIONS))


def foreign_ops(graph: Graph) -> list[Diagnostic]:
    """A diagnostic for each op of another dialect."""
    found = []
    for op in graph.ops:
        if op.dialect == "tosa" or is_spirv(op):
            continue
        if op.dialect == "spirv":
            found.append(Diagnostic.at(op, "not-checked", f"{op.name} is not checked.", severity="note"))
        else:
            text = f"{op.name} is not a TOSA op: it was never converted."
            found.append(Diagnostic.at(op, "not-tosa", text, repair="tx.legalize converts it, or says why it cannot."))
    return found
