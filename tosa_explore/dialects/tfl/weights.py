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


def _weight_grids(op: Op) -> dict[int, Quantization]:
    """For a `tfl` op that works on floats, the quantization of each weight that has one, by the weight's place."""
    row = ROWS.get(op.kind) if op.dialect == "tfl" else None
    if not row or not op.outputs or not dtypes.is_float(op.output.dtype):
        return {}
    return {at: grid for at, value in enumerate(op.inputs) if at in row.weights and (grid := value.type.quantization)}


def stored_weights(op: Op) -> dict[Value, Value]:
    """Each quantized weight of an op that works on floats, and the codes that LiteRT reads from it."""
    grids = _weight_grids(op).items()
    return {op.inputs[at]: _as_kernels_read(op.inputs[at], grid, ROWS[op.kind].channel_axis) for at, grid in grids}


def with_float_weights(op: Op, arrays: Sequence[Array]) -> tuple[Op, list[Array]]:
    """The op and its operands, with the floats that its weights stand for. Any other op stays as it is."""
    stored = _weight_grids(op)
    if not stored:
        return op, list(arrays)
    inputs, numbers = list(op.inputs), list(arrays)
    for index, grid in stored.items():
        codes = _as_kernels_read(constant(arrays[index]), grid, ROWS[op.kind].channel_axis)
        assert codes.data is not None and codes.type.quantization
        numbers[index] = codes.type.quantization.numbers(codes.data)
        inputs[index] = constant(numbers[index], "f32", inputs[index].name)
    return replace(op, inputs=tuple(inputs)), numbers
