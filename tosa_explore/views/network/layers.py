"""Sorts the ops, steps and findings of a conversion into its layers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from ...comparison import LayerCheck
from ...comparison.structure import is_main, main_op
from ...dialects import with_inner_ops
from ...frontends.layers import inner_layers
from ...ir import Diagnostic, Op, Value
from ...legalizer import Step
from ..reports.report import Report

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
class MapLayer:
    """A layer, an input or an output, with all that the map shows of it."""

    name: str
    index: int
    kind: str
    results: tuple[Value, ...]
    end: str = ""
    """Whether it is an "input" or an "output". For a real layer it is empty."""
    ops: tuple[Op, ...] = ()
    """As the model has them."""
    plain_ops: tuple[Op, ...] = ()
    """The same, with its loops unrolled."""
    inputs: tuple[Value, ...] = ()
    multiply_adds: int = 0
    final_ops: list[Op] = field(default_factory=list)
    sources: list["MapLayer"] = field(default_factory=list, repr=False)
    steps: list[Step] = field(default_factory=list)
    findings: list[Diagnostic] = field(default_factory=list)
    """Those that still stand."""
    repaired: list[Diagnostic] = field(default_factory=list)
    """What was wrong with its text, and no longer is."""
    check: LayerCheck | None = None
    is_theirs: bool = False
    """Whether another tool converted it."""

    @property
    def caption(self) -> str:
        """Its kind, or the op in it that blocks the conversion."""
        blocked = (each.op for each in self.findings if each.op and each.code in ("no-rule", "declined"))
        return next((op.kind.removeprefix("custom.") for op in blocked), self.kind)

    @cached_property
    def status(self) -> Status:
        blocking = [each.code for each in self.findings if each.blocks]
        if set(blocking) - set(_ABOUT_NUMBERS):
            return Status.BLOCKED
        if blocking or (self.check and not self.check.ok):
            return Status.DIFFERS
        if self.end:
            return Status.END if self.results[0].type.static else Status.WAITING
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


class Network:
    """`layers` are in the order in which they run, from the inputs to the outputs."""

    def __init__(self, report: Report) -> None:
        self.report, self.result = report, report.result
        self.layers: list[MapLayer] = []
        self.loose: list[Diagnostic] = []
        """The findings that are about no one layer."""
        self._by_name: dict[str, MapLayer] = {}
        self.added_ops: list[Op] = []
        """All that a step made, or else all of another tool's."""
        self._add_layers()
        self._add_steps()
        self._add_findings()
        for check in report.check.layers if report.check else ():
            only_at_its_end = report.against and check.ok and len({op.layer for op in check.ops if is_main(op)}) > 1
            for layer in {self._by_name[op.layer] for op in (check.ops[-1:] if only_at_its_end else check.ops)}:
                if not layer.check or check.badness >= layer.check.badness:
                    layer.check = check

    def layer_of(self, op: Op) -> MapLayer | None:
        """For an op of the source, or one that a step made from it."""
        return self._by_name.get(op.layer)

    def _add(self, name: str, kind: str, results: tuple[Value, ...], end: str = "") -> MapLayer:
        self.layers.append(
            MapLayer(name, len(self.layers), kind, results, end, is_theirs=self.report.against is not None)
        )
        return self.layers[-1]

    def _add_layers(self) -> None:
        graph = self.result.model.graph
        makers = {value: self._add(value.name or "input", "input", (value,), "input") for value in graph.inputs}
        self._by_name = {layer.name: layer for layer in self.layers}
        for each in self.result.layers:
            layer = self._add(each.name, each.kind, each.results)
            layer.ops, layer.plain_ops = each.ops, each.plain_ops
            layer.inputs, layer.multiply_adds = each.inputs, each.multiply_adds
            self._by_name |= dict.fromkeys((each.name, *inner_layers(each.ops)), layer)
            makers |= {value: layer for op in each.ops for value in op.outputs}
        for layer in self.layers:
            layer.sources = list(dict.fromkeys(makers[value] for value in layer.inputs if value in makers))
        for value, name in zip(graph.outputs, graph.output_names):
            self._add(name, "output", (value,), "output").sources = [makers[value]] if value in makers else []

    def _add_steps(self) -> None:
        ends = {side: [layer for layer in self.layers if layer.end == side] for side in ("input", "output")}
        check = self.report.check if self.report.against else None
        for step in self.result.steps:
            if not check or step.op.regions:  # another tool's is compared with the unrolled source
                layer = ends[step.end[0]][step.end[1]] if step.end else self._by_name[step.op.layer]
                layer.steps.append(step)
                self.added_ops += step.added
        for op in () if check else self.result.graph.ops:
            self._by_name[op.layer].final_ops.append(op)
        for match in check.matches if check else ():
            if match.their_ops:
                self._by_name[main_op(match.ops).layer].final_ops += match.their_ops
                self.added_ops += match.their_ops

    def _add_findings(self) -> None:
        report = self.report
        by_line = {op.line: layer for layer in self.layers for op in (*layer.plain_ops, *with_inner_ops(layer.ops))}
        standing = {(each.code, each.line) for each in report.diagnostics}
        earlier = [each for each in report.findings() if (each.code, each.line) not in standing]
        for finding in (*earlier, *report.diagnostics):
            layer = by_line.get(finding.line) if finding.line else finding.op and self.layer_of(finding.op)
            is_past = (finding.code, finding.line) not in standing
            if layer and is_past:
                layer.repaired.append(finding)
            elif layer:
                layer.findings.append(finding)
            elif not (is_past and finding.code == "not-tosa"):
                self.loose.append(finding)

    @cached_property
    def steps(self) -> list[tuple[MapLayer, Step]]:
        """In network order."""
        return [(layer, step) for layer in self.layers for step in layer.steps]


def worst(statuses: Iterable[Status]) -> Status:
    order: Sequence[Status] = list(Status)
    return min(statuses, key=order.index)
