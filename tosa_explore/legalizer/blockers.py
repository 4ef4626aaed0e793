"""Says why each op that is left did not convert."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .. import reference, verifier
from ..dialects import Trait, has, is_control_flow, with_inner_ops
from ..dialects.tfl.row import UNREAD
from ..ir import Diagnostic, Graph, Op
from ..ir.diagnostics import without_cascade
from ..verifier import Target
from .rule import Rule

_OWN_RULE = "You can write one with @tx.rule."


@dataclass(frozen=True)
class Attempts:
    """What the driver tried."""

    source: Graph
    rules: Sequence[Rule]
    reasons: Mapping[object, str]
    """Why a rule declined, by the op's identity."""


def _cut_before(op: Op, source: Graph) -> str | None:
    """How to convert all that leads to the op. Its operands go by the names that they have in the source."""
    original = next((each for each in source.ops if each.identity is op.identity), op)
    computed = source.producers()
    pairs = zip(original.inputs, op.inputs)
    names = [*dict.fromkeys(old.name for old, new in pairs if new.data is None and old in computed)]
    if not names or not all(names) or not all(value.type.static for value in op.inputs):
        return None
    return f"To convert all that comes before it, and run the rest on the host, pass outputs={names!a}."


def _blocker(op: Op, attempts: Attempts, explained: bool) -> Diagnostic | None:
    """Why an op is still there. None when it only waits for a shape that another finding accounts for."""
    if op.identity in attempts.reasons:
        return Diagnostic.at(op, "declined", attempts.reasons[op.identity])
    if op.name.startswith(f"tfl.{UNREAD}."):
        return Diagnostic.at(op, "declined", op.attrs.get(UNREAD, ""), repair=_cut_before(op, attempts.source))
    if op.dialect == "tosa":
        repair = "Pass the state in as an input, and return it as an output."
        return Diagnostic.at(op, "declined", "Variables are checked, but cannot be converted or run.", repair=repair)
    if op.dialect == "tx":
        return None  # an op that did not convert still reads it
    if has(op, Trait.OPAQUE):
        return None if explained else Diagnostic.at(op, "no-rule", f"TOSA has no {op.output.dtype} tensors.")
    if has(op, Trait.DATA_DEPENDENT_SIZE):
        text = f"How many results {op.kind} finds depends on the data, and every size in TOSA 1.0 is fixed beforehand."
        return Diagnostic.at(op, "no-static-form", text, repair=_cut_before(op, attempts.source))
    if has(op, Trait.VARIABLE):
        repair = "Pass the model itself, or a frozen graph."
        return Diagnostic.at(op, "variable", "The source does not hold this variable's value.", repair=repair)
    if op.kind == "XlaCallModule":
        text = "This holds StableHLO, as a model from JAX does, and tosa_explore does not convert StableHLO."
        repair = "If it is a Keras model, save it as .keras and pass that file, which is read with TensorFlow's ops."
        return Diagnostic.at(op, "no-rule", text, repair=repair)
    has_rule = any(op.name in rule.ops for rule in attempts.rules)
    definition = reference.op_def(op.kind) if op.dialect == "tf" and not has_rule else None
    if has(op, Trait.STATE) or (definition is not None and definition.is_stateful):
        text = f"{op.kind} has state or side effects. TOSA cannot express them, and it is never run."
        return Diagnostic.at(op, "side-effect", text)
    if not has_rule:
        if op.kind.startswith("custom."):
            code = op.kind.removeprefix("custom.")
            text = f"{code} is a custom op, and only the program that it was made for knows what it does."
            return Diagnostic.at(op, "no-rule", text, repair=_cut_before(op, attempts.source))
        return Diagnostic.at(op, "no-rule", f"No rule converts {op.name} to TOSA.", repair=_OWN_RULE)
    if all(value.type.static for value in (*op.inputs, *op.outputs)):
        names = ", ".join(rule.name for rule in attempts.rules if op.name in rule.ops)
        return Diagnostic.at(op, "no-rule", f"No rule converts this {op.name}. These leave it as it is: {names}.")
    if all(value.type.static for value in op.inputs) or not explained:
        return Diagnostic.at(op, "dynamic-shape", "The shape of its result depends on the data, and TOSA's are static.")
    return None


def _is_writable_tosa(op: Op) -> bool:
    return op.dialect == "tosa" and not has(op, Trait.STATE)


def _belongs_to_control_flow(op: Op) -> bool:
    """Loading the model has given one finding for each loop, which stands for all of its ops."""
    return is_control_flow(op) or has(op, Trait.OLD_CONTROL_FLOW) or op.kind.startswith("TensorArray")


def blockers(graph: Graph, attempts: Attempts, known: Sequence[Diagnostic]) -> list[Diagnostic]:
    faulted = {each.op.identity for each in known if each.op}
    accounted_for = {op for op in graph.ops if _belongs_to_control_flow(op)}  # not those inside TOSA's regions
    left = [op for op in with_inner_ops(graph.ops) if not _is_writable_tosa(op)]
    left = [op for op in left if op.identity not in faulted and op not in accounted_for]
    found = [each for op in left if (each := _blocker(op, attempts, explained=True))]
    if left and not found and not any(each.blocks for each in known):
        found = [each for op in left[:1] if (each := _blocker(op, attempts, explained=False))]
    return found


def violations(graph: Graph, attempts: Attempts, target: Target, known: Sequence[Diagnostic]) -> list[Diagnostic]:
    """What the verifier still finds, each with the reason why it was not repaired."""
    found = [each for each in verifier.check_graph(graph, target) if each.op is None or each.op.dialect == "tosa"]
    found = without_cascade(found, known)
    return [
        replace(each, repair=attempts.reasons.get(each.op.identity, each.repair)) if each.op else each for each in found
    ]
