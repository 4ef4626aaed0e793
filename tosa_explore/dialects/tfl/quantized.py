"""Facts about quantized ops: how large their sums can be, and where TOSA cannot give TFLite's very bits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from ...ir import Array, Op, Quantization, Value, dtypes
from .. import bias_of, window_kind
from ..rows import cached_per_op
from .table import ROWS

APPROXIMATED = {
    "div": ("i8", "ui8", "i16"),
    "l2_normalization": ("i8", "ui8"),
    "log_softmax": ("i8", "ui8"),
    "resize_bilinear": ("ui8", "i16"),
}
I32_LIMIT = 2**31


def is_quantized(op: Op) -> bool:
    return any(value.type.quantization for value in (*op.inputs, *op.outputs))


def largest_distance(codes: Value) -> int:
    """How far a code of this type can lie from the tensor's zero point."""
    limits, grid = np.iinfo(dtypes.to_numpy(codes.dtype)), codes.type.quantization
    zero_point = grid.zero_points[0] if grid else 0
    return max(limits.max - zero_point, zero_point - limits.min)


@dataclass(frozen=True)
class WeightedLayer:
    """A quantized convolution or dense layer. Each array has a number for each channel, or one for all."""

    data: Value
    weight: Value
    bias: Value | None
    channel_axis: int
    sum_scales: Array
    """What 1 stands for in a sum of products of codes."""
    factors: Array
    """What turns such a sum into the result's codes."""
    sums_in_32_bits: bool
    """Whether LiteRT's kernel does. Otherwise it sums in 64."""

    @property
    def known_bias(self) -> Array:
        return np.zeros(1) if self.bias is None or self.bias.data is None else self.bias.data.ravel().astype(np.float64)

    @cached_property
    def largest_products(self) -> Array:
        """A bound on each sum of products. The weights are read only if counting them leaves an overflow possible."""
        weight, grid, distance = self.weight, self.weight.type.quantization, largest_distance(self.data)
        terms = weight.size // weight.shape[self.channel_axis]
        by_number = np.full(1, terms * largest_distance(weight) * distance, np.float64)
        is_safe = (by_number + np.abs(self.known_bias)) * np.maximum(4 * self.factors, 1) < I32_LIMIT
        if weight.data is None or grid is None or is_safe.all():
            return by_number
        sizes = np.abs(np.moveaxis(weight.data, self.channel_axis, 0).astype(np.int16) - grid.zero_points[0])
        return np.asarray(sizes.reshape(len(sizes), -1).sum(axis=1, dtype=np.float64) * distance)

    @property
    def largest_sums(self) -> Array:
        return np.asarray(self.largest_products + np.abs(self.known_bias))

    @property
    def wraps_from(self) -> Array:
        """The size of sum from which LiteRT's kernel may overflow, in adding it up or in multiplying it."""
        growth = np.maximum(2 * self.factors, 1) if self.sums_in_32_bits else np.maximum(self.factors, 2.0**-17)
        return np.asarray(I32_LIMIT / growth)

    @property
    def needs_48_bits(self) -> bool:
        """Whether a sum of int16 codes can pass 32 bits while its result is still within the range of the codes."""
        return self.data.dtype == "i16" and bool(((self.largest_sums >= I32_LIMIT) & (self.factors < 2.0**-15)).any())


@cached_per_op
def weighted_layer(op: Op) -> WeightedLayer | None:
    """None unless it is a convolution or a dense layer whose data, weight and result are all quantized."""
    axis = ROWS[op.kind].channel_axis if op.kind in ROWS else None
    if axis is None:
        return None
    is_transposed = window_kind(op) == "transposed"
    data, weight, bias = op.inputs[2 if is_transposed else 0], op.inputs[1], bias_of(op)
    data_grid, weight_grid, result_grid = (value.type.quantization for value in (data, weight, op.output))
    if not (data_grid and weight_grid and result_grid):
        return None
    with np.errstate(all="ignore"):  # a rule declines scales that are not positive
        sum_scales = _as_stored(data_grid)[0] * _as_stored(weight_grid)
        factors = sum_scales / _as_stored(result_grid)[0]
    bias_type = bias.dtype if bias else None
    if bias is None and is_transposed:
        bias_type = op.attrs.get("quantized_bias_type")
    return WeightedLayer(data, weight, bias, axis, sum_scales, factors, data.dtype != "i16" or bias_type == "i32")


def _as_stored(grid: Quantization) -> Array:
    """The scales in f64, with only the digits that a file's f32 holds."""
    return np.array(grid.scales, np.float32).astype(np.float64)


def operand_numbers(op: Op, arrays: Sequence[Array], dtype: DTypeLike = np.float32) -> list[Array]:
    """What the codes of each operand stand for, as LiteRT's kernels read them."""
    grids = {value: value.type.quantization for value in op.inputs}
    if (layer := weighted_layer(op)) and (weights := layer.weight.type.quantization):
        grids[layer.weight] = replace(weights, axis=layer.channel_axis)
        grids |= {layer.bias: Quantization(tuple(layer.sum_scales), (0,))} if layer.bias else {}
    return [grid.numbers(array, dtype) if (grid := grids[value]) else array for value, array in zip(op.inputs, arrays)]


def is_approximated(op: Op) -> bool:
    """Whether its TOSA rounds in another way, and so can be one code away from TFLite's."""
    if op.dialect != "tfl" or not is_quantized(op):
        return False
    if layer := weighted_layer(op):
        return layer.needs_48_bits and (layer.sums_in_32_bits or op.kind == "fully_connected")
    return op.output.dtype in APPROXIMATED.get(op.kind, ())


def is_quantize(op: Op) -> bool:
    """Whether it only puts numbers on a grid."""
    return op.name == "tfl.quantize"


def with_same_numbers(given: Value, wanted: Value) -> Op:
    """The op that makes one tensor from another, where either may hold codes."""
    if wanted.type.quantization:
        return Op("tfl.quantize", (given,), (wanted,))
    return Op("tfl.dequantize" if given.type.quantization else "tosa.identity", (given,), (wanted,))


def changes_only_the_grid(op: Op) -> bool:
    return op.name in ("tfl.quantize", "tfl.dequantize")
