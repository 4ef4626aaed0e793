"""Rules that move constant scales and offsets into the weights and the bias of the layer before them."""

from dataclasses import dataclass, replace

import numpy as np

from ...dialects import window_names
from ...ir import Array, Op, Value, constant, dtypes
from ..builder import Builder, ints
from ..rule import rule

_CONVOLUTIONS = window_names("tosa", "conv", "depthwise", "transposed")
_DWARFS = 1024
_LARGEST_SCALE = 2.0**20
"""A larger one could make the terms of a sum overflow in both directions, where the source's sum does not."""
_MOST_BETWEEN = 6  # ops between a layer and its scale


@dataclass(frozen=True)
class _Affine:
    """x * scale + offset, with one number of each for every position along an axis. They are f64, and not rounded."""

    axis: int
    scale: Array
    offset: Array
    largest_term: Array | float = 0
    """Of the offsets that have been added together."""

    def after(self, bias: Array) -> "_Affine":
        """With the addition of a bias that came before it."""
        term = bias * self.scale
        return replace(self, offset=self.offset + term, largest_term=np.maximum(self.largest_term, np.abs(term)))

    def drops_a_rounding(self, weight: Array, channel_axes: tuple[int, ...]) -> bool:
        """Whether offsets cancel that dwarf the layer's sums. The source then rounds those sums, perhaps on purpose."""
        cancels = self.largest_term > _DWARFS * np.abs(self.offset)
        if not cancels.any():
            return False
        others = tuple(axis for axis in range(weight.ndim) if axis not in channel_axes)
        return bool((cancels & (self.largest_term > _DWARFS * np.abs(weight).sum(others).ravel())).any())


def _along(x: Value, axis: int, numbers: Value) -> Array | None:
    """A constant's numbers for each position along an axis of x, if it varies along no other."""
    if numbers.data is None or numbers.rank > x.rank:
        return None
    shape = (1,) * (x.rank - numbers.rank) + numbers.shape
    if numbers.size != shape[axis] or numbers.size not in (1, x.shape[axis]):
        return None
    return np.broadcast_to(numbers.data.ravel().astype(np.float64), x.shape[axis])


def _scaled(weight: Value, scale: Array) -> Value | None:
    """None if some weight would leave the range of normal numbers, and so lose its digits."""
    if weight.data is None:
        return None
    if (scale == 1).all():
        return weight
    with np.errstate(over="raise", under="raise", invalid="raise"):
        try:
            return constant(weight.data * scale.astype(np.float32))
        except FloatingPointError:
            return None


def _in_convolution(b: Builder, conv: Op, change: _Affine) -> Value | None:
    weight, bias = conv.inputs[1:3]
    is_depthwise = conv.kind == "depthwise_conv2d"
    per_weight = change.scale.reshape(weight.shape[2:] if is_depthwise else (-1, *[1] * (weight.rank - 1)))
    if bias.data is None or not (scaled := _scaled(weight, per_weight)):
        return None
    change = change.after(bias.data)
    if change.drops_a_rounding(np.asarray(scaled.data), (2, 3) if is_depthwise else (0,)):
        return None
    moved = constant(change.offset, "f32")
    return b.like(conv, (conv.inputs[0], scaled, moved, *conv.inputs[3:]), conv.output.shape)


def _in_product(b: Builder, product: Op, change: _Affine) -> Value | None:
    scaled = _scaled(product.inputs[1], change.scale)
    if not scaled or change.drops_a_rounding(np.asarray(scaled.data), (2,)):
        return None
    result = b.like(product, (product.inputs[0], scaled, *product.inputs[2:]), product.output.shape)
    return b.apply("add", result, change.offset) if change.offset.any() else result


def _absorbed(b: Builder, x: Value, change: _Affine) -> Value | None:
    """The ops that lead to x, made again with the change inside them. None unless they start with constant weights."""
    names = ("tosa.add", "tosa.matmul", "tosa.reshape", "tosa.slice", "tosa.transpose", *_CONVOLUTIONS)
    if len(b.looked_at) > _MOST_BETWEEN or not (op := b.source(x, *names, sole_user=True)):
        return None
    inner, is_last = op.inputs[0], change.axis == x.rank - 1
    if op.kind == "add":
        bias = _along(x, change.axis, op.inputs[1])
        if bias is None or inner.type != x.type:
            return None
        return _absorbed(b, inner, change.after(bias))
    if op.kind == "transpose":
        earlier = _absorbed(b, inner, replace(change, axis=op.attrs["perms"][change.axis]))
        return earlier and b.transpose(earlier, op.attrs["perms"])
    if not is_last:
        return None
    if op.kind == "matmul":
        return _in_product(b, op, change)
    if op.name in _CONVOLUTIONS:
        return _in_convolution(b, op, change)
    if inner.shape[-1:] != x.shape[-1:] or not (earlier := _absorbed(b, inner, replace(change, axis=inner.rank - 1))):
        return None
    return (
        b.reshape(earlier, x.shape) if op.kind == "reshape" else b.slice(earlier, ints(op.inputs[1], "start"), x.shape)
    )


def _folded(b: Builder, x: Value, change: _Affine) -> Value | None:
    """Only in f32, where rounding each weight once more is lost in the rounding of the sum."""
    is_tame = np.abs([change.scale, change.offset]).max() < np.finfo(np.float32).max / 2
    is_tame &= np.abs(change.scale).max() <= _LARGEST_SCALE
    if x.dtype != "f32" or b.must_be_exact or not is_tame or not (result := _absorbed(b, x, change)):
        return None
    layer, changes = next(op for op in b.ops if op.kind == "matmul" or op.name in _CONVOLUTIONS), []
    if (change.scale != 1).any():
        changes.append(f"multiplied by {_span(change.scale)}")
    elif len(b.ops) > len(b.looked_at):
        return None  # the offset would still be an op of its own
    if change.offset.any():
        changes.append(f"moved by {_span(change.offset)}")
    b.say(
        f"The {len(change.scale)} channels are {' and '.join(changes) or 'unchanged'}. The {layer.kind} now does that."
    )
    return result


def _span(numbers: Array) -> str:
    low, high = numbers.min(), numbers.max()
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"


@rule("Mul RealDiv Add AddV2 Sub")
def fold_into_weights(op: Op, b: Builder) -> Value | None:
    """Scaling a layer's result is the same as scaling its weights and its bias, and an offset joins the bias. So a
    batch norm, which is a scale and an offset for each channel, costs nothing at run time."""
    x, numbers = op.inputs if op.inputs[0].data is None else op.inputs[::-1]
    is_first = x is op.inputs[0]
    if x.type != op.output.type or not dtypes.is_float(x.dtype) or (op.kind == "RealDiv" and not is_first):
        return None
    for axis in reversed(range(x.rank)):
        if (given := _along(x, axis, numbers)) is None:
            continue
        ones, zeros = np.ones_like(given), np.zeros_like(given)
        with np.errstate(divide="ignore"):
            forms = {"Mul": (given, zeros), "RealDiv": (1 / given, zeros)}
        forms["Sub"] = (ones, -given) if is_first else (-ones, given)
        return _folded(b, x, _Affine(axis, *forms.get(op.kind, (ones, given))))
    return None


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def fold_batch_norm(op: Op, b: Builder) -> list[Value] | None:
    """At inference a batch norm multiplies each channel by gain / sqrt(variance + epsilon), and then adds an offset.
    The layer before it can do both, with other weights and another bias."""
    x, arrays = op.inputs[0], [value.data.astype(np.float64) for value in op.inputs[1:] if value.data is not None]
    if op.attrs.get("is_training", True) or len(arrays) < 4 or any(map(b.is_read, op.outputs[1:])):
        return None
    gain, offset, mean, variance = arrays
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + op.attrs.get("epsilon", 1e-4))
        axis = 1 if op.attrs.get("data_format", "NHWC").startswith("NC") else x.rank - 1
        result = _folded(b, x, _Affine(axis, scale, offset - mean * scale))
    return [result, *(b.zeros(value.shape, value.dtype) for value in op.outputs[1:])] if result else None


@rule("tosa.add", "housekeeping")
def fuse_bias(op: Op, b: Builder) -> Value | None:
    """A TOSA convolution adds a bias itself, so adding one number to each channel afterwards needs no op."""
    for x, bias in (op.inputs, op.inputs[::-1]):
        if bias.data is None or x.type != op.output.type or not x.rank or bias.size != bias.shape[-1]:
            continue
        reshape = b.source(x, "tosa.reshape", sole_user=True)
        conv = b.source(reshape.inputs[0] if reshape else x, *_CONVOLUTIONS, sole_user=True)
        if not conv or conv.inputs[2].data is None or conv.inputs[2].data.any() or conv.output.shape[-1] != x.shape[-1]:
            continue
        b.say(f"The {bias.size} numbers added after this {conv.kind} become its bias.")
        inputs = (*conv.inputs[:2], constant(bias.data.ravel(), bias.dtype), *conv.inputs[3:])
        return b.reshape(b.like(conv, inputs, conv.output.shape), x.shape)
    return None
