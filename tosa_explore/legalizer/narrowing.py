"""Decides which 64-bit integers can travel in 32 bits.

One can if it is known to fit. It also can if nothing that reads it could tell: a sum needs only the low 32 bits of its
operands, and a clip to small limits gives the same for any number that is too large.
"""

from collections import defaultdict
from enum import Enum

from ..dialects import Trait, has, row_of
from ..dialects.ranges import Range, of_type
from ..ir import Graph, Op, Value, dtypes
from .ranges import Ranges


class Narrowing(Enum):
    """What stands in for a number that does not fit 32 bits."""

    SATURATED = "the nearest number that does"
    WRAPPED = "its low 32 bits"


_I32 = of_type("i32")
_INSIDE_I32 = Range(_I32.low + 1, _I32.high - 1)
_SMALL = Range(-(2**24), 2**24)
_PRESERVING = {Narrowing.SATURATED: Trait.SATURATES, Narrowing.WRAPPED: Trait.WRAPS}
"""The trait of the ops that give the same whether their operands are narrowed, or their result is."""


class Narrowings:
    """For each 64-bit value of a graph, whether it fits 32 bits, and else which narrowings go unnoticed."""

    def __init__(self, graph: Graph) -> None:
        wide = [op for op in graph.ops if any(value.dtype == "i64" for value in (*op.inputs, *op.outputs))]
        means = [op for op in graph.ops if has(op, Trait.AVERAGES) and op.inputs and op.inputs[0].dtype == "i32"]
        self.ranges = Ranges(graph, [value for op in (*wide, *means) for value in (*op.inputs, *op.outputs)])
        self._noticed: defaultdict[Value, set[Narrowing]] = defaultdict(set)
        """For each value, the narrowings that would change an output."""
        for value in graph.outputs:
            self._noticed[value].update(Narrowing)
        for op in reversed(wide):
            for index, value in enumerate(op.inputs):
                self._noticed[value].update(each for each in Narrowing if not self._overlooks(op, index, each))

    def fits(self, value: Value) -> bool:
        return value.dtype != "i64" or self.ranges.of(value).within(_I32)

    def allows(self, value: Value, narrowing: Narrowing) -> bool:
        """Whether every output of the graph stays the same if the value is narrowed in this way."""
        return self.fits(value) or narrowing not in self._noticed.get(value, ())

    def is_safe(self, op: Op) -> bool:
        """Whether an op can work in 32 bits, given that its operands can."""
        return all(
            self.fits(value) or any(has(op, _PRESERVING[each]) and self.allows(value, each) for each in Narrowing)
            for value in op.outputs
        )

    def _overlooks(self, op: Op, index: int, narrowing: Narrowing) -> bool:
        """Whether narrowing this operand changes nothing that the readers of the op's results would notice."""
        saturated = narrowing is Narrowing.SATURATED
        if index == row_of(op).index_operand:
            if saturated or (has(op, Trait.CHECKS_INDICES) and op.attrs.get("bad_indices_policy") != "IGNORE"):
                return True  # a valid index fits, and TensorFlow gives nothing for any other
            positions = max((value.size for value in (*op.inputs, *op.outputs) if value.type.static), default=2**31)
            return self.ranges.of(op.inputs[index]).within(Range(positions - 2**32, 2**32 - 1))  # none wraps into them
        others = [self.ranges.of(value) for place, value in enumerate(op.inputs) if place != index]
        if has(op, Trait.COMPARES):
            return saturated and all(other.within(_INSIDE_I32) for other in others)
        if saturated and has(op, Trait.ADDS) and has(op, Trait.WRAPS) and len(others) == 1:
            # An index that was saturated is still far out of range after a small offset.
            only_indexes = not any(self._noticed[value] for value in op.outputs)
            return only_indexes and all(other.within(_SMALL) for other in others)
        if has(op, Trait.CASTS) and op.outputs:
            if op.output.dtype == "i1":
                return saturated
            return not saturated and not dtypes.is_float(op.output.dtype) and self.allows(op.output, narrowing)
        return has(op, _PRESERVING[narrowing]) and all(self.allows(value, narrowing) for value in op.outputs)
