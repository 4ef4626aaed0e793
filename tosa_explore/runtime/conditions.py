"""The conditions that TOSA makes on the values of an op's operands. Where one is broken, it defines no result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..dialects import term_count, window_of
from ..errors import ConversionError
from ..ir import Op, Value, dtypes
from .convolutions import convolve_transposed, matrix_products, sums_of
from .cuda.replay import is_fault
from .elements import numbers, storage, widen
from .fused import convolve

_I32 = np.iinfo(np.int32)
_SUM_BITS = {"i32": 32, "i48": 48}
Largest = Callable[[Value], float]
"""A size that no element of an integer tensor exceeds."""


class _Condition(NamedTuple):
    can_break: Callable[[Op, Largest], bool]
    """Whether its constants and its operands' sizes leave that open. If not, it is not checked and can join others."""
    broken: Callable[..., Any]
    """Takes the array library, the op and its operands, and gives a boolean for each place."""
    fault: str


_CONDITIONS: dict[str, _Condition] = {}
_CAN_BREAK: WeakKeyDictionary[Op, bool] = WeakKeyDictionary()


def _condition(
    kinds: str, can_break: Callable[[Op, Largest], bool], fault: str
) -> Callable[[Callable[..., Any]], None]:
    return lambda broken: _CONDITIONS.update(dict.fromkeys(kinds.split(), _Condition(can_break, broken, fault)))


def _always(op: Op, largest: Largest) -> bool:
    return True


def _gives_i32(op: Op, largest: Largest) -> bool:
    return op.output.dtype == "i32"


def _outside(x: Any, bits: Any) -> Any:
    """Where 64-bit numbers do not fit a signed type of this width."""
    return (x >> (bits - 1)) != (x >> 63)


def _addition_can_overflow(op: Op, largest: Largest) -> bool:
    return op.output.dtype == "i32" and sum(map(largest, op.inputs)) > _I32.max


@_condition("add sub", _addition_can_overflow, "its result does not fit 32 bits")
def _sum(xp: Any, op: Op, x: Any, y: Any) -> Any:
    """A sum wraps where its sign is that of neither term."""
    result = x + y if op.kind == "add" else x - y
    return ((x ^ result) & (y ^ result if op.kind == "add" else x ^ y)) < 0


@_condition("abs negate", _gives_i32, "it negates -2^31")
def _negation(xp: Any, op: Op, x: Any, *_: Any) -> Any:
    return x == _I32.min


@_condition(
    "mul", lambda op, _: op.output.dtype == "i32" and numbers(op, 2) != [0], "its shifted product does not fit 32 bits"
)
def _shifted_product(xp: Any, op: Op, x: Any, y: Any, _: Any) -> Any:
    [shift] = numbers(op, 2)
    return _outside(((x.astype(np.int64) * y >> (shift - 1)) + 1) >> 1, 32)


@_condition("intdiv", _always, "it divides by zero, or -2^31 by -1")
def _quotient(xp: Any, op: Op, x: Any, y: Any) -> Any:
    return (y == 0) | ((x == _I32.min) & (y == -1))


@_condition("arithmetic_right_shift logical_left_shift logical_right_shift", _always, "a shift lies outside the type")
def _shift(xp: Any, op: Op, x: Any, shifts: Any) -> Any:
    return (shifts < 0) | (shifts >= 8 * x.dtype.itemsize)


@_condition("pow", _always, "it has a negative base, 0 to a power that is not positive, an infinity or a NaN")
def _power(xp: Any, op: Op, *operands: Any) -> Any:
    x, y = (widen(xp, each, op.output.dtype) for each in operands)
    bits = x.view(np.int32)  # a GPU would take a subnormal base for 0
    is_zero = (bits << 1) == 0
    return ~(xp.isfinite(x) & xp.isfinite(y) & xp.where(is_zero, y.view(np.int32) > 0, bits > 0))


def _reduction_can_overflow(op: Op, largest: Largest) -> bool:
    return op.output.dtype == "i32" and (term_count(op) or 0) * largest(op.inputs[0]) > _I32.max


@_condition("reduce_sum", _reduction_can_overflow, "its running sum does not fit 32 bits")
def _running_sum(xp: Any, op: Op, x: Any) -> Any:
    if xp is np:
        return _outside(x.cumsum(op.attrs["axis"], np.int64), 32)
    sums = xp.moveaxis(x.astype(np.int64), op.attrs["axis"], 0)
    for power in range((len(sums) - 1).bit_length()):  # plain additions, which are known to be safe in a CUDA graph
        sums[2**power :] = sums[2**power :] + sums[: -(2**power)]
    return _outside(sums, 32)


@_condition("table", lambda op, _: op.inputs[0].dtype == "i16", "it reads two entries that differ by more than 16 bits")
def _slope(xp: Any, op: Op, x: Any, table: Any) -> Any:
    row, table = (x.astype(np.int32) + 32768) >> 7, table.astype(np.int64)
    return _outside(table[row + 1] - table[row], 16)


def _bits(value: Value) -> int:
    return _SUM_BITS.get(value.dtype) or 8 * storage(value.dtype).itemsize


def _largest_of_type(value: Value) -> float:
    return float(2 ** (_bits(value) - 1) if value.data is None else np.abs(value.data.astype(np.float64)).max())


def _largest_centred(rescale: Op, largest: Largest) -> float:
    x = rescale.inputs[0]
    return float(2 ** _bits(x) if rescale.attrs["input_unsigned"] else largest(x) + abs(numbers(rescale, 3)[0]))


def _largest_rescaled(rescale: Op, largest: Largest) -> float:
    """Before it is clipped to the result's type, and with room for the rounding and a zero point."""
    factors = np.array(numbers(rescale, 1)) * 2.0 ** -np.array(numbers(rescale, 2))
    return float(_largest_centred(rescale, largest) * factors.max() + 2**16)


def _rescale_can_break(op: Op, largest: Largest) -> bool:
    if not op.attrs["scale32"]:
        return _largest_rescaled(op, largest) > _I32.max
    shift, has_no_zero_point = min(numbers(op, 2)), numbers(op, 3) == [0] and not op.attrs["input_unsigned"]
    if has_no_zero_point and shift >= _bits(op.inputs[0]):
        return False
    return bool(_largest_centred(op, largest) >= 2 ** (shift - 1))


@_condition("rescale", _rescale_can_break, "its operand is too large for its shift")
def _rescaled(xp: Any, op: Op, x: Any, multiplier: Any, shift: Any, *_: Any) -> Any:
    [input_zp], [output_zp] = numbers(op, 3), numbers(op, 4)
    mask = (1 << _bits(op.inputs[0])) - 1 if op.attrs["input_unsigned"] else -1
    value, shift = (x.astype(np.int64) & mask) - (input_zp & mask), shift.astype(np.int64)
    if op.attrs["scale32"]:
        return _outside(value, shift)
    scaled = ((value * multiplier >> (shift - 1)) + 1) >> 1
    return _outside(scaled, 32) | _outside(scaled + output_zp, 32)


def _largest_sum(op: Op) -> float:
    """Of an integer convolution, matrix product or average pool."""
    data, [data_zero_point] = op.inputs[0], numbers(op, -2)
    term = 2 ** (_bits(data) - 1) + abs(data_zero_point)
    if op.kind == "avg_pool2d":
        return float(math.prod(window_of(op).each("kernel")) * term)
    term *= 2 ** (_bits(op.inputs[1]) - 1) + abs(numbers(op, -1)[0])
    return float((term_count(op) or 0) * term + (0 if op.kind == "matmul" else _largest_of_type(op.inputs[2])))


def _accumulator_can_overflow(op: Op, largest: Largest) -> bool:
    return not dtypes.is_float(op.output.dtype) and _largest_sum(op) >= 2 ** (_SUM_BITS.get(op.output.dtype, 32) - 1)


def _exact_sums(xp: Any, op: Op, tensors: Sequence[Any]) -> Any:
    """In f64, and without the bias."""
    data = tensors[0].astype(np.float64) - numbers(op, -2)[0]
    if op.kind == "avg_pool2d":
        ones = xp.ones((*window_of(op).each("kernel"), data.shape[-1], 1))
        return convolve(xp, sums_of(xp, "depthwise", len(data), window_of(op).axes, ones), data)
    weight = tensors[1].astype(np.float64) - numbers(op, -1)[0]
    if op.kind == "matmul":
        return matrix_products(xp, data, weight)
    window = window_of(op)
    if window.kind == "transposed":
        return convolve_transposed(xp, data, weight, window.axes)
    return convolve(xp, sums_of(xp, window.kind, len(data), window.axes, weight), data)


@_condition(
    "avg_pool2d conv2d conv3d depthwise_conv2d matmul transpose_conv2d",
    _accumulator_can_overflow,
    "a sum does not fit its accumulator",
)
def _accumulator(xp: Any, op: Op, *tensors: Any) -> Any:
    """Each whole sum is looked at, before and after its bias. The sums on the way to it are not."""
    sums, bits = _exact_sums(xp, op, tensors).astype(np.int64), _SUM_BITS.get(op.output.dtype, 32)
    bias = 0 if op.kind in ("avg_pool2d", "matmul") else tensors[2]
    return _outside(sums, bits) | _outside(sums + bias, bits)


def can_break(op: Op) -> bool:
    """For a legal op whose parameters are constants."""
    if op not in _CAN_BREAK:
        _CAN_BREAK[op] = op.kind in _CONDITIONS and _CONDITIONS[op.kind].can_break(op, _largest_of_type)
    return _CAN_BREAK[op]


def with_conditions_settled(ops: Sequence[Op], is_ready: Callable[[Op], bool]) -> list[Op]:
    """Where the ops before it show that an op cannot break its condition, a copy of it that is not checked."""
    known: dict[Value, float] = {}

    def largest(value: Value) -> float:
        return min(known.get(value, math.inf), _largest_of_type(value))

    def settled(op: Op) -> Op:
        if op.kind not in _CONDITIONS or dtypes.is_float(op.output.dtype) or not is_ready(op):
            return op
        if op.kind == "rescale":
            known[op.output] = _largest_rescaled(op, largest)
        elif _CONDITIONS[op.kind].can_break is _accumulator_can_overflow:
            known[op.output] = _largest_sum(op)
        elif _CONDITIONS[op.kind].can_break is _addition_can_overflow:
            known[op.output] = sum(map(largest, op.inputs))
        if not can_break(op) or _CONDITIONS[op.kind].can_break(op, largest):
            return op
        _CAN_BREAK[unchecked := replace(op)] = False
        return unchecked

    return [settled(op) for op in ops]


def check_operands(xp: Any, op: Op, tensors: Sequence[Any]) -> None:
    if can_break(op) and is_fault(_CONDITIONS[op.kind].broken(xp, op, *tensors).any()):
        raise ConversionError(f"{_CONDITIONS[op.kind].fault}, so TOSA defines no result")
