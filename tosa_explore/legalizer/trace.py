"""The record of a legalization: the source graph and a list of small rewrites."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from .. import verifier
from ..frontends import Model
from ..ir import Diagnostic, Graph, Op, Value, in_order
from .rule import Topic


@dataclass(frozen=True, eq=False)
class Step:
    """One rewrite. It stores what it removed and added; a value that an added op defines again keeps its identity."""

    rule: str
    topic: Topic
    op: Op = field(repr=False)
    """The op that the rule was applied to."""
    explanation: str
    lesson: str = field(default="", repr=False)
    removed: tuple[Op, ...] = field(default=(), repr=False)
    added: tuple[Op, ...] = field(default=(), repr=False)
    kept: tuple[Op, ...] = field(default=(), repr=False)
    """Ops that the rule looked through, and that others still need."""
    replaced: Mapping[Value, Value] = field(default_factory=dict, repr=False)
    """Results whose users now read a constant or an earlier value."""
    unrunnable: str = field(default="", repr=False)
    """Why the step has no two sides to compare, if it has not."""

    @property
    def layer(self) -> str:
        return self.op.layer

    @property
    def notable(self) -> bool:
        """Windows, repairs and blockers are; plain lowerings and housekeeping are not."""
        return self.topic in ("window", "repair", "blocker")

    @property
    def before(self) -> tuple[Op, ...]:
        return _ordered((*self.kept, *self.removed))

    @property
    def after(self) -> tuple[Op, ...]:
        return _ordered((*self.kept, *self.added))

    def constraints(self) -> tuple[list[verifier.Constraint], list[verifier.Constraint]]:
        """The constraints that fail before the step, and the same ones, with any other that fails, after it."""
        if self.op.dialect == "func":
            return [], []
        before = [each for op in self.removed or self.kept for each in verifier.constraints(op) if not each.holds]
        watched = {(each.code, each.subject) for each in before}
        after = [each for op in self.added for each in verifier.constraints(op)]
        after = [each for each in after if not each.holds or (each.code, each.subject) in watched]
        if ("not-tosa", "") in watched and self.topic != "blocker" and all(each.code != "not-tosa" for each in after):
            after.insert(0, verifier.Constraint("not-tosa", True, "Every op must be a TOSA op; no other is left here."))
        return list(dict.fromkeys(before)), list(dict.fromkeys(after))

    def sides(self) -> tuple[Graph, Graph]:
        """The step as two small graphs with the same inputs."""
        producers = {value: op for op in self.before for value in op.outputs}
        before = in_order([self.op], producers.get)
        read = (value for op in (*before, *self.added) for value in op.inputs)
        made = {value for op in (*before, *self.added) for value in op.outputs}
        inputs = tuple(dict.fromkeys(value for value in read if value.data is None and value not in made))
        graph = Graph(inputs, before, self.op.outputs)
        kept = [op for op in self.kept if op in before]
        return graph, graph.with_ops((*kept, *self.added), lambda value: self.replaced.get(value, value))


def _ordered(ops: Iterable[Op]) -> tuple[Op, ...]:
    listed = list(ops)
    return in_order(listed, {value: op for op in listed for value in op.outputs}.get)


def latest(value: Value, replaced: Mapping[Value, Value]) -> Value:
    while value in replaced:
        value = replaced[value]
    return value


def replay(source: Graph, steps: Iterable[Step]) -> Graph:
    ops = {op.identity: op for op in source.ops}
    replaced: dict[Value, Value] = {}
    for step in steps:
        if step.op.dialect != "func":
            for op in step.removed:
                del ops[op.identity]
            ops.update((op.identity, op) for op in step.added)
            replaced.update(step.replaced)
    return source.with_ops(ops.values(), lambda value: latest(value, replaced))


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    model: Model
    steps: tuple[Step, ...]
    graph: Graph
    """The graph after the last step."""
    diagnostics: tuple[Diagnostic, ...]

    @property
    def blockers(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.blocks]

    @property
    def ok(self) -> bool:
        return not self.blockers

    @cached_property
    def extensions(self) -> list[str]:
        """The TOSA extensions that the result needs, as `tosa-opt` names them."""
        return verifier.needed_extensions(self.graph)

    def graph_at(self, count: int) -> Graph:
        """The graph after the first `count` steps."""
        return replay(self.model.graph, self.steps[:count])
