"""Applies the rules until none applies, then accounts for every op that is left."""

from collections.abc import Sequence
from dataclasses import replace

from .. import verifier
from ..dialects import Trait, has, is_tosa_control_flow
from ..frontends import Model
from ..frontends.cutting import without_dead_ops
from ..ir import Diagnostic, Graph, Op, Value, constant
from ..verifier import Target
from .blockers import Attempts, blockers, violations
from .builder import Builder, broken_codes
from .constants import redeclared_constants
from .control_flow import on_outer_ops, unrolled, with_regions
from .interface import carried_inputs, carried_outputs, fixed_batch
from .own_rules import loaded_for, unused_rules
from .result import Result
from .rule import Decline, Rule
from .rules import RULES
from .trace import Step, replay
from .workspace import Workspace

_LONGEST_CHAIN = 32
"""Rewrites of one op's descendants. Real chains are under ten; past this, what is left is reported as it stands."""
_MALFORMED = (ValueError, TypeError, IndexError, KeyError, ZeroDivisionError, OverflowError)
"""What a rule raises on an op whose form no tool has checked. From any other source, these are our bugs."""


class _Driver:
    workspace: Workspace

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.notes: list[Diagnostic] = []
        self.steps: list[Step] = []
        self.reasons: dict[object, str] = {}
        self.allowances: dict[Value, float] = {}
        self._made_by: dict[object, Rule] = {}
        """A user's rule is not tried on the ops that it made itself, so that it can wrap an op."""
        self._from_tflite: set[object] = set()
        self._rules = rules
        self._by_name: dict[str, list[Rule]] = {}

    def rules_for(self, op: Op) -> list[Rule]:
        if op.name not in self._by_name:
            self._by_name[op.name] = [rule for rule in self._rules if op.name in rule.ops or not rule.ops]
        return self._by_name[op.name]

    def rewritten(self, graph: Graph) -> Graph:
        self.sweep(graph, early=True)
        self.sweep(replay(graph, self.steps), early=False)
        return replay(graph, self.steps)

    def _rewrite_regions(self, op: Op) -> Op:
        """Each region is a graph of its own. All that changes in them is one step on the op."""
        regions, steps = [], []
        for region in op.regions:
            inner = _Driver(self._rules)
            regions.append(inner.rewritten(without_dead_ops(region)))
            steps += inner.steps
            self.notes += inner.notes
            self.reasons |= inner.reasons
        if steps or any(len(new.ops) != len(old.ops) for new, old in zip(regions, op.regions)):
            self.steps.append(with_regions(op, regions, steps))
            self.workspace.rewrite(op, self.steps[-1].added, {})
            return self.steps[-1].added[0]
        return op

    def sweep(self, graph: Graph, early: bool) -> None:
        """Visit the ops in order. The ops that a step adds come next, so each op's story is told in one piece."""
        self.workspace = Workspace(graph)
        pending = [(op.identity, 0) for op in reversed(graph.ops)]
        while pending:
            identity, rewrites = pending.pop()
            op = self.workspace.ops.get(identity)
            if op is None or not _static(op):
                continue
            if not early and not rewrites and is_tosa_control_flow(op):
                op = self._rewrite_regions(op)
            if rewrites > _LONGEST_CHAIN:
                self.reasons[op.identity] = f"Rules went on rewriting it, the last being {self.steps[-1].rule}."
                continue
            huge = [value for value in (*op.inputs, *op.outputs) if value.too_large]
            if huge and not has(op, Trait.READS_SHAPE):
                self.reasons[op.identity] = f"Its {huge[0].type} tensor exceeds the limit of 2 GiB."
                continue
            broken = broken_codes(op)
            for rule in self.rules_for(op):
                if self._made_by.get(identity) is rule:
                    continue
                if (rule.early or not early) and broken <= rule.repairs and (step := self._try(rule, op)):
                    self.steps.append(step)
                    pending += [(each.identity, rewrites + 1) for each in reversed(step.added)]
                    break

    def _keeping_quantization(self, old: Value, new: Value, builder: Builder) -> Value:
        """The `tfl` ops that are still to come read their scales from their operands, so those must not change."""
        if new.type.quantization == old.type.quantization or any(new in op.outputs for op in builder.ops):
            return new
        if not any(user.dialect == "tfl" for user in self.workspace.users(old)):
            return new
        if new.data is not None:
            return constant(new.data, new.dtype, new.name, old.type.quantization)
        return builder.add("tosa.identity", [new], old.type)

    def _is_unchecked(self, op: Op) -> bool:
        """Whether no tool has checked its form, or that of the op that it was made from."""
        return op.from_text or op.dialect == "tfl" or op.identity in self._from_tflite

    def _try(self, rule: Rule, op: Op) -> Step | None:
        builder = Builder(op, self.workspace)
        try:
            if not rule.takes_empty and any(not value.size for value in op.inputs if value.data is None):
                raise Decline("Its input is empty, and every dimension of a TOSA tensor must be at least 1.")
            answer = rule.rewrite(op, builder)
        except (Decline, *_MALFORMED) as refusal:
            if (rule.is_users or not self._is_unchecked(op)) and not isinstance(refusal, Decline):
                raise
            malformed = "Its operands or attributes are missing, or of the wrong kind."
            self.reasons.setdefault(op.identity, str(refusal) if isinstance(refusal, Decline) else malformed)
            return None
        if answer is None:
            return None
        results = [answer] if isinstance(answer, Value) else list(answer)
        if [value.type for value in results] != [value.type for value in op.outputs]:
            declared, made = (", ".join(str(value.type) for value in side) for side in (op.outputs, results))
            self.reasons.setdefault(op.identity, f"It is declared to give {declared}, but its operands give {made}.")
            return None
        results = [self._keeping_quantization(old, new, builder) for old, new in zip(op.outputs, results)]
        if op.name == "tosa.identity" and [each.name for each in builder.ops] == [op.name]:
            return None  # it is there to hold a quantization
        added, replaced = _take_over(op, results, builder.ops)
        gone = dict.fromkeys(self.workspace.rewrite(op, added, replaced))
        own = set(added)
        removed = tuple(each for each in gone if each not in own)
        kept = tuple(each for each in dict.fromkeys(builder.looked_at) if each not in removed)
        added = [each for each in added if each not in gone]
        explanation = " ".join(builder.sentences) or _summary(op, added)
        self.notes += builder.notes
        if self._is_unchecked(op):
            self._from_tflite.update(each.identity for each in added)
        if rule.is_users:
            self.allowances |= dict.fromkeys(op.outputs, rule.tolerance)
            self._made_by |= {each.identity: rule for each in added}
        unrunnable = "" if op.outputs else "It has no result to compare."
        return Step(
            rule.name, rule.topic, op, explanation, rule.lesson, removed, tuple(added), kept, replaced, unrunnable
        )


def _static(op: Op) -> bool:
    return not op.outputs or all(value.type.static for value in (*op.inputs, *op.outputs))


def _take_over(root: Op, results: Sequence[Value], ops: Sequence[Op]) -> tuple[list[Op], dict[Value, Value]]:
    """Let the new ops define the root's own results where they can, so that its users need no change."""
    made = {value for op in ops for value in op.outputs}
    renamed: dict[Value, Value] = {}
    replaced: dict[Value, Value] = {}
    for old, new in zip(root.outputs, results):
        if new in made and new not in renamed:
            renamed[new] = old
        else:
            replaced[old] = renamed.get(new, new)

    def rename(values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(renamed.get(value, value) for value in values)

    return [replace(op, inputs=rename(op.inputs), outputs=rename(op.outputs)) for op in ops], replaced


def _summary(op: Op, added: Sequence[Op]) -> str:
    types = ", ".join(str(value.type) for value in op.outputs)
    if not added:
        return f"This {op.kind} leaves its {types} input as it is, so its users read that input."
    return f"This {op.kind} becomes {', '.join(dict.fromkeys(each.name for each in added))}, giving {types}."


def _notes(model: Model) -> list[Diagnostic]:
    notes: list[Diagnostic] = [replace(each, severity="note") for each in model.hints]
    if model.others:
        names = ", ".join(other.function for other in model.others[:5])
        if len(model.others) > 5:
            names += ", ..."
        text = f"Only {model.function} was converted. The text also holds {names}."
        notes.append(Diagnostic("other-functions", text, repair="Choose one with `function`.", severity="note"))
    return notes


def load_and_legalize(as_read: Model, rules: Sequence[Rule], target: Target) -> Result:
    return legalize(loaded_for(as_read, rules), rules, target)


def legalize(model: Model, rules: Sequence[Rule] = RULES, target: Target = verifier.DEFAULT) -> Result:
    opening = [*(fixed_batch(model.graph, *pair) for pair in model.batches), *carried_inputs(model.graph)]
    redeclared = redeclared_constants(model)
    first_steps = [*(step for step, _ in opening), *redeclared.values(), *map(unrolled, model.unrollings)]
    start = replay(model.graph, first_steps)
    driver = _Driver(rules)
    graph = driver.rewritten(start)
    closing = list(carried_outputs(graph))
    graph = replay(graph, (step for step, _ in closing)) if closing else graph

    attempts = Attempts(model.graph, rules, driver.reasons)
    findings = [
        *(each for each in model.diagnostics if each.code != "old-spelling" and each not in redeclared),
        *blockers(graph, attempts, model.diagnostics),
        *violations(graph, attempts, target, model.diagnostics),
    ]
    findings = on_outer_ops(findings, graph)
    in_a_graph = {op.identity for op in (*model.graph.ops, *graph.ops)}
    stuck = [
        Step(
            "blocked",
            "blocker",
            each.op,
            each.message,
            each.repair or "",
            kept=(each.op,),
            unrunnable="It has no other side.",
        )
        for each in findings
        if each.op and each.blocks and each.op.identity in in_a_graph
    ]
    steps = (*first_steps, *driver.steps, *(step for step, _ in closing), *stuck)
    notes = (*(note for _, note in opening + closing), *driver.notes, *_notes(model))
    notes += tuple(unused_rules(rules, model.graph, steps))
    precision = replace(driver.workspace.precision, allowances=driver.allowances)
    return Result(model, steps, graph, model.claiming((*findings, *notes)), tuple(rules), target, precision)
