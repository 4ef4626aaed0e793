"""The sums of a quantized convolution or dense layer, in a form that no input can make overflow."""

from collections.abc import Callable

import numpy as np

from ....dialects.tfl.quantized import I32_LIMIT, WeightedLayer
from ....ir import Array, Value, constant
from ...builder import Builder
from ...formulas import Term
from ...rule import Decline
from .codes import Grid, signed
from .fixed_point import ONE, rescale, saturated, shifted_right

Convolve = Callable[[Value, int, Value], Value]
"""Makes the layer's TOSA convolution from signed codes, their zero point and a bias. The sums have the bias's type."""
_SATURATING = 2**17
"""Codes. A result that is this far from zero saturates any type, whatever the zero point."""


def _useful_bias(layer: WeightedLayer) -> Array:
    """A bias that saturates its channel on every input is cut to one that still does."""
    enough = layer.largest_products + np.ceil(_SATURATING / layer.factors)
    bias = np.clip(layer.known_bias, -enough, enough)
    if (np.abs(bias) + layer.largest_products >= 2**47).any():
        raise Decline(f"It has a bias of {np.abs(bias).max():.3g}, and TOSA's widest sums have 48 bits.")
    return np.asarray(bias, np.int64)


def _from_bytes(b: Builder, layer: WeightedLayer, convolve: Convolve) -> Value:
    b.say("A sum could pass 32 bits, so the two bytes of each code are summed apart, and joined without overflow.")
    codes, bias = Term(b, b.cast(layer.data, "i32")), _useful_bias(layer)
    high, low = shifted_right(codes, 8).to("i8"), (codes.apply("bitwise_and", 255) - 128).to("i8")
    sums = convolve(high, 0, constant(bias >> 8, "i32")), convolve(low, -128, constant(bias & 255, "i32"))
    return saturated(Term(b, sums[0]), Term(b, sums[1]), 8).value


def _with_saturating_bias(b: Builder, products: Value, bias: Array) -> Value:
    b.say("The bias is so large that a sum could pass 32 bits, so the products are clamped before it is added.")
    low, high = (np.clip(limit - bias, -I32_LIMIT, I32_LIMIT - 1) for limit in (-I32_LIMIT, I32_LIMIT - 1))
    return (Term(b, products).apply("maximum", low).apply("minimum", high) + bias).value


def layer_sums(b: Builder, layer: WeightedLayer, convolve: Convolve, in_32_bits: bool) -> Value:
    """With the bias. They are i32 if the codes have 8 bits or if that is asked for, and else i48."""
    data, codes = Grid.of(layer.data), signed(b, layer.data)
    total = "i48" if data.dtype == "i16" else "i32"
    computed = layer.bias if layer.bias and layer.bias.data is None else None
    if computed and total == "i32" == computed.dtype:
        return convolve(codes, data.zero_point, b.reshape(computed, [-1]))
    if computed and not (in_32_bits and computed.dtype == "i32"):
        raise Decline(f"Its bias is {computed.dtype} and is computed at run time, and TOSA needs one of {total}.")
    bias = layer.known_bias.astype(np.int64)
    fits = bool((layer.largest_sums < I32_LIMIT).all())
    if total == "i32":
        if fits:
            return convolve(codes, data.zero_point, constant(bias, total))
        return _with_saturating_bias(b, convolve(codes, data.zero_point, constant([0], total)), bias)
    if in_32_bits and not fits and not data.zero_point:
        sums = _from_bytes(b, layer, convolve)
    else:
        sums = convolve(codes, data.zero_point, constant(bias if fits else _useful_bias(layer), total))
        sums = rescale(b, sums, ONE, "i32") if in_32_bits else sums
    return b.apply("add", sums, computed) if computed else sums
