"""Sorts the ops, steps and findings of a conversion into its layers."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from ...comparison import LayerCheck
from ...comparison.against.structure import is_main
from ...dialects import LastBit, Trait, has, is_window, row_of
from ...ir import Diagnostic, Graph, Op, Type, Value
from ...legalizer import Step
from ..reports.report import Report
from .grouping import grouped
from .their_steps import as_result

_OUTPUT_COPY = re.compile(r"Identity(_\d+)?")
"""The layer of the op with which TensorFlow hands back an output."""
_ABOUT_NUMBERS = ("mismatch", "output-differs")


class Status(StrEnum):
    """From the worst."""

    BLOCKED = "blocked"
    DIFFERS = "differs"
    WAITING = "waiting"
    """Its shapes depend on an input or a layer that is not settled."""
    UNCHECKED = "not checked"
    REPAIRED = "repaired"
    CONVERTED = "converted"
    AGREES = "agrees"
    """Another tool's conversion of it does."""
    LEGAL = "legal"
    """It was TOSA already, and no step changed it."""
    END = ""
    """It is an input or an output."""


@dataclass(eq=False)
class Layer:
    name: str
    index: int
    gives: Type | None
    """The type of its last result."""
    end: str = ""
    """Whether it is an "input" or an "output". For a real layer it is empty."""
    ops: list[Op] = field(default_factory=list)
    """As the model has them."""
    plain_ops: list[Op] = field(default_factory=list)
    """The same, with its loops unrolled."""
    final_ops: list[Op] = field(default_factory=list)
    sources: list["Layer"] = field(default_factory=list, repr=False)
    steps: list[Step] = field(default_factory=list)
    findings: list[Diagnostic] = field(default_factory=list)
    """Those that still stand."""
    repaired: list[Diagnostic] = field(default_factory=list)
    """What was wrong with its text, and no longer is."""
    check: LayerCheck | None = None
    is_theirs: bool = False
    """Whether another tool converted it."""

    @cached_property
    def kind(self) -> str:
        """That of the op which does most."""
        blocked = {each.op.identity for each in self.findings if each.op and each.blocks}

        def weight(op: Op) -> tuple[bool, ...]:
            row, is_control = row_of(op), has(op, Trait.LOOP | Trait.BRANCH)
            computes = not has(op, Trait.MOVES | Trait.READS_SHAPE) and any(v.data is None for v in op.inputs)
            is_sum, is_function = row.terms is not None, row.last_bit is LastBit.BLURRED
            return op.identity in blocked, is_control, is_window(op), is_sum, is_function, computes

        return max(self.ops, key=weight).kind.removeprefix("custom.") if self.ops else self.end

    @cached_property
    def status(self) -> Status:
        blocking = [each.code for each in self.findings if each.blocks]
        if set(blocking) - set(_ABOUT_NUMBERS):
            return Status.BLOCKED
        if blocking or (self.check and not self.check.ok):
            return Status.DIFFERS
        if self.end:
            return Status.END if self.gives and self.gives.static else Status.WAITING
        if self.is_theirs:
            return Status.AGREES if self.check else Status.UNCHECKED
        values = (value for op in self.final_ops for value in (*op.inputs, *op.outputs))
        if any(op.dialect not in ("tosa", "tx") for op in self.final_ops) or not all(v.type.static for v in values):
            return Status.WAITING
        if any(each.code == "not-checked" for each in self.findings):
            return Status.UNCHECKED
        if any(step.topic == "repair" for step in self.steps) or any(f.code != "not-tosa" for f in self.repaired):
            return Status.REPAIRED
        return Status.CONVERTED if any(op.dialect != "tosa" for op in self.ops) or self.steps else Status.LEGAL


def _name_of(op: Op) -> str:
    return op.location or (f"line {op.line}" if op.line else op.kind)


def _on_constants_alone(graph: Graph, faulted: set[object]) -> set[Op]:
    """The ops that only prepare weights and the like. They belong to the layer that reads their results."""
    read = {value for op in graph.ops for value in op.inputs}
    known: set[Value] = set()
    found = set()
    for op in graph.ops:
        is_known = all(value.data is not None or value in known for value in op.inputs)
        if is_known and op.identity not in faulted and not read.isdisjoint(op.outputs):
            found.add(op)
            known.update(op.outputs)
    return found


def _op_groups(graph: Graph, faulted: set[object]) -> list[list[Op]]:
    preparing = _on_constants_alone(graph, faulted)
    ops = [op for op in graph.ops if op not in preparing]
    place = {value: index for index, op in enumerate(ops) for value in op.outputs}
    sources = [[place[value] for value in op.inputs if value in place] for op in ops]
    keys: list[Hashable] = []
    for op, read in zip(ops, sources):
        keys.append(keys[read[0]] if read and _OUTPUT_COPY.fullmatch(op.location) else op.location or op.line or op)
    groups = [[ops[index] for index in items] for items in grouped(keys, sources)]
    readers = {value: group for group in reversed(groups) for op in group for value in op.inputs}
    for op in reversed(graph.ops):
        if op in preparing and (group := next((readers[v] for v in op.outputs if v in readers), None)):
            group.insert(0, op)
            readers |= dict.fromkeys(op.inputs, group)
    return groups


class Network:
    """`layers` are in the order in which they run, from the inputs to the outputs."""

    def __init__(self, report: Report) -> None:
        self.report, self.result = report, as_result(report.against) if report.against else report.result
        self.layers: list[Layer] = []
        self.loose: list[Diagnostic] = []
        """The findings that are about no one layer."""
        self._owners: dict[object, Layer] = {}
        self._add_layers(self.result.model.graph)
        for step in self.result.steps:
            self._add_step(step)
        for op in self.result.source.ops:
            self._owners[op.identity].plain_ops.append(op)
        for op in self.result.graph.ops:
            self._owners[op.identity].final_ops.append(op)
        self._add_findings()
        for check in report.check.layers if report.check else ():
            only_at_its_end = report.against and check.ok and len({op.location for op in check.ops if is_main(op)}) > 1
            for layer in {self._owners[op.identity] for op in (check.ops[-1:] if only_at_its_end else check.ops)}:
                if not layer.check or check.isolated.share >= layer.check.isolated.share:
                    layer.check = check

    def _layer(self, name: str, gives: Type | None, end: str = "") -> Layer:
        self.layers.append(Layer(name, len(self.layers), gives, end, is_theirs=self.report.against is not None))
        return self.layers[-1]

    def _add_layers(self, graph: Graph) -> None:
        makers = {value: self._layer(value.name or "input", value.type, "input") for value in graph.inputs}
        for ops in _op_groups(graph, {each.op.identity for each in self.result.blockers if each.op}):
            main = next((op for op in reversed(ops) if not _OUTPUT_COPY.fullmatch(op.location)), ops[-1])
            layer = self._layer(_name_of(main), next((op.output.type for op in reversed(ops) if op.outputs), None))
            layer.ops = ops
            self._owners |= {op.identity: layer for op in ops}
            makers |= {value: layer for op in ops for value in op.outputs}
        on_the_way = set(graph.ops) - _on_constants_alone(graph, set())
        live = {*graph.inputs, *(value for op in on_the_way for value in op.outputs)}
        for layer in self.layers:
            read = (makers[value] for op in layer.ops for value in op.inputs if value in makers and value in live)
            layer.sources = [each for each in dict.fromkeys(read) if each is not layer]
        for value, name in zip(graph.outputs, graph.output_names):
            self._layer(name, value.type, "output").sources = [makers[value]] if value in makers else []

    def _end_of(self, step: Step) -> Layer:
        """The input or the output whose type a step changes."""
        side = "output" if step.rule == "carry_output" else "input"
        ends = [layer for layer in self.layers if layer.end == side] or self.layers
        return next((layer for layer in ends if repr(layer.name) in step.explanation), ends[-1])

    def _add_step(self, step: Step) -> None:
        """An op that a step adds belongs where the op that it was made from did."""
        is_signature = step.changes_signature or step.rule == "carry_output"
        layer = self._end_of(step) if is_signature else self._owners[step.op.identity]
        layer.steps.append(step)
        origins = {(op.location, op.line): self._owners.get(op.identity, layer) for op in (*step.before, step.op)}
        for op in step.added:
            self._owners[op.identity] = origins.get((op.location, op.line), layer)

    def _add_findings(self) -> None:
        report = self.report
        by_line = {op.line: layer for layer in self.layers for op in layer.ops if op.line}
        standing = {(each.code, each.line) for each in report.diagnostics}
        earlier = [each for each in report.findings() if (each.code, each.line) not in standing]
        for finding in (*earlier, *report.diagnostics):
            layer = (self._owners.get(finding.op.identity) if finding.op else None) or by_line.get(finding.line or 0)
            is_past = (finding.code, finding.line) not in standing
            if layer and is_past:
                layer.repaired.append(finding)
            elif layer:
                layer.findings.append(finding)
            elif not (is_past and finding.code == "not-tosa"):
                self.loose.append(finding)

    @cached_property
    def steps(self) -> list[tuple[Layer, Step]]:
        """In network order."""
        return [(layer, step) for layer in self.layers for step in layer.steps]


def worst(statuses: Iterable[Status]) -> Status:
    order: Sequence[Status] = list(Status)
    return min(statuses, key=order.index)
