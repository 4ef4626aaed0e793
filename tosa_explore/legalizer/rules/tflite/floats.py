"""A `tfl` op that is not quantized becomes the TensorFlow ops that it was made from."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ....dialects import lite_row, window_names
from ....dialects.tfl.row import is_absent
from ....dialects.tfl.table import MEDIAPIPE_TRANSPOSED, ROWS, stored_weights
from ....ir import Op, Type, Value, constant, dtypes
from ...builder import Builder
from ...rule import Decline, rule
from ..layout import window
from .declaring import float_rule, note_kernel_fault

ACTIVATIONS = {"NONE": (-math.inf, math.inf), "RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
_NOT_TENSORFLOWS = ("fused_activation_function", "pot_scale_int16", "asymmetric_quantize_inputs", "values_count")


def activation_range(op: Op) -> tuple[float, float]:
    name = op.attrs.get("fused_activation_function", "NONE")
    if name not in ACTIVATIONS:
        raise Decline(f"TFLite's kernel does not apply a fused {name}, so the op has no one meaning.")
    return ACTIVATIONS[name]


def _limited(b: Builder, x: Value, low: float, high: float) -> Value:
    if (low, high) == ACTIVATIONS["NONE"]:
        return x
    if low == 0 and high in (6, math.inf):
        return b.tf("Relu6" if high == 6 else "Relu", x)
    if not dtypes.is_float(x.dtype):
        return b.tf("ClipByValue", x, low, high)
    return b.tosa("clamp", x, min_val=float(low), max_val=float(high), nan_mode="PROPAGATE")


def bias_of(op: Op, index: int) -> Value | None:
    return op.inputs[index] if index < len(op.inputs) and not is_absent(op.inputs[index]) else None


def _finished(b: Builder, x: Value, bias: Value | None = None) -> Value:
    """With the bias and the activation that TFLite fused into the op."""
    if bias:
        x = b.tf("BiasAdd", x, bias)
    return _limited(b, x, *activation_range(b.root))


def _tensorflow_form(op: Op, operands: Sequence[Value]) -> tuple[str, Sequence[Value], dict[str, Any]]:
    """The kind, the operands and the attributes of the one TensorFlow op that does the same."""
    attrs = {key: value for key, value in op.attrs.items() if key not in _NOT_TENSORFLOWS}
    if op.kind == "reshape":
        return "Reshape", [operands[0], constant(op.output.shape, "i32")], {}
    if op.kind == "concatenation":
        return "ConcatV2", [*operands, constant(attrs["axis"], "i32")], {}
    if op.kind == "gather":
        return "GatherV2", [*operands, constant(attrs["axis"], "i32")], {"batch_dims": attrs.get("batch_dims", 0)}
    if op.kind == "embedding_lookup":
        return "Gather", operands[::-1], {}
    if op.kind == "densify":
        return "Identity", operands, {}
    if attrs.pop("offset", False):
        raise Decline("Its ends are offsets from its starts, which is not supported.")
    return lite_row(op).twin, operands, attrs


def as_one_op(op: Op, operands: Sequence[Value], b: Builder, codes: bool = False) -> list[Value]:
    """With `codes`, a uint8 result is held as int8."""
    kind, inputs, attrs = _tensorflow_form(op, operands)
    results = [Value(Type(each.shape, "i8" if codes and each.dtype == "ui8" else each.dtype)) for each in op.outputs]
    b.ops.append(op.derived(f"tf.{kind}", inputs, results, attrs))
    return results


@rule([f"tfl.{kind}" for kind, row in ROWS.items() if row.weights], "quantization", early=True)
def dequantize_weights(op: Op, b: Builder) -> Value | None:
    """Dynamic-range quantization stores a float layer's weights as int8, and TFLite quantizes the activations as it
    runs. TOSA's scales are fixed beforehand, so the layer works in floats, on the weights that those stand for."""
    if not (stored := stored_weights(op)):
        return None
    first = next(iter(stored.values()))
    b.say(f"The {first.type} weight has {first.type.quantization}.")
    note_kernel_fault(op, b)
    floats = {old: b.add("tfl.dequantize", [codes], Type(old.shape, op.output.dtype)) for old, codes in stored.items()}
    return b.like(op, [floats.get(value, value) for value in op.inputs], op.output.shape)


@float_rule("real imag")
def take_part_of_real(op: Op, b: Builder) -> Value | None:
    """A real number is its own real part, and its imaginary part is zero."""
    x = op.inputs[0]
    if not dtypes.is_float(x.dtype):
        return None
    return x if op.kind == "real" else b.zeros(x.shape, x.dtype)


@float_rule("floor_div")
def floor_the_true_quotient(op: Op, b: Builder) -> Value | None:
    """TFLite divides in f64 before it takes the floor, so its 0.9 // 0.1 is 8 where TensorFlow's is 9. They differ when
    the f32 quotient has been rounded up to a whole number, which shows as a remainder that is nearly the divisor."""
    if not dtypes.is_float(op.output.dtype):
        return None
    x, y = op.inputs
    quotient = b.tf("RealDiv", x, y)
    floor, rest = b.apply("floor", quotient), b.apply("abs", b.tf("FloorMod", x, y))
    nearly_divisor = b.apply("greater", rest, b.apply("mul", b.apply("abs", y), 0.5))
    is_whole = b.apply(
        "logical_and", b.apply("equal", quotient, floor), b.apply("greater", 2**24, b.apply("abs", floor))
    )
    return b.where(b.apply("logical_and", is_whole, nearly_divisor), b.apply("sub", floor, 1), floor)


@float_rule(
    [
        *(kind for kind, row in ROWS.items() if row.twin),
        "concatenation",
        "densify",
        "embedding_lookup",
        "gather",
        "reshape",
    ]
)
def as_tensorflow(op: Op, b: Builder) -> list[Value]:
    """TFLite's op is one of TensorFlow's under another name, perhaps with an activation fused into it."""
    return [_finished(b, result) for result in as_one_op(op, op.inputs, b)]


@float_rule(window_names("tfl"))
def as_tensorflow_window(op: Op, b: Builder) -> Value:
    """TFLite has TensorFlow's windows. It puts the output channels of a 2-D weight first, and fuses the bias and the
    activation into the op."""
    found, shape = window(op), op.output.shape
    x, rank = op.inputs[found.operand], len(found.axes)
    attrs: dict[str, Any] = {"padding": op.attrs["padding"], "strides": (1, *found.each("stride"), 1)}
    if found.kind in ("max", "avg"):
        kind = "MaxPool" if found.kind == "max" else "AvgPool"
        return _finished(b, b.tf(kind, x, shape=shape, ksize=(1, *found.each("kernel"), 1), **attrs))
    weight, attrs["dilations"] = op.inputs[1], (1, *found.each("dilation"), 1)
    if found.kind == "depthwise":
        weight = b.reshape(weight, (*weight.shape[1:3], x.shape[-1], -1))
        return _finished(b, b.tf("DepthwiseConv2dNative", x, weight, shape=shape, **attrs), bias_of(op, 2))
    if found.kind == "conv":
        weight = b.transpose(weight, (1, 2, 3, 0)) if rank == 2 else weight
        return _finished(b, b.tf(f"Conv{rank}D", x, weight, shape=shape, **attrs), bias_of(op, 2))
    weight = b.transpose(weight, (1, 2, 0, 3)) if rank == 2 else weight
    kind = "Conv2DBackpropInput" if rank == 2 else "Conv3DBackpropInputV2"
    spread = b.tf(kind, constant(shape, "i32"), weight, x, shape=shape, dtype=x.dtype, **attrs)
    return _finished(b, spread, bias_of(op, 2 if op.kind == MEDIAPIPE_TRANSPOSED else 3))


def dense(b: Builder, x: Value, weight: Value) -> Value:
    """`weight` has a row for each output."""
    rows = b.reshape(x, (-1, weight.shape[1]))
    return b.tf("MatMul", rows, weight, shape=(rows.shape[0], weight.shape[0]), transpose_b=True)


def check_weights_format(op: Op) -> None:
    if op.attrs.get("weights_format", "DEFAULT") != "DEFAULT":
        raise Decline(f"Its weights are stored as {op.attrs['weights_format']}, which is not supported.")


@float_rule("fully_connected")
def as_matrix_product(op: Op, b: Builder) -> Value:
    """A fully connected layer cuts its input into rows, and multiplies them by the transposed weight."""
    check_weights_format(op)
    return b.reshape(_finished(b, dense(b, *op.inputs[:2]), bias_of(op, 2)), op.output.shape)


def _gelu(b: Builder, x: Value) -> Value:
    half = b.tf("Mul", x, 0.5)
    if not b.root.attrs.get("approximate"):
        return b.tf("Mul", half, b.tf("Erfc", b.tf("Mul", x, -math.sqrt(0.5))))
    cubic = b.tf("Mul", x, b.tf("AddV2", b.tf("Mul", b.tf("Square", x), 0.044715), 1))
    return b.tf("Mul", half, b.tf("AddV2", b.tf("Tanh", b.tf("Mul", cubic, math.sqrt(2 / math.pi))), 1))


def _unit_length(b: Builder, x: Value) -> Value:
    squares = b.tf("Sum", b.tf("Square", x), constant([-1], "i32"), shape=(*x.shape[:-1], 1), keep_dims=True)
    return _finished(b, b.tf("RealDiv", x, b.tf("Maximum", b.tf("Sqrt", squares), 1e-6)))


def _softmax(b: Builder, x: Value) -> Value:
    beta = b.root.attrs.get("beta", 1)
    if beta != 1:  # the maximum goes first, so that the product's rounding is that of a small number
        largest = b.tf("Max", x, constant([-1], "i32"), shape=(*x.shape[:-1], 1), keep_dims=True)
        x = b.tf("Mul", b.tf("Sub", x, largest), beta)
    return b.tf("Softmax", x)


def _fake_quant(b: Builder, x: Value) -> Value:
    return b.tf("FakeQuantWithMinMaxArgs", x, **b.root.attrs)


def _l2_pool(b: Builder, x: Value) -> Value:
    plain = {**b.root.attrs, "fused_activation_function": "NONE"}
    return _finished(b, b.tf("Sqrt", b.add("tfl.average_pool_2d", [b.tf("Square", x)], b.root.output.type, **plain)))


def _local_response_norm(b: Builder, x: Value) -> Value:
    attrs = dict(b.root.attrs)
    return b.tf("LRN", x, depth_radius=attrs.pop("radius"), **attrs)


_FORMULAS: dict[str, tuple[str, Callable[..., Value]]] = {
    "fake_quant": ("TensorFlow's FakeQuantWithMinMaxArgs", _fake_quant),
    "gelu": ("x times the normal distribution up to x", _gelu),
    "hard_swish": (
        "x * relu6(x + 3) / 6",
        lambda b, x: b.tf("RealDiv", b.tf("Mul", x, b.tf("Relu6", b.tf("AddV2", x, 3))), 6),
    ),
    "l2_normalization": ("x / max(length of x, 1e-6)", _unit_length),
    "l2_pool_2d": ("the root of an average pool of x * x", _l2_pool),
    "local_response_normalization": ("TensorFlow's LRN", _local_response_norm),
    "prelu": (
        "x from 0 up, and alpha * x below",
        lambda b, x, alpha: b.where(b.apply("greater_equal", x, 0), x, b.apply("mul", x, alpha)),
    ),
    "relu_0_to_1": ("x, clamped from 0 to 1", lambda b, x: _limited(b, x, 0, 1)),
    "relu_n1_to_1": ("x, clamped from -1 to 1", lambda b, x: _limited(b, x, -1, 1)),
    "softmax": ("the softmax of beta * x", _softmax),
}


@float_rule(_FORMULAS, "lowering")
def spell_out_function(op: Op, b: Builder) -> Value:
    """TFLite has this function as one op, and TensorFlow writes it as a few."""
    words, formula = _FORMULAS[op.kind]
    b.say(f"{op.kind} of {op.inputs[0].type} is {words}.")
    return formula(b, *op.inputs)
