"""The constraints between a conditional or a loop and its two regions. The ops inside have their own rows."""

from collections.abc import Sequence

from ...ir import Graph, Value
from .checks import Checks
from .level import MAX_LIST, limit
from .shapes import Shapes


def _listed(values: Sequence[Value]) -> str:
    return f"({', '.join(str(value.type) for value in values)})"


def _same_types(checks: Checks, first: tuple[str, Sequence[Value]], second: tuple[str, Sequence[Value]]) -> None:
    """Each side is the start of a clause, and the tensors that end it."""
    (one, ones), (other, others) = first, second
    agree = len(ones) == len(others) and all(
        a.dtype == b.dtype and a.type.admits(b.type.dims) for a, b in zip(ones, others)
    )
    text = f"The types must agree: {one} {_listed(ones)}, and {other} {_listed(others)}."
    checks.require("region-mismatch", agree, text, one)


def _condition(checks: Checks, values: Sequence[Value]) -> None:
    is_one_boolean = len(values) == 1 and values[0].dtype == "i1" and set(values[0].type.dims or ()) <= {1, None}
    checks.require("condition", is_one_boolean, f"The condition must be a single i1; it is {_listed(values)}.")


def _regions(checks: Checks, operands: Sequence[Value]) -> tuple[Graph, ...]:
    op = checks.op
    limit(checks, "a list of tensors", max(len(operands), len(op.outputs)), MAX_LIST)
    checks.demand("region-mismatch", len(op.regions) == 2, f"It must have 2 regions; it has {len(op.regions)}.")
    return op.regions


def cond_if(checks: Checks) -> Shapes:
    op, operands = checks.op, checks.op.inputs[1:]
    _condition(checks, op.inputs[:1])
    branches = _regions(checks, operands)
    for name, branch in zip(("the then branch", "the else branch"), branches):
        _same_types(checks, (f"{name} takes", branch.inputs), ("the op gives it", operands))
        _same_types(checks, (f"{name} yields", branch.outputs), ("the op's results are", op.outputs))
    first, second = (branch.outputs for branch in branches)
    if not all(value.type.static for value in op.outputs):
        _same_types(checks, ("the first branch yields", first), ("the second", second))
    return [value.type.dims for value in first]


def while_loop(checks: Checks) -> Shapes:
    op = checks.op
    start = ("the loop starts with", op.inputs)
    _same_types(checks, ("the op's results are", op.outputs), start)
    condition, body = _regions(checks, op.inputs)
    _same_types(checks, ("the condition takes", condition.inputs), start)
    _condition(checks, condition.outputs)
    _same_types(checks, ("the body takes", body.inputs), start)
    _same_types(checks, ("the body yields", body.outputs), start)
    return [value.type.dims for value in op.inputs]
