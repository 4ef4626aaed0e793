"""Another tool's conversion in the form of a trace, so that the views can draw it as they draw ours."""

from dataclasses import replace

from ...comparison.against import Match, TheirCheck
from ...comparison.against.structure import main_op
from ...display import count
from ...legalizer import Result, Step

_LESSON = "Their ops and the source's were matched by their values and by their places in the two graphs."


def _step(match: Match) -> Step:
    first, *_, last = sorted(op.line or 0 for op in match.their_ops * 2)
    lines = f"line {first}" if first == last else f"lines {first} to {last}"
    text = f"Their TOSA does this in {count(len(match.their_ops), 'op')}, on {lines}."
    main = main_op(match.ops)
    assert main
    return Step("their_ops", "lowering", main, text, _LESSON, match.ops, match.their_ops, unrunnable="It is theirs.")


def as_result(check: TheirCheck) -> Result:
    assert check.result
    steps = tuple(_step(match) for match in check.matches if match.their_ops)
    graph = replace(check.theirs.graph, ops=tuple(dict.fromkeys(op for step in steps for op in step.added)))
    unrolling = tuple(step for step in check.result.steps if step.op.regions)
    return replace(check.result, steps=(*unrolling, *steps), graph=graph, diagnostics=())
