"""Asks TensorFlow for an op's result types or its values."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..ir import Array, Op, Type, TypeName, dtypes, window_of
from ..ir.windows import KINDS, MalformedWindow, is_window, misfit
from .library import op_def, plain_message, tensorflow, tf_dtype
from .purity import SHAPE_QUERIES, is_pure

_WIDENED = frozenset(
    """
    AddN AvgPool3DGrad AvgPoolGrad BatchMatMul BatchMatMulV2 Einsum Elu LogSoftmax MatMul Mean Prod ScatterNd Selu
    Sigmoid Softmax Softplus Sum
    """.split()
)


class Rejected(Exception):
    """TensorFlow cannot or must not run this op. The message says why."""


@cache
def _renamed(kind: str) -> dict[str, str]:
    """Python's names for the few arguments that it does not call as the op's definition does, such as `axis`."""
    definition = op_def(kind)
    parameters = inspect.signature(getattr(tensorflow().raw_ops, kind)).parameters
    own = [arg.name for arg in definition.input_arg] + [
        attr.name for attr in definition.attr if attr.type == "list(int)"
    ]
    known = {*own, *(attr.name for attr in definition.attr)}
    return dict(
        zip((name for name in own if name not in parameters), (name for name in parameters if name not in known))
    )


def _call(op: Op, tensors: Sequence[Any]) -> list[Any]:
    """Call the raw op. Attributes that follow from the operands or the results are not stored, so derive them."""
    tf, definition = tensorflow(), op_def(op.kind)
    arguments: dict[str, Any] = {}
    implied = set()
    lists = sum(bool(arg.number_attr or arg.type_list_attr) for arg in definition.input_arg)
    length = (len(tensors) - len(definition.input_arg) + lists) // max(lists, 1)
    rest = list(tensors)
    for arg in definition.input_arg:
        if arg.number_attr or arg.type_list_attr:
            arguments[arg.name], rest = rest[:length], rest[length:]
        else:
            arguments[arg.name], *rest = rest
        implied |= {arg.type_attr, arg.number_attr, arg.type_list_attr}
    for attr in definition.attr:
        if attr.name in op.attrs and attr.name not in implied:
            value = op.attrs[attr.name]
            arguments[attr.name] = tf_dtype(value) if isinstance(value, TypeName) else value
    for arg, value in zip(definition.output_arg, op.outputs):
        if arg.type_attr and arg.type_attr not in implied:
            arguments[arg.type_attr] = tf_dtype(value.dtype)
        if arg.number_attr and arg.number_attr not in implied:
            arguments[arg.number_attr] = len(op.outputs)
    renamed = _renamed(op.kind)
    results = getattr(tf.raw_ops, op.kind)(**{renamed.get(name, name): each for name, each in arguments.items()})
    return list(results) if isinstance(results, list | tuple) else [results]


def infer(op: Op, known: Sequence[Array | None]) -> list[Type]:
    """The result types by TensorFlow's shape functions, given the inputs whose values are `known`. Runs nothing."""
    tf = tensorflow()
    if op_def(op.kind) is None or not hasattr(tf.raw_ops, op.kind):
        raise Rejected("TensorFlow does not know this op.")
    try:
        with tf.Graph().as_default():
            tensors = [
                tf.raw_ops.Placeholder(dtype=tf_dtype(value.dtype), shape=value.type.dims)
                if data is None
                else tf.constant(data)
                for value, data in zip(op.inputs, known)
            ]
            shapes = [result.shape for result in _call(op, tensors)]
    except (ValueError, TypeError, OverflowError, tf.errors.OpError) as error:
        raise Rejected(plain_message(error)) from error
    dims = [None if shape.rank is None else tuple(shape.as_list()) for shape in shapes]
    return [Type(shape, value.dtype) for shape, value in zip(dims, op.outputs)]


def _kernel_fault(op: Op) -> str | None:
    """Why the stock CPU kernel is no sound reference for this op, if it is not."""
    if op.kind in ("AvgPoolGrad", "AvgPool3DGrad"):
        return "it has the forward pool's faults"
    if op.kind == "RealDiv" and not dtypes.is_float(op.output.dtype):
        return "it takes no integers"
    if not is_window(op):
        return None
    window = window_of(op)
    dilated = max(window.each("dilation")) > 1
    if window.channels_first:
        return "it refuses channels-first data"
    if len(window.axes) == 3 and op.attrs["padding"] == "SAME" and min(window.each("same_padding")) <= -2:
        return "it shifts 3-D SAME windows when the stride exceeds the kernel, against the documented rule"
    if dilated and (window.kind != "conv" or len(window.axes) == 3):
        return "it refuses this dilation"
    if window.kind == "depthwise" and len(set(window.each("stride"))) > 1:
        return "it refuses unequal strides"
    if window.kind in ("conv", "transposed"):
        channels = (op.output if window.kind == "transposed" else op.inputs[0]).shape[-1]
        if channels != op.inputs[1].shape[-2]:
            return "it refuses groups"
    return None


def _widens(op: Op) -> bool:
    return (op.name in KINDS or op.kind in _WIDENED) and op.output.dtype in dtypes.HALVES


def _transposes(op: Op) -> bool:
    """XLA has no pools with explicit pads, so a channels-first one has no kernel at all."""
    return op.name == "tf.MaxPool" and op.attrs["padding"] == "EXPLICIT" and window_of(op).channels_first


def _rounds_integers(op: Op) -> bool:
    return op.kind == "Round" and not dtypes.is_float(op.output.dtype)


def route(op: Op) -> str:
    """How `evaluate` gets this op's reference, or "" for TensorFlow's ordinary CPU kernel."""
    parts = []
    if fault := _kernel_fault(op):
        parts.append(f"{'between transposes' if _transposes(op) else 'through XLA'}, not the stock kernel: {fault}")
    if _widens(op):
        parts.append(f"in f32, rounded once: the stock {op.output.dtype} kernels round as they go, or are missing")
    if _rounds_integers(op):
        parts.append("as tf.round does, not with the stock kernel, which takes every integer to 0")
    return "; ".join(parts)


def _run(op: Op, tensors: list[Any]) -> list[Any]:
    tf = tensorflow()
    if _rounds_integers(op):
        return [tf.round(tensors[0])]
    if _transposes(op):
        window = window_of(op)
        last = {
            "ksize": (1, *window.each("kernel"), 1),
            "strides": (1, *window.each("stride"), 1),
            "explicit_paddings": (0, 0, *window.pads, 0, 0),
            "data_format": "NHWC",
        }
        [result] = _call(replace(op, attrs={**op.attrs, **last}), [tf.transpose(tensors[0], (0, 2, 3, 1))])
        return [tf.transpose(result, (0, 3, 1, 2))]
    if _kernel_fault(op):
        compiled = tf.function(lambda *operands: _call(op, operands), jit_compile=True, autograph=False)
        return list(compiled.get_concrete_function(*tensors)(*tensors))
    return _call(op, tensors)


def _check_runnable(op: Op) -> None:
    if not is_pure(op):
        raise Rejected("It is not on the list of ops known to have no side effects, so it is never run.")
    if not all(value.type.static and dtypes.is_numeric(value.dtype) for value in (*op.inputs, *op.outputs)):
        raise Rejected("Its operands are not all numbers of a known shape.")
    if op.kind not in SHAPE_QUERIES and any(value.too_large for value in (*op.inputs, *op.outputs)):
        raise Rejected("One of its tensors exceeds the limit of 2 GiB.")
    if is_window(op):
        try:
            problem = misfit(window_of(op))  # some kernels abort the process on such a window
        except MalformedWindow as error:
            problem = str(error)
        if problem:
            raise Rejected(problem)


def evaluate(op: Op, arrays: Sequence[Array]) -> list[Array]:
    """Run a pure op in TensorFlow on the CPU, by the `route` that is sound for it."""
    _check_runnable(op)
    tf = tensorflow()
    if op.kind in SHAPE_QUERIES - {"ZerosLike", "OnesLike"}:  # the same answer, without holding the tensor
        return [_shape_query(op.kind, array).astype(dtypes.to_numpy(op.output.dtype)) for array in arrays]
    wide = _widens(op)
    try:
        with tf.init_scope(), tf.device("/CPU:0"):
            tensors = [tf.convert_to_tensor(array) for array in arrays]
            if wide:
                tensors = [tf.cast(each, tf.float32) if each.dtype.is_floating else each for each in tensors]
            results = _run(op, tensors)
            if wide:
                results = [tf.cast(result, tf_dtype(op.output.dtype)) for result in results]
            return [np.asarray(result.numpy()) for result in results]
    except (ValueError, TypeError, OverflowError, tf.errors.OpError) as error:
        raise Rejected(plain_message(error)) from error


def _shape_query(kind: str, array: Array) -> Array:
    return np.asarray({"Size": array.size, "Rank": array.ndim}.get(kind, array.shape))
