"""Ops that rescale floats: fake quantization, and batch and local response normalization."""

import numpy as np

from ...dialects import Window
from ...geometry import Axis
from ...ir import Op, Value, constant
from ..builder import Builder
from ..formulas import Term
from ..rule import Decline, rule
from .convolutions import convolution
from .reductions import reduce_over


@rule("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars")
def lower_fake_quant(op: Op, b: Builder) -> Value:
    """Fake quantization rounds to a grid and stays in floats. The grid is first nudged so that zero lies on it."""
    limits = [value.data for value in op.inputs[1:]] or [op.attrs.get("min", -6), op.attrs.get("max", 6)]
    if any(limit is None for limit in limits):
        raise Decline("Its range is computed at run time, and the nudged grid needs a constant one.")
    low, high = (np.float32(np.asarray(limit).item()) for limit in limits)
    if low == high:
        return b.zeros(op.output.shape, op.output.dtype)
    first, last = np.float32(1 if op.attrs.get("narrow_range") else 0), np.float32(2 ** op.attrs.get("num_bits", 8) - 1)
    step, per_unit = (high - low) / (last - first), (last - first) / (high - low)
    zero = np.clip(np.floor(first - low / step + np.float32(0.5)), first, last)
    low, high = (first - zero) * step, (last - zero) * step
    b.say(f"{int(last - first) + 1} values, {step:.4g} apart, from {low:.4g} to {high:.4g}.")
    x = b.tosa("clamp", op.inputs[0], min_val=float(low), max_val=float(high), nan_mode="PROPAGATE")
    steps = b.apply("sub", b.apply("mul", b.apply("sub", x, low), per_unit), zero - first)
    return b.apply("mul", b.apply("floor", b.apply("add", steps, 0.5)), step)


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def lower_batch_norm(op: Op, b: Builder) -> list[Value]:
    """A batch norm is a subtraction, a scale and an offset. In training it uses the batch's own mean and variance."""
    if any(map(b.is_read, op.outputs[3:])):
        raise Decline("Its reserve spaces are read. They are scratch memory for the gradient, with no set contents.")
    x = b.widened(op.inputs[0])
    axis = 1 if op.attrs.get("data_format", "NHWC").startswith("NC") else x.rank - 1
    others, count = [each for each in range(x.rank) if each != axis], x.size // x.shape[axis]

    def per_channel(value: Value) -> Value:
        return b.reshape(value, [size if each == axis else 1 for each, size in enumerate(x.shape)])

    def mean_of(value: Value) -> Value:
        return b.apply("mul", reduce_over(b, "sum", value, others), 1 / count)

    training, statistics = op.attrs.get("is_training", True), list(op.inputs[3:])
    mean = mean_of(x) if training else per_channel(statistics[0])
    centred = b.apply("sub", x, mean)
    variance = mean_of(b.apply("mul", centred, centred)) if training else per_channel(statistics[1])
    if training:
        share, unbiased = op.attrs.get("exponential_avg_factor", 1), b.apply("mul", variance, count / max(count - 1, 1))
        fresh = [b.reshape(each, [-1]) for each in (mean, unbiased)]
        statistics = [
            new if share == 1 else b.apply("add", b.apply("mul", old, 1 - share), b.apply("mul", new, share))
            for old, new in zip(statistics, fresh)
        ]
    spread = b.apply("rsqrt", b.apply("add", variance, op.attrs.get("epsilon", 1e-4)))
    scaled = b.apply("mul", centred, b.apply("mul", spread, per_channel(op.inputs[1])))
    result = b.cast(b.apply("add", scaled, per_channel(op.inputs[2])), op.output.dtype)
    return [result, *statistics, *(b.zeros(value.shape, value.dtype) for value in op.outputs[3:])]


@rule("LRN")
def lower_local_response_norm(op: Op, b: Builder) -> Value:
    """Each element is divided by (bias + alpha * s)^beta, where s sums the squares in the channels around it. With the
    channels laid out as a width, that sum is a convolution with ones."""
    bias, alpha, beta = (op.attrs.get(key, usual) for key, usual in (("bias", 1), ("alpha", 1), ("beta", 0.5)))
    x, channels = Term(b, b.widened(op.inputs[0])), op.output.shape[-1]
    radius = min(op.attrs.get("depth_radius", 5), channels - 1)
    if min(radius, bias, alpha) < 0:
        raise Decline("Its radius, its bias and its alpha must not be negative.")
    squares, span = b.reshape((x * x).value, (1, -1, channels, 1)), 2 * radius + 1
    window = Window("depthwise", (Axis(squares.shape[1], 1), Axis(channels, span, before=radius, after=radius)))
    sums = convolution(b, "depthwise_conv2d", squares, constant(np.ones((1, span, 1, 1)), "f32"), window)
    base = Term(b, b.reshape(sums, op.output.shape)) * alpha + bias
    b.say(f"Here that is ({bias:g} + {alpha:g} s)^{beta:g}, and s spans {span} of the {channels} channels.")
    factor: Term = base.apply("rsqrt") if beta == 0.5 else (base.apply("log") * -beta).apply("exp")
    return (x * factor).to(op.output.dtype)
