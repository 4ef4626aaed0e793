"""The record of a legalization: the source graph and a list of small rewrites."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .. import verifier
from ..errors import ConversionError, InputError
from ..frontends import Model
from ..ir import Array, Diagnostic, Graph, Op, Value, dtypes, in_order
from ..ir.spirv import WINDOWS, to_spirv
from .precision import Precision
from .rule import Rule, Topic

_CLEARED = {
    "not-tosa": "Every op must be a TOSA op; no other is left here.",
    "outdated": "Every op must have its TOSA 1.0 form; now it has.",
}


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
    inputs: Mapping[Value, Value] = field(default_factory=dict, repr=False)
    """Inputs of the graph that others take the place of."""

    @property
    def layer(self) -> str:
        return self.op.layer

    @property
    def place(self) -> str:
        return self.layer or (f"line {self.op.line}" if self.op.line else "the graph")

    @property
    def notable(self) -> bool:
        """Windows, repairs and blockers are; plain lowerings and housekeeping are not."""
        return self.topic in ("window", "repair", "blocker", "spirv")

    @property
    def before(self) -> tuple[Op, ...]:
        return _ordered((*self.kept, *self.removed))

    @property
    def after(self) -> tuple[Op, ...]:
        return _ordered((*self.kept, *self.added))

    def constraints(self) -> tuple[list[verifier.Constraint], list[verifier.Constraint]]:
        """The constraints that fail before the step, and the same ones, with any other that fails, after it."""
        if self.op.dialect in ("func", "tx"):
            return [], []
        if self.topic == "spirv":
            return [], [
                each
                for each in verifier.constraints(self.added[0])
                if not each.holds or each.code in ("type", "remainder")
            ]
        before = [each for op in self.removed or self.kept for each in verifier.constraints(op) if not each.holds]
        watched = {(each.code, each.subject) for each in before}
        after = [each for op in self.added if op.dialect != "tx" for each in verifier.constraints(op)]
        after = [each for each in after if not each.holds or (each.code, each.subject) in watched]
        for code, text in _CLEARED.items():
            if (code, "") in watched and self.topic != "blocker" and all(each.code != code for each in after):
                after.insert(0, verifier.Constraint(code, True, text))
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


def _spirv_step(op: Op) -> Step:
    twin = to_spirv(op)
    verdict = "accepts" if all(each.holds for each in verifier.constraints(twin)) else "rejects"
    return Step(
        "to_spirv",
        "spirv",
        op,
        f"On the way to a Vulkan device this is {twin.name}, and SPIR-V TOSA {verdict} it.",
        "SPIR-V TOSA has the same windows and the same divisibility rule. It has no i4 weights, and holds i48 as i64.",
        (op,),
        (twin,),
        unrunnable="Its two sides are one op in two spellings.",
    )


def latest(value: Value, replaced: Mapping[Value, Value]) -> Value:
    while value in replaced:
        value = replaced[value]
    return value


def replay(source: Graph, steps: Iterable[Step]) -> Graph:
    ops = {op.identity: op for op in source.ops}
    replaced: dict[Value, Value] = {}
    inputs = source.inputs
    for step in steps:
        for op in step.removed:
            ops.pop(op.identity, None)
        ops.update((op.identity, op) for op in step.added if op.dialect != "func")
        replaced.update(step.replaced)
        inputs = tuple(step.inputs.get(value, value) for value in inputs) if step.inputs else inputs
    return replace(source.with_ops(ops.values(), lambda value: latest(value, replaced)), inputs=inputs)


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    model: Model
    steps: tuple[Step, ...]
    graph: Graph
    """The graph after the last step."""
    diagnostics: tuple[Diagnostic, ...]
    rules: tuple[Rule, ...]
    target: verifier.Target
    precision: Precision
    """Which of the source's values had to be exact, and which could be rough."""

    @property
    def blockers(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.blocks]

    @property
    def ok(self) -> bool:
        return not self.blockers

    def carried(self, arrays: Sequence[Array]) -> list[Array]:
        """Arrays for the source's inputs, in the types of the TOSA function's."""
        converted = [
            array.astype(dtypes.to_numpy(value.dtype), copy=False) for array, value in zip(arrays, self.graph.inputs)
        ]
        for value, old, new in zip(self.model.graph.inputs, arrays, converted):
            if value.dtype == "i64" and not np.array_equal(old, new):
                raise InputError(f"Input {value.name!r} holds numbers beyond 32 bits, which TOSA 1.0 does not have.")
        return converted

    def require_ok(self) -> None:
        if not self.ok:
            lines = "".join(f"\n  {each}" for each in self.blockers)
            raise ConversionError(f"{self.model.name} is not legal TOSA (partial=True gives the mixed graph):{lines}")

    @cached_property
    def extensions(self) -> list[str]:
        """The TOSA extensions that the result needs, as `tosa-opt` names them."""
        return verifier.needed_extensions(self.graph)

    @cached_property
    def spirv_steps(self) -> tuple[Step, ...]:
        """Each legal window op as SPIR-V TOSA. These come after the steps, and leave the graph as it is."""
        blocked = {each.op for each in self.blockers}
        return tuple(_spirv_step(op) for op in self.graph.ops if op.name in WINDOWS and op not in blocked)

    def graph_at(self, count: int) -> Graph:
        """The graph after the first `count` steps."""
        return replay(self.model.graph, self.steps[:count])
