"""What the shape of a graph says about where its layers end."""

from collections import defaultdict, deque
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from ...dialects import LastBit, Trait, has, is_window, row_of
from ...ir import Op, Value

Readers = Mapping[Value, list[Op]]
LONGEST_TAIL = 12  # ops
_LONGEST_RUN = 24  # ops with no heavy one among them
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
    for _ in range(LONGEST_TAIL):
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


def near_a_heavy_op(ops: Sequence[Op]) -> Iterator[Op]:
    """Leaves out all but the start of each long run of other ops, so that a search of them soon ends."""
    run = 0
    for op in ops:
        run = 0 if is_heavy(op) else run + 1
        if run <= _LONGEST_RUN:
            yield op


def following(value: Value, ops: Sequence[Op], most_heavy: int) -> list[Op]:
    """The first few of these ops that follow from a value, within so many heavy ones."""
    depths, found = {value: 0}, list[Op]()
    for op in ops:
        if not depths.keys().isdisjoint(op.inputs):
            depths |= dict.fromkeys(op.outputs, _depth_after(op, depths))
            if depths[op.output] <= most_heavy:
                found.append(op)
            if len(found) == _LONGEST_RUN:
                break
    return found
