"""TOSA's conditionals and loops."""

from collections.abc import Callable, Iterator
from typing import Any

from ..dialects import Trait, has
from ..errors import ConversionError
from ..ir import Graph, Op
from ..limits import MAX_PASSES_RUN


def run_control_flow(
    op: Op, tensors: list[Any], run_region: Callable[[Graph, list[Any]], list[Any]], passes: Iterator[int]
) -> list[Any]:
    """`passes` counts those of a loop together with those of the loops inside it, so nesting cannot raise the limit."""
    if has(op, Trait.BRANCH):
        then_branch, else_branch = op.regions
        return run_region(then_branch if tensors[0].item() else else_branch, tensors[1:])
    condition, body = op.regions
    while run_region(condition, tensors)[0].item():
        if next(passes) >= MAX_PASSES_RUN:
            raise ConversionError(f"it has not ended after the limit of {MAX_PASSES_RUN:,} passes")
        tensors = run_region(body, tensors)
    return tensors
