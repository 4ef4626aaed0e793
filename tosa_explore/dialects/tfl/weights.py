"""Dynamic-range quantization, in which an op works on floats but its weights are stored as int8."""

from dataclasses import replace

import numpy as np

from ...ir import Op, Value, constant, dtypes
from .table import ROWS


def _as_floats(weight: Value) -> Value:
    grid = weight.type.quantization
    if weight.data is None or grid is None:
        return weight
    scales, zero_points = (each.astype(np.float32) for each in grid.against(weight.rank))
    return constant((weight.data - zero_points) * scales, "f32", weight.name)


def with_float_weights(op: Op) -> Op:
    """The op with the floats that its weights stand for. Any other op stays as it is."""
    row = ROWS.get(op.kind) if op.dialect == "tfl" else None
    if not row or not row.weights or not op.outputs or not dtypes.is_float(op.output.dtype):
        return op
    inputs = tuple(_as_floats(value) if index in row.weights else value for index, value in enumerate(op.inputs))
    return op if inputs == op.inputs else replace(op, inputs=inputs)
