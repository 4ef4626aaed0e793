"""Dynamic-range quantization, in which an op works on floats but its weights are stored as int8."""

from dataclasses import replace

import numpy as np

from ...ir import Op, Quantization, Value, constant, dtypes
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


def with_float_weights(op: Op) -> Op:
    """The op with the floats that its weights stand for. Any other op stays as it is."""
    floats = {
        value: constant(codes.type.quantization.numbers(codes.data), "f32", value.name)
        for value, codes in stored_weights(op).items()
        if codes.data is not None and codes.type.quantization
    }
    return replace(op, inputs=tuple(floats.get(value, value) for value in op.inputs)) if floats else op
