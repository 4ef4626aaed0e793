"""What the shape of a graph says about where its layers end."""

from collections import defaultdict, deque
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from ...dialects import LastBit, Trait, has, is_window, row_of
from ...ir import Op, Value

Readers = Mapping[Value, list[Op]]
_LONGEST_TAIL = 12  # ops
_MOST_NEARBY = 400  # tensors


def variables(op: Op) -> list[Value]:
    return [value for value in dict.fromkeys(op.inputs) if value.data is None]


def is_heavy(op: Op) -> bool:
    """A pool, a convolution or a matrix product. Every converter keeps these, so they mark the way through a graph."""
    row = row_of(op)
    return is_window(op) or (row.terms is not None and row.last_bit is LastBit.BLURRED)


def is_main(op: Op) -> bool:
    """It is heavy, or it joins two tensors. The other ops may have been merged into it."""
    return is_heavy(op) or len(variables(op)) > 1


def main_op(ops: Sequence[Op]) -> Op | None:
    """The one that does most."""
    computing = (op for op in reversed(ops) if not has(op, Trait.MOVES))
    return next(chain(filter(is_heavy, ops), computing, reversed(ops)), None)


def read_from_outside(ops: Sequence[Op]) -> tuple[Value, ...]:
    made = {value for op in ops for value in op.outputs}
    return tuple(dict.fromkeys(value for op in ops for value in variables(op) if value not in made))


def readers_of(ops: Iterable[Op]) -> Readers:
    readers = defaultdict(list)
    for op in ops:
        for value in variables(op):
            readers[value].append(op)
    return readers


def tail(value: Value, readers: Readers, ends: Container[Value], reshaping: bool = False) -> Iterator[Value]:
    """The results of the elementwise ops after a value, for as long as each is its only reader."""
    for _ in range(_LONGEST_TAIL):
        if value in ends or len(readers[value]) != 1:
            return
        [op] = readers[value]
        if is_main(op) or len(op.outputs) != 1 or not op.output.type.static:
            return
        keeps_places = op.output.shape == value.shape and (not has(op, Trait.MOVES) or len(op.inputs) == 1)
        if not keeps_places and not (reshaping and op.output.size == value.size):
            return
        yield (value := op.output)


def _depth_after(op: Op, depths: Mapping[Value, int]) -> int:
    depth = max(depths[value] for value in op.inputs if value in depths)
    return depth + 1 if is_heavy(op) else depth


def nearby(readers: Readers, starts: Collection[Value], taken: Container[Value], most_heavy: int) -> dict[Value, int]:
    """The starts, and the tensors that follow from them alone, each with the number of heavy ops on the way to it."""
    depths, pending = dict.fromkeys(starts, 0), deque(starts)
    while pending and len(depths) < _MOST_NEARBY:
        for op in readers[pending.popleft()]:
            is_new = op.output not in depths and op.output not in taken
            if is_new and all(value in depths for value in variables(op)) and _depth_after(op, depths) <= most_heavy:
                depths |= dict.fromkeys(op.outputs, _depth_after(op, depths))
                pending += op.outputs
    return depths


def following(value: Value, ops: Sequence[Op], most_heavy: int) -> list[Op]:
    """Of these ops, those that follow from a value within so many heavy ones."""
    depths = {value: 0}
    for op in ops:
        if not depths.keys().isdisjoint(op.inputs):
            depths |= dict.fromkeys(op.outputs, _depth_after(op, depths))
    return [op for op in ops if op.output is not value and depths.get(op.output, most_heavy + 1) <= most_heavy]
