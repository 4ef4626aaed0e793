"""Every finding in every function of a source, each with the repair that the legalizer would make."""

from collections.abc import Iterator
from dataclasses import replace

from .. import verifier
from ..dialects.spirv import is_spirv
from ..display import count
from ..frontends import Model, load, torch_dialect
from ..ir import Diagnostic, Graph, Op
from ..ir.diagnostics import without_cascade
from ..legalizer import Result, legalize
from ..legalizer.rules import repairs, spellings
from ..verifier import Target
from .verdict import Verdict
from .weighing import weighed

_REPAIRS = {
    "outdated": (spellings.upgrade_syntax,),
    "remainder": (repairs.trim_remainder,),
    "pad-too-large": (repairs.move_pad_out, repairs.trim_remainder),
    "crop-too-deep": (repairs.crop_with_slice,),
    "rank": (repairs.equalize_ranks, repairs.add_batch),
    "level": (repairs.move_huge_pad_out,),
}
"""For a finding's code, the rules whose steps tell of its repair."""
_DECIDE = "It cannot be repaired for you: decide which of the two is meant."


def alone(op: Op) -> Model:
    """A model of one op, whose inputs are the operands that are not constants."""
    inputs = tuple(dict.fromkeys(value for value in op.inputs if value.data is None))
    names = tuple(f"output_{index}" for index in range(len(op.outputs)))
    return Model("The op", Graph(inputs, (op,), op.outputs, names))


def _with_repair(finding: Diagnostic, results: dict[Op, Result]) -> Diagnostic:
    if finding.code in ("dimension-mismatch", "result-shape", "type-conflict", "bias"):
        return replace(finding, repair=_DECIDE)
    if finding.code == "dynamic-shape":
        return replace(finding, repair="tx.legalize works out a result's shape from its operands.")
    if finding.op is None or finding.code not in _REPAIRS:
        return finding
    if finding.op not in results:
        results[finding.op] = legalize(load(alone(finding.op)))
    result = results[finding.op]
    left = [each for each in result.blockers if each.code == finding.code]
    if left:
        return replace(finding, repair=left[0].repair)
    if finding.code == "outdated":
        return replace(finding, repair="tx.legalize upgrades it.")
    rules = [rule.name for rule in _REPAIRS[finding.code]]
    steps = " ".join(step.explanation for step in result.steps if step.rule in rules)
    return replace(finding, repair=f"Repair: {steps}" if steps else None)


def is_unconverted(model: Model) -> bool:
    """Whether it is a whole model with no TOSA in it. The ops that a log quotes are what some converter left."""
    ops = [op for op in model.graph.ops if op.name != "tosa.const"]
    has_tosa = any(op.dialect in ("tosa", "spirv") for op in ops)
    return bool(ops) and not has_tosa and not (model.text and (model.fragment or len(ops) == 1))


def _for_torch_mlir(finding: Diagnostic) -> Diagnostic:
    if finding.op and finding.op.dialect in ("torch", "torch_c"):
        return replace(finding, repair=f"Only torch-mlir converts it, with {torch_dialect.TO_TOSA}.")
    return finding


def _findings(model: Model, target: Target) -> Iterator[Diagnostic]:
    model = load(model, for_conversion=False)
    graph, own = model.graph, list(model.diagnostics)
    if target.level == "none" or (graph.ops and all(op.dialect == "spirv" or op.kind == "const" for op in graph.ops)):
        own = [each for each in own if each.code != "dynamic-shape"]
    yield from own
    faulted = {each.op.identity for each in own if each.op}
    foreign = [each for each in verifier.foreign_ops(graph) if each.op and each.op.identity not in faulted]
    if foreign and is_unconverted(model):
        dialects = " and ".join(sorted({f"`{op.dialect}`" for op in graph.ops}))
        text = f"It was never converted: it has {count(len(graph.ops), 'op')} of {dialects}, and none of TOSA."
        foreign = [Diagnostic("not-tosa", text, line=model.line, repair=foreign[0].repair)]
    yield from map(_for_torch_mlir, foreign)
    results: dict[Op, Result] = {}
    seen = set()
    in_doubt = {each.line for each in own if each.code == "not-shown"}
    for each in without_cascade(verifier.check_graph(graph, target), own):
        if model.fragment and each.code == "constant-operand":
            text = "It reads a constant that is not shown, so its shapes were not checked."
            yield replace(each, code="not-checked", message=text, severity="note")
        elif each.line in in_doubt:
            yield each
        elif (each.op, each.code) in seen:
            yield each  # the first of its kind tells of the repair for all
        else:
            seen.add((each.op, each.code))
            yield _with_repair(each, results)


def diagnose(model: Model, target: Target) -> Verdict:
    models = (model, *model.others)
    found = list(dict.fromkeys(each for one in models for each in _findings(one, target)))
    found.sort(key=lambda each: (each.code == "old-spelling", each.line or 0))
    if model.hints:
        found = weighed(found, model.hints)
    spirv = any(is_spirv(op) for one in models for op in one.graph.ops)
    return Verdict(model, model.claiming(found), target, "SPIR-V TOSA" if spirv else "TOSA 1.0")
