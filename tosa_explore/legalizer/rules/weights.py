"""Rules that move constant scales and offsets into the weights and the bias of the layer before them."""

from dataclasses import dataclass, replace

import numpy as np

from ...dialects import bias_of, weight_layout, window_names
from ...ir import Array, Op, Value, constant, dtypes
from ..builder import Builder, filled, ints
from ..rule import rule
from .reductions import BATCH_NORMS, channel_axis

_CONVOLUTIONS = window_names("tosa", "conv", "depthwise", "transposed")
_LAYERS = ("tosa.matmul", *_CONVOLUTIONS)
_DWARFS = 1024
"""An offset this many times larger than a number takes 10 of its bits when the two are added."""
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
    """The size of the largest of the offsets that have been added together."""

    def after(self, bias: Array) -> "_Affine":
        """The change that first adds a bias, and then does this."""
        term = bias * self.scale
        return replace(self, offset=self.offset + term, largest_term=np.maximum(self.largest_term, np.abs(term)))

    def drops_a_rounding(self, weight: Array, channel_axes: tuple[int, ...]) -> bool:
        """Whether offsets cancel that dwarf the layer's sums. The source then rounds those sums, perhaps on purpose."""
        cancels = self.largest_term > _DWARFS * np.abs(self.offset)
        if not cancels.any():
            return False
        others = tuple(axis for axis in range(weight.ndim) if axis not in channel_axes)
        return bool((cancels & (self.largest_term > _DWARFS * np.abs(weight).sum(others).ravel())).any())


def _per_position(x: Value, axis: int, numbers: Value) -> Array | None:
    """A constant's numbers for each position along an axis of x, if it varies along no other."""
    if numbers.data is None or numbers.rank > x.rank:
        return None
    shape = (1,) * (x.rank - numbers.rank) + numbers.shape
    if numbers.size != shape[axis] or numbers.size not in (1, x.shape[axis]):
        return None
    return np.broadcast_to(numbers.data.ravel().astype(np.float64), x.shape[axis])


def _scaled(weight: Value, scale: Array) -> Value | None:
    """A constant weight times a scale. None if a number would leave the normal range, and so lose its digits."""
    if weight.data is None:
        return None
    if (scale == 1).all():
        return weight
    with np.errstate(over="raise", under="raise", invalid="raise"):
        try:
            return constant(weight.data * scale.astype(np.float32))
        except FloatingPointError:
            return None


def _changed_layer(b: Builder, layer: Op, change: _Affine) -> Value | None:
    """A convolution or a matmul with the change inside it. A matmul has no bias, so its offset is still an op."""
    x, weight, *others = layer.inputs
    layout = weight_layout(layer)
    if bias := bias_of(layer):
        if bias.data is None:
            return None
        change = change.after(bias.data)
        others[0] = constant(change.offset, "f32")
    axes = layout.output_axes if layout else (2,)
    scaled = _scaled(weight, change.scale.reshape([size if at in axes else 1 for at, size in enumerate(weight.shape)]))
    if not scaled or change.drops_a_rounding(np.asarray(scaled.data), axes):
        return None
    result = b.like(layer, (x, scaled, *others))
    return b.apply("add", result, change.offset) if not bias and change.offset.any() else result


def _absorbed(b: Builder, x: Value, change: _Affine) -> Value | None:
    """The ops that lead to x, made again with the change inside them. None unless they start with constant weights."""
    names = ("tosa.add", "tosa.reshape", "tosa.slice", "tosa.transpose", *_LAYERS)
    if len(b.looked_at) > _MOST_BETWEEN or not (op := b.source(x, *names, sole_user=True)):
        return None
    inner = op.inputs[0]
    if op.kind == "add":
        bias = _per_position(x, change.axis, op.inputs[1])
        if bias is None or inner.type != x.type:
            return None
        return _absorbed(b, inner, change.after(bias))
    if op.kind == "transpose":
        earlier = _absorbed(b, inner, replace(change, axis=op.attrs["perms"][change.axis]))
        return earlier and b.transpose(earlier, op.attrs["perms"])
    if change.axis != x.rank - 1:
        return None
    if op.name in _LAYERS:
        return _changed_layer(b, op, change)
    if inner.shape[-1:] != x.shape[-1:] or not (earlier := _absorbed(b, inner, replace(change, axis=inner.rank - 1))):
        return None
    return (
        b.reshape(earlier, x.shape) if op.kind == "reshape" else b.slice(earlier, ints(op.inputs[1], "start"), x.shape)
    )


def _moved_into_layer(b: Builder, x: Value, change: _Affine) -> Value | None:
    """x with the change applied, by changing the layer that makes it. None unless x is f32, where one more rounding of
    each weight is harmless."""
    is_tame = np.abs([change.scale, change.offset]).max() < np.finfo(np.float32).max / 2
    is_tame &= np.abs(change.scale).max() <= _LARGEST_SCALE
    if x.dtype != "f32" or b.must_be_exact or not is_tame or not (result := _absorbed(b, x, change)):
        return None
    layer, changes = next(op for op in b.ops if op.name in _LAYERS), []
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
    """(x * w + bias) * scale + offset = x * (w * scale) + (bias * scale + offset). So a batch norm, which is a scale
    and an offset for each channel, moves into the layer before it and costs nothing at run time."""
    x, numbers = op.inputs if op.inputs[0].data is None else op.inputs[::-1]
    is_first = x is op.inputs[0]
    if x.type != op.output.type or not dtypes.is_float(x.dtype) or (op.kind == "RealDiv" and not is_first):
        return None
    for axis in reversed(range(x.rank)):
        if (given := _per_position(x, axis, numbers)) is None:
            continue
        ones, zeros = np.ones_like(given), np.zeros_like(given)
        with np.errstate(divide="ignore"):
            forms = {"Mul": (given, zeros), "RealDiv": (1 / given, zeros)}
        forms["Sub"] = (ones, -given) if is_first else (-ones, given)
        return _moved_into_layer(b, x, _Affine(axis, *forms.get(op.kind, (ones, given))))
    return None


@rule(BATCH_NORMS)
def fold_batch_norm(op: Op, b: Builder) -> list[Value] | None:
    """At inference a batch norm multiplies each channel by gain / sqrt(variance + epsilon), and then adds an offset.
    The layer before it can do both, with other weights and another bias."""
    x, arrays = op.inputs[0], [value.data.astype(np.float64) for value in op.inputs[1:] if value.data is not None]
    if op.attrs.get("is_training", True) or len(arrays) < 4 or any(map(b.graph.use_count, op.outputs[1:])):
        return None
    gain, offset, mean, variance = arrays
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + op.attrs.get("epsilon", 1e-4))
        result = _moved_into_layer(b, x, _Affine(channel_axis(op), scale, offset - mean * scale))
    return [result, *map(filled, op.outputs[1:])] if result else None


@rule("tosa.add", "housekeeping")
def fuse_bias(op: Op, b: Builder) -> Value | None:
    """One number that is added to each channel of a convolution's result becomes its bias, and needs no op."""
    for x, bias in (op.inputs, op.inputs[::-1]):
        if bias.data is None or x.type != op.output.type or not x.rank or bias.size != bias.shape[-1]:
            continue
        reshape = b.source(x, "tosa.reshape", sole_user=True)
        conv = b.source(reshape.inputs[0] if reshape else x, *_CONVOLUTIONS, sole_user=True)
        if not conv or conv.inputs[2].data is None or conv.inputs[2].data.any() or conv.output.shape[-1] != x.shape[-1]:
            continue
        b.say(f"The {bias.size} numbers added after this {conv.kind} become its bias.")
        inputs = (*conv.inputs[:2], constant(bias.data.ravel(), bias.dtype), *conv.inputs[3:])
        return b.as_result(b.like(conv, inputs))
    return None
