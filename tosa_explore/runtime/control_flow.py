"""TOSA's conditionals and loops."""

from collections.abc import Callable, Sequence
from typing import Any

from ..dialects import Trait, has
from ..errors import ConversionError
from ..ir import Graph, Op
from ..limits import MAX_PASSES_RUN

RunRegion = Callable[[Graph, Sequence[Any]], list[Any]]


class Passes:
    """Counts those of a loop together with those of the loops inside it, so that nesting cannot multiply the limit."""

    def __init__(self) -> None:
        self._made = 0

    def count(self) -> None:
        self._made += 1
        if self._made > MAX_PASSES_RUN:
            raise ConversionError(f"it has not ended after the limit of {MAX_PASSES_RUN:,} passes")


def run_control_flow(op: Op, tensors: Sequence[Any], run_region: RunRegion, passes: Passes) -> list[Any]:
    if has(op, Trait.BRANCH):
        then_branch, else_branch = op.regions
        return run_region(then_branch if tensors[0].item() else else_branch, tensors[1:])
    condition, body = op.regions
    state = list(tensors)
    while run_region(condition, state)[0].item():
        passes.count()
        state = run_region(body, state)
    return state
