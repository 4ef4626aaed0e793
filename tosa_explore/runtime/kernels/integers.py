"""TOSA's fixed-point and bitwise ops, bit for bit."""

from typing import Any

import numpy as np

from ...ir import Op, dtypes
from ..elements import numbers, scale32
from .registry import arithmetic, fusable


def _bits(dtype: str) -> int:
    return 8 * dtypes.to_numpy(dtype).itemsize


@arithmetic("logical_left_shift logical_right_shift", replayable=True)
def _logical_shift(xp: Any, op: Op, x: Any, shifts: Any) -> Any:
    unsigned = x.astype(np.int64) & ((1 << _bits(op.output.dtype)) - 1)
    return unsigned << shifts if "left" in op.kind else unsigned >> shifts


@arithmetic("arithmetic_right_shift", replayable=True)
def _arithmetic_shift(xp: Any, op: Op, x: Any, shifts: Any) -> Any:
    return ((x.astype(np.int64) << 1 >> shifts) + 1) >> 1 if op.attrs.get("round") else x >> shifts


@arithmetic("clz", replayable=True)
def _clz(xp: Any, op: Op, x: Any) -> Any:
    return xp.where(x < 0, 0, 32 - xp.frexp(x.astype(np.float64))[1])


@arithmetic("table", replayable=True)
def _table(xp: Any, op: Op, x: Any, table: Any) -> Any:
    index = x.astype(np.int32)
    if op.inputs[0].dtype == "i8":
        return table[index + 128]
    row, table = (index + 32768) >> 7, table.astype(np.int32)
    return (table[row] << 7) + (table[row + 1] - table[row]) * (index & 127)


def _range(dtype: str, unsigned: bool) -> tuple[int, int]:
    bits = _bits(dtype)
    return (0, (1 << bits) - 1) if unsigned else (-(1 << bits - 1), (1 << bits - 1) - 1)


@fusable("rescale")
def _rescale(xp: Any, op: Op, x: Any, multiplier: Any, shift: Any, *_: Any) -> Any:
    [input_zp], [output_zp] = numbers(op, 3), numbers(op, 4)
    if not op.output.shape:
        multiplier, shift = (np.int64(*numbers(op, index)) for index in (1, 2))
    value, shift, multiplier = (each.astype(np.int64) for each in (x, shift, multiplier))
    low, high = _range(op.output.dtype, op.attrs["output_unsigned"])
    if op.attrs["input_unsigned"]:
        mask = _range(op.inputs[0].dtype, True)[1]
        value, input_zp = value & mask, input_zp & mask
    if input_zp:
        value -= input_zp
    scaled = scale32(value, multiplier, shift, op.attrs["rounding_mode"] == "DOUBLE_ROUND", xp)
    scaled += output_zp & high if op.attrs["output_unsigned"] else output_zp
    return scaled.clip(low, high)
