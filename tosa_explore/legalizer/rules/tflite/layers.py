"""Quantized convolutions, dense layers, pools and resizes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....dialects import Window
from ....dialects.tfl.quantized import WeightedLayer, is_approximated, largest_distance, weighted_layer
from ....ir import Array, Op, Value, constant
from ...builder import Builder, shape_operand
from ...rule import Decline
from ..layout import by, check_source, padding_sentence, window
from ..products import matmul_operands
from ..resizing import check_one_placement
from .codes import UINT8_OFFSET, Grid, activated, from_centred, requantized, signed
from .declaring import quantized_rule
from .dense_rounding import matching_factor, scaled_with_62_bits
from .fixed_point import Factor, rescale
from .floats import check_weights_format
from .sums import Convolve, layer_sums

_POINTWISE = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}
_UNIT = 1 << 10  # TFLite's bilinear resize places its samples in these parts of a cell


def _say_factor(op: Op, x: Value, b: Builder, real: Array) -> None:
    """`real` turns a sum of products of codes into the result's codes, for each channel or for all."""
    data, weight, result = Grid.of(x), Grid.of(op.inputs[1]), Grid.of(op.output)
    which = f"Each of the {len(real)} channels has a factor of its own. The first" if len(real) > 1 else "The factor"
    b.say(
        f"The zero points {data.zero_point} and {weight.zero_point} are taken from the input and the weight, and the "
        f"products are summed. {which} is {data.scale:.4g} × {weight.scales[0]:.4g} / {result.scale:.4g}, "
        f"or {real[0]:.4g}."
    )


def _layer(op: Op, b: Builder) -> WeightedLayer:
    if not (layer := weighted_layer(op)):
        raise Decline("Some of its tensors are not quantized, although others are.")
    _say_factor(op, layer.data, b, layer.factors)
    if is_approximated(op):
        b.note("approximated", "Its sums need 48 bits, so the factor has 16, and an element can be 1 code away.")
    return layer


def _convolution(b: Builder, kind: str, weight: Value, **attrs: object) -> Convolve:
    """`weight` is already signed, and in TOSA's layout."""
    weights = Grid.of(b.root.inputs[1])

    def convolve(x: Value, zero_point: int, bias: Value) -> Value:
        zero_points = constant([zero_point], x.dtype), constant([weights.zero_point], weights.dtype)
        return b.tosa(kind, x, weight, bias, *zero_points, dtype=bias.dtype, acc_type=bias.dtype, **attrs)

    return convolve


def _grouped(b: Builder, weight: Value, found: Window) -> Convolve:
    def convolve(x: Value, zero_point: int, bias: Value) -> Value:
        inputs, groups = weight.shape[-1], x.shape[-1] // weight.shape[-1]
        if groups * inputs != x.shape[-1] or weight.shape[0] % groups:
            raise Decline(f"Its weight is {weight.type}, which does not cut {x.shape[-1]} channels into equal groups.")
        outputs = weight.shape[0] // groups
        if groups > 1 and bias.dtype == "i48":
            raise Decline("It has groups and int16 codes, and TOSA cannot join sums of 48 bits.")
        parts = [
            _convolution(b, "conv2d", b.slice_axis(weight, 0, group * outputs, outputs), **found.tosa_attrs())(
                b.slice_axis(x, 3, group * inputs, inputs) if groups > 1 else x,
                zero_point,
                b.slice_axis(bias, 0, group * outputs, outputs) if bias.size > 1 else bias,
            )
            for group in range(groups)
        ]
        return b.concat(parts, 3)

    return convolve


def _rescaled(b: Builder, op: Op, sums: Value, factor: Factor, largest: ArrayLike) -> Value:
    if sums.dtype == "i48":
        b.say(f"The sums have 48 bits, so a rescale applies that as {factor.in_16_bits()}, and rounds once.")
    else:
        b.say(
            f"A rescale applies that as {factor}, and adds the zero point {Grid.of(op.output).zero_point}. Like "
            "TFLite, it rounds twice: after the multiplication, and again after the shift."
        )
    return requantized(b, op, sums, factor, largest)


@quantized_rule("conv_2d depthwise_conv_2d transpose_conv")
def lower_quantized_conv(op: Op, b: Builder) -> Value:
    """A code q stands for (q - zero point) * scale. So a quantized convolution sums products of plain integers, and the
    three scales meet in one factor at the end. That factor becomes an integer multiplier and a shift to the right."""
    found = window(op)
    b.say(padding_sentence(op, found))
    layer, weight = _layer(op, b), signed(b, op.inputs[1])
    if found.kind == "conv":
        convolve = _grouped(b, weight, found)
    elif found.kind == "depthwise":
        weight = b.reshape(weight, (*weight.shape[1:3], layer.data.shape[-1], -1))
        convolve = _convolution(b, "depthwise_conv2d", weight, **found.tosa_attrs())
    else:
        check_source(found.axes, layer.data)
        convolve = _convolution(b, "transpose_conv2d", weight, **found.tosa_attrs())
    sums = layer_sums(b, layer, convolve, layer.sums_in_32_bits and not layer.needs_48_bits)
    return _rescaled(b, op, sums, Factor.of(layer.factors), layer.largest_sums)


@quantized_rule("fully_connected")
def lower_quantized_dense(op: Op, b: Builder) -> Value:
    """TOSA has no dense layer, so it is a 1x1 convolution. TFLite's kernel scales the sums in f64 and rounds once,
    where its convolutions round twice. So the multiplier is tried on the sums beside every half, and is kept only if it
    gives TFLite's code for all of them."""
    check_weights_format(op)
    layer, grid = _layer(op, b), Grid.of(op.output)
    outputs, inputs = layer.weight.shape
    pointwise = _convolution(b, "conv2d", b.reshape(signed(b, layer.weight), (outputs, 1, 1, inputs)), **_POINTWISE)

    def convolve(x: Value, zero_point: int, bias: Value) -> Value:
        return pointwise(b.reshape(x, (-1, 1, 1, inputs)), zero_point, bias)

    sums = layer_sums(b, layer, convolve, not layer.needs_48_bits)
    if sums.dtype == "i48":
        return _rescaled(b, op, sums, Factor.of(layer.factors, longest_shift=62 + 16), layer.largest_sums)
    if grid.dtype == "i8" and (factor := matching_factor(layer.factors, grid)):
        b.say(f"A rescale applies that as {factor}, rounds once, and adds the zero point {grid.zero_point}.")
        return requantized(b, op, sums, factor, layer.largest_sums, "SINGLE_ROUND")
    b.say("No multiplier of 31 bits gives every code, so the sums are multiplied by one of 62 bits, in two halves.")
    return from_centred(b, op, scaled_with_62_bits(b, sums, layer.factors, grid))


@quantized_rule("batch_matmul")
def lower_quantized_matmul(op: Op, b: Builder) -> Value:
    """TOSA's matmul takes the zero points from both operands and gives wide sums. A rescale turns those into codes."""
    grids = [Grid.of(value) for value in op.inputs]
    real = (grids[0].scale * grids[1].scales).astype(np.float64) / Grid.of(op.output).scale  # in f32 first, as TFLite
    _say_factor(op, op.inputs[0], b, real)
    left, right = (b.cast(signed(b, value), grids[0].dtype) for value in op.inputs)
    left, right = matmul_operands(b, op, left, right)
    zero_points = (constant([grid.zero_point], left.dtype) for grid in grids)
    sums = b.tosa("matmul", left, right, *zero_points, dtype="i48" if left.dtype == "i16" else "i32")
    return _rescaled(b, op, sums, Factor.of(real), left.shape[-1] * math.prod(map(largest_distance, op.inputs)))


@quantized_rule("max_pool_2d average_pool_2d", "window")
def lower_quantized_pool(op: Op, b: Builder) -> Value:
    """A pool's input and output share their scale and zero point, so it works on the codes as they are. TFLite rounds
    an average's halves away from the code 0, not from the zero point, so TOSA's pool is given no zero point."""
    found, x = window(op), op.inputs[0]
    codes = signed(b, x)
    b.say(f"A {by(found.each('kernel'))} window with stride {by(found.each('stride'))}. {padding_sentence(op, found)}")
    attrs: dict[str, Any] = found.tosa_attrs()
    if found.kind == "max":
        return activated(b, op, b.tosa("max_pool2d", codes, **attrs, nan_mode="PROPAGATE"))
    code_zero = constant([-UINT8_OFFSET if x.dtype == "ui8" else 0], codes.dtype)
    return activated(b, op, b.tosa("avg_pool2d", codes, code_zero, code_zero, **attrs, acc_type="i32"))


def _sampling(op: Op, axis: int) -> tuple[int, int, int]:
    """TFLite's step and first place in 1024ths of a cell, and how far the last place lies past the last cell."""
    size, out = op.inputs[0].shape[axis], op.output.shape[axis]
    cells, gaps = (size - 1, out - 1) if op.attrs.get("align_corners") and out > 1 else (size, out)
    step = (_UNIT * cells + gaps // 2) // gaps
    offset = step // 2 - _UNIT // 2 if op.attrs.get("half_pixel_centers") else 0
    return step, offset, (out - 1) * step + offset - (size - 1) * _UNIT


@quantized_rule("resize_bilinear")
def lower_quantized_resize(op: Op, b: Builder) -> Value:
    """TFLite places its samples in 1024ths of a cell, and TOSA's resize can be given the same fractions. It leaves the
    blend multiplied by both denominators, and a rescale divides by them."""
    x = op.inputs[0]
    check_one_placement(op)
    scale, offsets, borders = [], [], []
    for step, offset, border in (_sampling(op, 1), _sampling(op, 2)):
        common = math.gcd(_UNIT, step, offset)
        scale += [_UNIT // common, step // common]
        offsets.append(offset // common)
        borders.append(border // common)
    wide = "i48" if x.dtype == "i16" else "i32"
    blend = b.tosa("resize", x, *map(shape_operand, (scale, offsets, borders)), dtype=wide, mode="BILINEAR")
    if wide == "i48":
        b.note("approximated", "TFLite rounds a negative half down and this rescale up, which is 1 code away.")
        return rescale(b, blend, Factor.of(1 / (scale[0] * scale[2])), "i16")
    away = Factor.of(1 / (scale[0] * scale[2])).raised()
    b.say(
        f"The blend is {scale[0] * scale[2]} times too large. {away} is a little more than the inverse of that, so "
        "halves go away from 0."
    )
    return rescale(b, blend, away, "i8", rounding="SINGLE_ROUND")
