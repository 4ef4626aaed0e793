"""The least and the greatest number that each value of a graph can hold."""

from collections.abc import Sequence

from ..dialects import row_of
from ..dialects.ranges import ANYTHING, Range, anything, of_type, spanning
from ..ir import Graph, Op, Value, dtypes, unbroadcast

_ROUNDING = 2.0**-7  # more than one rounding adds in any float type that has arithmetic


def is_static(values: Sequence[Value]) -> bool:
    return all(value.type.static for value in values)


class Ranges:
    """The ranges of the `wanted` values and of all that they depend on. Any other value has that of its type."""

    def __init__(self, graph: Graph, wanted: Sequence[Value]) -> None:
        self._known: dict[Value, Range] = {}
        for op in graph.needed_for(wanted):
            if row_of(op).values is not anything and is_static((*op.inputs, *op.outputs)):
                found = self._result(op)
                self._known.update((value, found) for value in op.outputs if value.dtype == op.output.dtype)

    def _result(self, op: Op) -> Range:
        row = row_of(op)
        operands = [
            Range(0, 0) if index == row.index_operand else self.of(value)  # an index never reaches the result
            for index, value in enumerate(op.inputs)
        ]
        try:
            found = row.values(op, *operands)
        except (TypeError, ValueError, IndexError, OverflowError):  # text can give an op any operands
            found = ANYTHING
        if dtypes.is_float(op.output.dtype):
            return spanning([found.low - _ROUNDING * abs(found.low), found.high + _ROUNDING * abs(found.high)])
        whole = of_type(op.output.dtype)
        return found if found.within(whole) else whole  # an integer that overflows can become any other

    def of(self, value: Value) -> Range:
        if value.data is not None and value.size and not value.dtype.startswith("complex"):
            stored = unbroadcast(value.data)
            return spanning([float(stored.min()), float(stored.max())])
        return self._known.get(value) or of_type(value.dtype)
