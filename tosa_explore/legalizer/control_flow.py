"""The steps on control flow.

A source's loop or conditional is swapped for plain ops, which `frontends/unrolling.py` has worked out. TOSA's own stay.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..dialects import Trait, has, with_inner_ops
from ..frontends.model import Unrolling
from ..ir import Diagnostic, Graph, Op
from .rule import Topic
from .trace import Step

_LOOP = (
    "TOSA's own loops are an extension that few back ends have. Once the shapes are known, so is the number of passes, "
    "and each pass gets ops of its own. The lists that the loop reads and fills become slices and one concatenation."
)
_BRANCH = (
    "TOSA's own conditionals are an extension that few back ends have. A known condition leaves one branch. Otherwise "
    "both are computed. An op that could fail is given harmless numbers when its branch is not the one chosen."
)
_REGIONS = (
    "TOSA's own loops and conditionals stay. The ops in their regions are converted and repaired like any others."
)
_STEPS_TOLD = 8


def with_regions(op: Op, regions: Sequence[Graph], inner: Sequence[Step]) -> Step:
    """The op with its rewritten regions. `inner` are the steps that were taken in them."""
    told = [f"In {step.place}: {step.explanation}" for step in inner[:_STEPS_TOLD]]
    if len(inner) > _STEPS_TOLD:
        told.append(f"In all, its regions take {len(inner):,} steps.")
    explanation = " ".join(told) or "Its regions lose the ops whose results nothing reads."
    added = replace(op, regions=tuple(regions), identity=object())
    topic: Topic = "repair" if any(step.notable for step in inner) else "lowering"
    return Step("rewrite_regions", topic, op, explanation, _REGIONS, (op,), (added,))


def on_outer_ops(findings: Sequence[Diagnostic], graph: Graph) -> list[Diagnostic]:
    """A finding inside a region keeps its line, and blocks the op of the graph that holds the region."""
    holders = {inner.identity: op for op in graph.ops if op.regions for inner in with_inner_ops([op])}
    return [replace(each, op=holders.get(each.op.identity, each.op)) if each.op else each for each in findings]


def unrolled(found: Unrolling) -> Step:
    name, lesson = ("flatten_conditional", _BRANCH) if has(found.root, Trait.BRANCH) else ("unroll_loop", _LOOP)
    return Step(
        name,
        "repair",
        found.root,
        found.sentence,
        lesson,
        found.removed,
        found.added,
        replaced=found.replaced,
        unrunnable="tx.compare checks it, by running the source's own control flow.",
    )
