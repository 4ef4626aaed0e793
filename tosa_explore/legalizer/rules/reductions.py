"""Reductions, and the ops that normalize by one: softmax, and batch and local response normalization."""

import math

import numpy as np

from ...dialects import Window, is_channels_first
from ...geometry import Axis
from ...ir import Op, Value, constant, dtypes
from ..builder import Builder, axes_in, filled
from ..formulas import Term, terms
from ..rule import Decline, rule
from .quotients import divided
from .sliding import convolution

BATCH_NORMS = "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"
_REDUCE = {"Sum": "sum", "Mean": "sum", "Prod": "product", "Max": "max", "Min": "min", "All": "all", "Any": "any"}


def reduced_axes(op: Op) -> tuple[list[int], int]:
    """The axes that an op reduces, and how many elements go into each result."""
    x = op.inputs[0]
    axes = axes_in(op.inputs[1], x.rank)
    return axes, math.prod(x.shape[axis] for axis in axes)


@rule("Mean")
def lower_long_integer_mean(op: Op, b: Builder) -> Term | None:
    """mean(x) = sum(x / n) + sum(x % n) / n, which cannot overflow. TensorFlow sums the integers of a mean in 64 bits,
    and TOSA has only 32. The remainders are summed in groups too small to overflow, and divided again."""
    x, (axes, count) = op.inputs[0], reduced_axes(op)
    if x.dtype != "i32" or count == 1 or count * b.graph.narrowings.ranges.of(x).size < 2**31:
        return None
    b.say(f"Each result is the mean of {count} elements, along axes {axes} of {x.type}.")
    kept = [axis for axis in range(x.rank) if axis not in axes]
    rest = Term(b, b.transpose(x, [*kept, *axes])).reshape(-1, count)
    total = Term(b, constant(0, "i32"))
    while True:
        quotients = rest.apply("intdiv", count)
        rest -= quotients * count
        total += quotients.reduce("sum", 1)
        rows, length = rest.shape
        if length == 1:
            break
        group = min(length, 2**31 // count)
        padded = Term(b, b.pad(rest.value, (0, -length % group), axis=1))
        rest = padded.reshape(rows, -1, group).reduce("sum", 2).reshape(rows, -1)
    # The mean is rounded towards zero, so a remainder of the other sign moves it by one.
    mean = total - ((total > 0) & (rest < 0)).to("i32") + ((total < 0) & (rest > 0)).to("i32")
    return mean.reshape(*op.output.shape)


@rule(_REDUCE)
def lower_reduction(op: Op, b: Builder) -> Value:
    """A reduction is one TOSA reduction for each axis, which stays with size 1, and then a reshape. A mean is a sum,
    divided by the count."""
    x, (axes, count) = op.inputs[0], reduced_axes(op)
    b.say(f"Each result is the {op.kind.lower()} of {count} elements, along axes {axes} of {x.type}.")
    total = b.reduce(_REDUCE[op.kind], b.widened(x) if op.kind in ("Sum", "Mean", "Prod") else x, *axes)
    if op.kind == "Mean" and dtypes.is_float(x.dtype):
        total = divided(*terms(b, [total, constant(count, total.dtype)])).value
    elif op.kind == "Mean":
        total = b.apply("intdiv", total, count)
    return b.as_result(total)


@rule("Cumsum")
def lower_running_sum(op: Op, b: Builder) -> Term:
    """A running sum of n elements takes log2(n) rounds. Each adds a copy of the partial sums, shifted twice as far as
    in the round before. TOSA has no such op."""
    [x], [axis] = terms(b, op.inputs[:1]), axes_in(op.inputs[1], op.output.rank)
    length = x.shape[axis]

    def shifted(sums: Term, distance: int) -> Term:
        before, after = (0, distance) if op.attrs.get("reverse") else (distance, 0)
        return Term(b, b.slice_axis(b.pad(sums.value, (before, after), axis=axis), axis, after, length))

    if op.attrs.get("exclusive"):
        x = shifted(x, 1)
    distances = [2**power for power in range((length - 1).bit_length())]
    for distance in distances:
        x += shifted(x, distance)
    b.say(f"Axis {axis} of {op.output.type} has {length} elements, so the shifts are {distances}.")
    return x


@rule("Softmax")
def lower_softmax(op: Op, b: Builder) -> Term:
    """softmax(x) = exp(x - max) / sum(exp(x - max)). TOSA has no softmax. The maximum is subtracted first, so that the
    exponential cannot overflow."""
    [x] = terms(b, op.inputs)
    powers = (x - x.reduce("max", -1)).apply("exp")
    return powers / powers.reduce("sum", -1)


def channel_axis(op: Op) -> int:
    return 1 if is_channels_first([op]) else op.output.rank - 1


@rule(BATCH_NORMS)
def lower_batch_norm(op: Op, b: Builder) -> list[Value]:
    """A batch norm is (x - mean) * rsqrt(variance + epsilon) * gain + offset. In training it uses the batch's own mean
    and variance."""
    if any(map(b.graph.use_count, op.outputs[3:])):
        raise Decline("Its reserve spaces are read. They are scratch memory for the gradient, with no set contents.")
    x, gain, offset, mean, variance = terms(b, op.inputs)
    axis, statistics = channel_axis(op), [mean, variance]
    others, count = [each for each in range(len(x.shape)) if each != axis], x.value.size // x.shape[axis]
    per_channel = [1 if each in others else size for each, size in enumerate(x.shape)]
    if op.attrs.get("is_training", True):
        mean = x.reduce("sum", *others) * (1 / count)
        centred = x - mean
        variance = (centred * centred).reduce("sum", *others) * (1 / count)
        fresh = [mean.reshape(-1), (variance * (count / max(count - 1, 1))).reshape(-1)]
        share = op.attrs.get("exponential_avg_factor", 1)
        statistics = fresh if share == 1 else [old * (1 - share) + new * share for old, new in zip(statistics, fresh)]
    else:
        centred = x - mean.reshape(*per_channel)
    scale = (variance.reshape(*per_channel) + op.attrs.get("epsilon", 1e-4)).apply("rsqrt") * gain.reshape(*per_channel)
    result = centred * scale + offset.reshape(*per_channel)
    return [result.to(op.output.dtype), *(each.value for each in statistics), *map(filled, op.outputs[3:])]


@rule("LRN")
def lower_local_response_norm(op: Op, b: Builder) -> Term:
    """Each element is divided by (bias + alpha * s)^beta, where s sums the squares in the channels around it. With the
    channels laid out as a width, that sum is a convolution with ones."""
    bias, alpha, beta = op.attrs.get("bias", 1), op.attrs.get("alpha", 1), op.attrs.get("beta", 0.5)
    [x], channels = terms(b, op.inputs), op.output.shape[-1]
    radius = min(op.attrs.get("depth_radius", 5), channels - 1)
    if min(radius, bias, alpha) < 0:
        raise Decline("Its radius, its bias and its alpha must not be negative.")
    squares, span = (x * x).reshape(1, -1, channels, 1), 2 * radius + 1
    window = Window("depthwise", (Axis(squares.shape[1], 1), Axis(channels, span, before=radius, after=radius)))
    sums = convolution(b, window, squares.value, constant(np.ones((1, span, 1, 1)), "f32"))
    base = Term(b, sums).reshape(*x.shape) * alpha + bias
    b.say(f"Here that is ({bias:g} + {alpha:g} s)^{beta:g}, and s spans {span} of the {channels} channels.")
    factor: Term = base.apply("rsqrt") if beta == 0.5 else (base.apply("log") * -beta).apply("exp")
    return x * factor
