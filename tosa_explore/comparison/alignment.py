"""Finds the values that both graphs compute. Those are where they can be compared, and where one can be restarted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..dialects import Trait, has
from ..ir import Graph, Op, Value, in_order
from ..legalizer import Step
from ..legalizer.trace import latest


@dataclass(frozen=True)
class Checkpoint:
    target: Value
    """The value in the legalized graph that must equal the source's."""
    isolated: tuple[Op, ...]
    """The ops that compute it from earlier checkpoints."""
    accumulated: tuple[Op, ...]
    """The ops that a run from the model's inputs still needs in order to reach it."""
    undone: tuple[Op, ...]
    """The last few isolated ops, latest first, which only rearrange. Undoing them restarts the values before them."""


def align(
    source: Graph, final: Graph, steps: Sequence[Step], skipped: Collection[Value] = ()
) -> dict[Value, Checkpoint]:
    """A checkpoint for each source value that survives, even if only in another layout. Fused values have none,
    and nor have the `skipped` ones, unless they are outputs."""
    replaced = {old: new for step in steps for old, new in step.replaced.items()}
    live = {*final.inputs, *(value for op in final.ops for value in op.outputs)}
    last = {value: op for step in steps for op in step.added for value in op.outputs}
    makers = {
        value: op.reading(lambda each: latest(each, replaced))
        for value, op in last.items()
        if has(op, Trait.INVERTIBLE)
    }
    makers |= final.producers()
    returned = dict(zip(source.outputs, final.outputs))
    restarted, reached = set(final.inputs), set(final.inputs)
    checkpoints = {}
    for value in (value for op in source.ops for value in op.outputs):
        if latest(value, replaced) in skipped and value not in returned:
            continue
        target = start = returned.get(value) or latest(value, replaced)
        undone = []
        while start not in restarted and start in makers and has(makers[start], Trait.INVERTIBLE):
            undone.append(makers[start])
            start = makers[start].inputs[0]
        if start in live or start.data is not None:
            checkpoint = Checkpoint(
                target, _ops(target, makers, restarted), _ops(target, makers, reached), tuple(undone)
            )
            checkpoints[value] = checkpoint
            restarted.update([target, *(op.inputs[0] for op in undone)])
            reached.update(result for op in checkpoint.accumulated for result in op.outputs)
    return checkpoints


def _ops(target: Value, makers: Mapping[Value, Op], known: set[Value]) -> tuple[Op, ...]:
    def maker(value: Value) -> Op | None:
        return None if value in known else makers.get(value)

    return in_order(filter(None, [maker(target)]), maker)
