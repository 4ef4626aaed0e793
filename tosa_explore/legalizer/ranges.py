"""The least and the greatest number that each value can hold. An op with no entry here can give anything."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ..ir import Graph, Op, Value, dtypes, op_names
from ..mlir.writer import unbroadcast
from ..oracle.purity import MOVEMENT

INDEX_OPERAND = {"tf.Gather": 1, "tf.GatherV2": 1, "tf.GatherNd": 1, "tf.OneHot": 0, "tf.ScatterNd": 0}
MOVING = op_names(tf=" ".join(MOVEMENT), tosa="concat gather identity pad reshape reverse slice tile transpose")
_ROUNDING = 2.0**-7  # more than one rounding adds in any float type that has arithmetic


class Range(NamedTuple):
    low: float
    high: float

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    def made_whole(self) -> "Range":
        return Range(float(np.floor(float(self.low))), float(np.ceil(float(self.high))))

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high


ANYTHING = Range(-math.inf, math.inf)
Formula = Callable[..., Range]
"""Takes the op, and then the range of each operand."""


def of_type(dtype: str) -> Range:
    if dtype == "i1":
        return Range(0, 1)
    if dtype == "f16":  # an infinity has no integer, and ranges are wanted only for integers
        return Range(-65504, 65504)
    if dtypes.is_numeric(dtype) and dtypes.to_numpy(dtype).kind in "iu":
        limits = np.iinfo(dtypes.to_numpy(dtype))
        return Range(float(limits.min), float(limits.max))
    return ANYTHING


def _spanning(numbers: Iterable[float]) -> Range:
    listed = list(numbers)
    return ANYTHING if any(map(math.isnan, listed)) else Range(min(listed), max(listed))


def _corners(function: Callable[..., float]) -> Formula:
    """For a function that only rises or only falls in each operand, while the others stay put."""
    return lambda op, *operands: _spanning(function(*corner) for corner in product(*operands))


def _among_operands(op: Op, *operands: Range) -> Range:
    """For an op that picks or blends its data, and perhaps pads it with zeros."""
    data = [
        operand
        for index, (value, operand) in enumerate(zip(op.inputs, operands))
        if value.dtype == op.inputs[0].dtype or value.dtype == op.output.dtype
        if index != INDEX_OPERAND.get(op.name)
    ]
    return _spanning([0, *(end for operand in data for end in operand)])


def _sum_of(count: int, term: Range) -> Range:
    return _spanning([0, count * term.low, count * term.high])


def _summed(op: Op, x: Range, *_: Range) -> Range:
    if op.name == "tf.Einsum" and len(op.inputs) > 1:
        return ANYTHING
    return _sum_of(op.inputs[0].size // max(op.output.size, 1), x)


def _quotient(op: Op, x: Range, y: Range) -> Range:
    if y.low > 0 or y.high < 0:
        return _corners(lambda dividend, divisor: dividend / divisor)(op, x, y).made_whole()
    if dtypes.is_float(op.output.dtype):
        return ANYTHING
    return _spanning([0, *x]) if y.low == 0 else Range(-x.size, x.size)


def _power(op: Op, x: Range, y: Range) -> Range:
    if y.low < 0 or y.high > 64 or (x.size > 2**15 and y.high > 1):
        return ANYTHING
    size = max(x.size, 1) ** y.high
    return Range(-size, size)


def _bitwise(op: Op, x: Range, y: Range) -> Range:
    if op.name == "tf.BitwiseAnd" and (masks := [operand.high for operand in (x, y) if operand.low >= 0]):
        return Range(0, min(masks))
    bits = int(max(x.high, y.high, -1 - x.low, -1 - y.low)).bit_length()
    return Range(0 if min(x.low, y.low) >= 0 else -(2**bits), 2**bits - 1)


def _cast(op: Op, x: Range) -> Range:
    if op.output.dtype == "i1" or (op.name == "tx.widen" and op.output.dtype != "i64"):
        return ANYTHING
    return x.made_whole()


_BLENDING = "AvgPool AvgPool3D Max MaxPool MaxPool3D MaxPoolV2 Mean Min ResizeBilinear ResizeNearestNeighbor"
_FORMULAS: list[tuple[Iterable[str], Formula]] = [
    (MOVING | op_names(tf=_BLENDING), _among_operands),
    (op_names(tf="Cast Ceil Floor Rint Round", tosa="cast") | {"tx.widen"}, _cast),
    (op_names(tf="Add AddN AddV2 BiasAdd"), lambda op, *terms: _spanning(map(sum, zip(*terms)))),
    (op_names(tf="Sub"), _corners(lambda x, y: x - y)),
    (op_names(tf="Mul"), _corners(lambda x, y: x * y)),
    (op_names(tf="Neg"), _corners(lambda x: -x)),
    (op_names(tf="Invert"), _corners(lambda x: -1 - x)),
    (op_names(tf="Maximum"), _corners(max)),
    (op_names(tf="Minimum"), _corners(min)),
    (op_names(tf="Relu"), _corners(lambda x: max(x, 0))),
    (op_names(tf="ClipByValue"), _corners(lambda x, low, high: max(min(x, high), low))),
    (op_names(tf="LeftShift"), _corners(lambda x, shift: x * 2 ** min(max(shift, 0), 63))),
    (op_names(tf="RightShift"), _corners(lambda x, shift: int(x) >> int(min(max(shift, 0), 63)))),
    (op_names(tf="Abs"), lambda op, x: Range(0, x.size)),
    (op_names(tf="Square"), lambda op, x: Range(0, x.size * x.size)),
    (op_names(tf="SquaredDifference"), lambda op, x, y: Range(0, (x.size + y.size) * (x.size + y.size))),
    (op_names(tf="Pow"), _power),
    (op_names(tf="Div FloorDiv RealDiv"), _quotient),
    (op_names(tf="FloorMod"), lambda op, x, y: _spanning([0, *y])),
    (op_names(tf="BitwiseAnd BitwiseOr BitwiseXor"), _bitwise),
    (op_names(tf="Einsum Sum"), _summed),
    (op_names(tf="ScatterNd"), lambda op, indices, updates, shape: _sum_of(op.inputs[0].size, updates)),
    (op_names(tf="ArgMax ArgMin", tosa="argmax"), lambda op, *_: Range(0, max(op.inputs[0].shape))),
    (op_names(tf="Relu6"), lambda op, x: Range(0, 6)),
    (op_names(tf="Sigmoid Softmax"), lambda op, x: Range(0, 1)),
    (op_names(tf="Cos Erf Sign Sin Softsign Tanh"), lambda op, x: Range(-1, 1)),
]
_BY_NAME = {name: formula for names, formula in _FORMULAS for name in names}


class Ranges:
    """Covers the `wanted` values of a graph, and all that they depend on."""

    def __init__(self, graph: Graph, wanted: Sequence[Value]) -> None:
        self._known: dict[Value, Range] = {}
        for op in graph.needed_for(wanted):
            well_formed = all(value.type.static for value in (*op.inputs, *op.outputs))
            if op.name in _BY_NAME and well_formed:
                found = self._result(op)
                self._known.update((value, found) for value in op.outputs if value.dtype == op.output.dtype)

    def _result(self, op: Op) -> Range:
        try:
            found = _BY_NAME[op.name](op, *map(self.of, op.inputs))
        except (TypeError, ValueError, IndexError, OverflowError):  # text can give an op any operands
            found = ANYTHING
        if dtypes.is_float(op.output.dtype):
            return _spanning([found.low - _ROUNDING * abs(found.low), found.high + _ROUNDING * abs(found.high)])
        whole = of_type(op.output.dtype)
        return found if found.within(whole) else whole  # an integer that overflows can become any other

    def of(self, value: Value) -> Range:
        if value.data is not None and value.size and not value.dtype.startswith("complex"):
            stored = unbroadcast(value.data)
            return _spanning([float(stored.min()), float(stored.max())])
        return self._known.get(value) or of_type(value.dtype)
