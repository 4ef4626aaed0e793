"""Dynamic-range quantization, in which an op works on floats but its weights are stored as int8."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...ir import Array, Op, Quantization, Value, constant, dtypes
from .table import ROWS


def _as_kernels_read(weight: Value, grid: Quantization, axis: int | None) -> Value:
    """LiteRT's kernels take the bytes as int8 even if the file calls them uint8, and use no zero point."""
    if weight.data is None:
        return weight
    symmetric = Quantization(grid.scales, (0,) * len(grid.scales), grid.axis if axis is None else axis)
    codes = weight.data.view(np.int8) if weight.dtype == "ui8" else weight.data
    return constant(codes, name=weight.name, quantization=symmetric)


def stored_weights(op: Op) -> dict[Value, Value]:
    """Each quantized weight of an op that works on floats, and the codes that LiteRT reads from it."""
    row = ROWS.get(op.kind) if op.dialect == "tfl" else None
    if not row or not row.weights or not op.outputs or not dtypes.is_float(op.output.dtype):
        return {}
    return {
        value: _as_kernels_read(value, value.type.quantization, row.channel_axis)
        for index, value in enumerate(op.inputs)
        if index in row.weights and value.type.quantization
    }


def with_float_weights(op: Op, arrays: Sequence[Array]) -> tuple[Op, list[Array]]:
    """The op and its operands, with the floats that its weights stand for. Any other op stays as it is."""
    if not (stored := stored_weights(op)):
        return op, list(arrays)
    known = [
        constant(array, value.dtype, value.name, value.type.quantization) if value in stored else value
        for value, array in zip(op.inputs, arrays)
    ]
    floats = {
        value: constant(codes.type.quantization.numbers(codes.data), "f32", value.name)
        for value, codes in stored_weights(replace(op, inputs=tuple(known))).items()
        if codes.data is not None and codes.type.quantization
    }
    inputs = tuple(floats.get(value, value) for value in known)
    changed = zip(known, inputs, arrays)
    return replace(op, inputs=inputs), [array if new is old else np.asarray(new.data) for old, new, array in changed]
