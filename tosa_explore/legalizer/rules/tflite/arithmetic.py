"""Quantized sums, products, comparisons and means."""

import math
from collections.abc import Sequence

import numpy as np

from ....dialects import Trait, names_with
from ....dialects.tfl.faults import kernel_fault
from ....dialects.tfl.quantized import largest_distance
from ....ir import Op, Value, constant, dtypes
from ...builder import Builder, ints
from ...formulas import Term, where
from ...rule import Decline
from ..gathers import gather
from ..reductions import reduce_over
from .codes import Grid, centred, from_centred, quantization_of, requantized, signed
from .declaring import quantized_rule
from .fixed_point import Factor, rescale
from .floats import as_one_op


def _scaled(b: Builder, x: Value, headroom: int, real: float) -> Value:
    """An operand's distance from its zero point, shifted left and then multiplied by a factor below 1."""
    if math.frexp(real)[0] == 0.5 and real * 2**headroom >= 1:  # a power of two rounds nothing
        return centred(b, x, Factor.of(real * 2**headroom))
    if x.dtype == "i16":  # the result has 31 bits, and a rescale is sure of only 30
        return rescale(b, b.apply("logical_left_shift", centred(b, x), headroom), Factor.of(real), "i32")
    return rescale(b, centred(b, x, Factor.of(2**headroom)), Factor.of(real), "i32")


def _on_one_scale(op: Op, b: Builder, headroom: int) -> tuple[list[Value], float, int]:
    """Both operands as i32 with one scale, that scale, and how large their sum or difference can be."""
    scales = [float(Grid.of(value).scale) for value in op.inputs]
    common = 2 * max(scales)
    b.say(
        f"The scales are {scales[0]:.4g} and {scales[1]:.4g}. Each operand loses its zero point and gains {headroom} "
        f"bits. They are multiplied by {scales[0] / common:.4g} and {scales[1] / common:.4g}, so their steps are equal."
    )
    operands = [_scaled(b, value, headroom, scale / common) for value, scale in zip(op.inputs, scales)]
    largest = math.ceil((255 if Grid.of(op.output).dtype == "i8" else 32767.5) * 2**headroom)
    return operands, common / 2**headroom, largest


def _by_factor(b: Builder, op: Op, x: Value, real: float, largest: int) -> Value:
    factor = Factor.of(real)
    b.say(f"A rescale multiplies by {real:.4g}, as {factor}, and adds the zero point {Grid.of(op.output).zero_point}.")
    return requantized(b, op, x, factor, largest)


def _has_power_of_two_scales(op: Op) -> bool:
    grids = [Grid.of(value) for value in (*op.inputs, op.output)]
    return all(
        grid.dtype == "i16" and abs(math.log2(grid.scale) - round(math.log2(grid.scale))) < 1e-3 for grid in grids
    )


@quantized_rule("add sub")
def add_by_shifting(op: Op, b: Builder) -> Value | None:
    """When all three scales of an int16 sum are powers of two, TFLite only shifts the operand with the finer steps."""
    if not op.attrs.get("pot_scale_int16", True) or not _has_power_of_two_scales(op):
        return None
    *own, wanted = (round(math.log2(Grid.of(value).scale)) for value in (*op.inputs, op.output))
    if max(own) > wanted or wanted not in own:
        raise Decline("Its scales are powers of two, and TFLite then needs the result to have the coarser of the two.")
    factors = (Factor.of(2.0 ** (power - wanted)).raised() for power in own)
    operands = (rescale(b, x, factor, "i32", rounding="SINGLE_ROUND") for x, factor in zip(op.inputs, factors))
    return from_centred(b, op, b.apply(op.kind, *operands))


@quantized_rule("add sub")
def lower_quantized_add(op: Op, b: Builder) -> Value:
    """Codes with different scales cannot be added. Both are first brought to one much finer scale, so that little is
    lost, and the sum is then brought to the scale of the result."""
    result = Grid.of(op.output)
    operands, scale, largest = _on_one_scale(op, b, 15 if result.dtype == "i16" else 20)
    return _by_factor(b, op, b.apply(op.kind, *operands), scale / float(result.scale), largest)


@quantized_rule("squared_difference")
def lower_quantized_squared_difference(op: Op, b: Builder) -> Value:
    """The operands are brought to one scale, as for a sum, but with few enough bits that the square fits 32."""
    result = Grid.of(op.output)
    operands, scale, largest = _on_one_scale(op, b, 0 if result.dtype == "i16" else 7)
    difference = b.apply("sub", *operands)
    return _by_factor(b, op, b.apply("mul", difference, difference), scale * scale / float(result.scale), largest**2)


@quantized_rule("mul")
def lower_quantized_mul(op: Op, b: Builder) -> Value:
    """Once the zero points are gone, the product of two codes has the product of their scales."""
    first, second, result = (float(Grid.of(value).scale) for value in (*op.inputs, op.output))
    product = b.apply("mul", *(centred(b, value) for value in op.inputs))
    b.say(f"The product has the scale {first:.4g} × {second:.4g}, and the result has {result:.4g}.")
    return _by_factor(b, op, product, first * second / result, math.prod(map(largest_distance, op.inputs)))


@quantized_rule("prelu")
def lower_quantized_prelu(op: Op, b: Builder) -> Value:
    """The two branches have different scales, so each gets a rescale of its own before one is chosen."""
    if op.inputs[1].dtype == "i16":
        raise Decline("Its slopes are int16, and TFLite's kernel would read their bytes as int8.")
    data, slope, result = (float(Grid.of(value).scale) for value in (*op.inputs, op.output))
    x, alpha = (Term(b, centred(b, value)) for value in op.inputs)
    above, below = Factor.of(data / result), Factor.of(data * slope / result)
    b.say(f"From 0 up the factor is {above}, and below it is {below}.")
    branches = (Term(b, rescale(b, each.value, factor, "i32")) for each, factor in ((x, above), (x * alpha, below)))
    return from_centred(b, op, where(x >= 0, *branches).value)


def _ranks(b: Builder, operands: Sequence[Value]) -> list[Value]:
    """Each code's place among all the numbers that the codes of either operand stand for."""
    limits = [np.iinfo(dtypes.to_numpy(value.dtype)) for value in operands]
    numbers = [quantization_of(x).numbers(np.arange(each.min, each.max + 1)) for x, each in zip(operands, limits)]
    ordered = np.unique(np.concatenate(numbers))
    places = (b.apply("sub", b.cast(signed(b, x), "i32"), Grid.of(x).lowest) for x in operands)
    return [gather(b, constant(np.searchsorted(ordered, each), "i32"), at, 0) for each, at in zip(numbers, places)]


@quantized_rule(names_with(Trait.COMPARES, "tfl"))
def compare_in_order(op: Op, b: Builder) -> Value | None:
    """Codes with one scale and zero point are in the order of their numbers. Otherwise a table gives each code its
    place among the numbers of both operands, and the places are compared."""
    orders_int16 = op.inputs[0].dtype == "i16" and op.kind not in ("equal", "not_equal")
    if not orders_int16 and not kernel_fault(op):
        return None
    if len(set(map(quantization_of, op.inputs))) == 1:
        return as_one_op(op, [b.cast(signed(b, x), "i32") for x in op.inputs], b)[0]
    return as_one_op(op, _ranks(b, op.inputs), b)[0]


@quantized_rule(names_with(Trait.COMPARES, "tfl"))
def lower_quantized_comparison(op: Op, b: Builder) -> Value:
    """Codes with different scales cannot be compared. TFLite turns each into the number that it stands for, with 8 bits
    after the point."""
    operands = [_scaled(b, value, 8, float(Grid.of(value).scale)) for value in op.inputs]
    return as_one_op(op, operands, b)[0]


@quantized_rule("mean sum")
def lower_quantized_mean(op: Op, b: Builder) -> Value:
    """The codes are summed without their zero point. A mean needs no division, because the count joins the factor that
    turns the sum into the result's codes."""
    x, data, result = op.inputs[0], Grid.of(op.inputs[0]), Grid.of(op.output)
    axes = sorted({axis % x.rank for axis in ints(op.inputs[1], "axis")})
    count, factor = math.prod(x.shape[axis] for axis in axes), Factor.of(float(data.scale) / float(result.scale))
    if op.kind == "mean":
        extra = min(count.bit_length() - 1, 32, 62 - int(factor.shifts[0]))
        factor = Factor((factor.multipliers << extra) // count, factor.shifts + extra)
    b.say(f"Each result sums {count} codes. A rescale multiplies by {factor}, and adds {result.zero_point}.")
    return requantized(b, op, reduce_over(b, "sum", centred(b, x), axes), factor, count * largest_distance(x))
