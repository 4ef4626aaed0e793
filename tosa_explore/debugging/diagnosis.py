"""Every finding in every function of a source, each with the repair that the legalizer would make."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .. import verifier
from ..frontends import Model, load
from ..ir import Diagnostic, Graph, Op
from ..ir.diagnostics import without_cascade
from ..ir.spirv import is_spirv
from ..legalizer import Trace, legalize
from ..verifier import Target

_REPAIRS = {
    "outdated": ("upgrade_syntax",),
    "remainder": ("trim_remainder",),
    "pad-too-large": ("move_pad_out", "trim_remainder"),
    "crop-too-deep": ("crop_with_slice",),
    "rank": ("equalize_ranks",),
    "level": ("move_huge_pad_out",),
}
_DECIDE = "It cannot be repaired for you: decide which of the two is meant."


@dataclass(frozen=True, repr=False)
class Diagnosis:
    model: Model
    diagnostics: tuple[Diagnostic, ...]
    target: Target
    standard: str = "TOSA 1.0"

    @property
    def ok(self) -> bool:
        return not any(each.blocks for each in self.diagnostics)


def alone(op: Op) -> Model:
    """A model of one op, whose inputs are the operands that are not constants."""
    inputs = tuple(dict.fromkeys(value for value in op.inputs if value.data is None))
    names = tuple(f"output_{index}" for index in range(len(op.outputs)))
    return Model("The op", Graph(inputs, (op,), op.outputs, names))


def _with_repair(finding: Diagnostic, traces: dict[Op, Trace]) -> Diagnostic:
    if finding.code in ("dimension-mismatch", "result-shape", "type-conflict", "bias"):
        return replace(finding, repair=_DECIDE)
    if finding.code == "dynamic-shape":
        return replace(finding, repair="tx.legalize works out a result's shape from its operands.")
    if finding.op is None or finding.code not in _REPAIRS:
        return finding
    if finding.op not in traces:
        traces[finding.op] = legalize(load(alone(finding.op)))
    trace = traces[finding.op]
    left = [each for each in trace.blockers if each.code == finding.code]
    if left:
        return replace(finding, repair=left[0].repair)
    if finding.code == "outdated":
        return replace(finding, repair="tx.legalize upgrades it.")
    steps = " ".join(step.explanation for step in trace.steps if step.rule in _REPAIRS[finding.code])
    return replace(finding, repair=(steps and f"Repair: {steps}") or None)


def _findings(model: Model, target: Target) -> Iterator[Diagnostic]:
    model = load(model, for_conversion=False)
    graph, own = model.graph, list(model.diagnostics)
    if target.level == "none" or (graph.ops and all(op.dialect == "spirv" or op.kind == "const" for op in graph.ops)):
        own = [each for each in own if each.code != "dynamic-shape"]
    yield from own
    faulted = {each.op.identity for each in own if each.op}
    yield from (each for each in verifier.foreign_ops(graph) if each.op and each.op.identity not in faulted)
    traces: dict[Op, Trace] = {}
    seen = set()
    for each in without_cascade(verifier.check_graph(graph, target), own):
        if model.fragment and each.code == "constant-operand":
            text = "It reads a constant that is not shown, so its shapes were not checked."
            yield replace(each, code="not-checked", message=text, severity="note")
        elif (each.op, each.code) in seen:
            yield each  # the first of its kind tells of the repair for all
        else:
            seen.add((each.op, each.code))
            yield _with_repair(each, traces)


def diagnose(model: Model, target: Target) -> Diagnosis:
    models = (model, *model.others)
    found = list(dict.fromkeys(each for one in models for each in _findings(one, target)))
    found.sort(key=lambda each: (each.code == "old-spelling", each.line or 0))
    explained = any(each.blocks and (each.op or each.code in ("dynamic-shape", "unreadable")) for each in found)
    codes = {each.code for each in found} | ({"unrecognised"} if explained else set())
    hints = [replace(each, severity="note") if explained else each for each in model.hints if each.code not in codes]
    spirv = any(is_spirv(op) for one in models for op in one.graph.ops)
    ordered = (*found, *hints) if explained else (*hints, *found)
    return Diagnosis(model, model.claiming(ordered), target, "SPIR-V TOSA" if spirv else "TOSA 1.0")
