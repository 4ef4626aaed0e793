"""Holds a whole graph against the rows, and gives a diagnostic for each fault."""

from collections.abc import Iterator

from ..dialects import is_tosa_control_flow, with_inner_ops
from ..dialects.spirv import is_spirv
from ..dialects.tosa.checks import Checks
from ..dialects.tosa.level import MAX_NESTED_CONTROL_FLOW, limit, tensor_limits
from ..dialects.tosa.target import DEFAULT, EXTENSIONS, Target
from ..ir import Diagnostic, Graph, Op, Value
from .element_types import check_handed_on
from .ops import all_checks, ignored_attributes


def _findings(op: Op, target: Target) -> Iterator[Diagnostic]:
    for checks in all_checks(op, target):
        broken = [each for each in checks.found if not each.holds]
        yield from (Diagnostic.at(op, each.code, each.text, repair=each.advice or None) for each in broken)
        if checks.skipped and not broken:
            yield Diagnostic.at(op, "not-checked", checks.skipped, severity="note")
    if not broken and not checks.spirv:
        for key in ignored_attributes(checks.op):
            text = f"{op.name} has no `{key}`, so that has no effect."
            yield Diagnostic.at(op, "ignored-attribute", text, severity="note")


def _findings_within(graph: Graph, target: Target, depth: int) -> Iterator[Diagnostic]:
    """`depth` counts the loops and conditionals around the graph."""
    for op in graph.ops:
        if op.dialect == "tosa" or is_spirv(op):
            yield from _findings(op, target)
        if op.regions and is_tosa_control_flow(op):
            nesting = Checks(op, target)
            what = "a depth of loops and conditionals, as tosa-opt reads it,"
            limit(nesting, what, depth + 1, MAX_NESTED_CONTROL_FLOW)
            yield from (Diagnostic.at(op, each.code, each.text) for each in nesting.found)
            for region in op.regions:
                yield from _findings_within(region, target, depth + 1)


def _untouched_ends(graph: Graph, target: Target) -> Iterator[tuple[Value, Checks]]:
    """The inputs and outputs that are checked with no op."""
    touched = {value for op in graph.ops for value in (*op.inputs, *op.outputs)}
    for value in dict.fromkeys((*graph.inputs, *graph.outputs)):
        if value not in touched and not any(map(is_spirv, graph.ops[:1])):
            checks = Checks(Op("tosa.identity", (value,), ()), target)
            check_handed_on(checks, [value])
            tensor_limits(checks)
            yield value, checks


def check_graph(graph: Graph, target: Target = DEFAULT) -> list[Diagnostic]:
    """A diagnostic for each broken constraint of each TOSA op, and for each input or output that TOSA cannot hold."""
    found = list(_findings_within(graph, target, 0))
    for value, checks in _untouched_ends(graph, target):
        broken = (each for each in checks.found if not each.holds)
        found += [Diagnostic(each.code, f"{value.name or 'An output'}: {each.text}") for each in broken]
    return found


def needed_extensions(graph: Graph) -> list[str]:
    """An op from before 1.0 needs what it would need today."""
    ops = (op for op in with_inner_ops(graph.ops) if op.dialect == "tosa")
    made = [checks for op in ops for checks in all_checks(op, DEFAULT)]
    made += [checks for _, checks in _untouched_ends(graph, DEFAULT)]
    return sorted({need for checks in made for need in checks.needs} & set(EXTENSIONS))


def foreign_ops(graph: Graph) -> list[Diagnostic]:
    """A diagnostic for each op of another dialect."""
    found = []
    for op in with_inner_ops(graph.ops):
        if op.dialect == "tosa" or is_spirv(op):
            continue
        if op.dialect == "spirv":
            found.append(Diagnostic.at(op, "not-checked", f"{op.name} is not checked.", severity="note"))
        else:
            text = f"{op.name} is not a TOSA op: it was never converted."
            found.append(Diagnostic.at(op, "not-tosa", text, repair="tx.legalize converts it, or says why it cannot."))
    return found
