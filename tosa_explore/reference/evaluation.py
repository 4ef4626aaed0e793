"""Runs an op in TensorFlow or LiteRT, by a route that is sound for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..dialects import MalformedWindow, Trait, has, has_reference, is_window, row_of, window_of
from ..dialects.windows import misfit
from ..ir import Array, Op, Type, Value, dtypes
from . import lite_routes
from .calls import Rejected, call_raw
from .internals import eager_tensor
from .library import plain_message, tensorflow, tf_dtype

_LARGEST_BOX = 2.0**95  # twice this, times any image's size, is finite


def _kernel_fault(op: Op) -> str | None:
    """Why the stock CPU kernel is no sound reference for this op, if it is not."""
    if fault := row_of(op).kernel_fault:
        return fault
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
    return has(op, Trait.WIDENED) and op.output.dtype in dtypes.HALVES


def _transposes(op: Op) -> bool:
    """XLA has no pools with explicit pads, so a channels-first one has no kernel at all."""
    return op.name == "tf.MaxPool" and op.attrs["padding"] == "EXPLICIT" and window_of(op).channels_first


def _rounds_integers(op: Op) -> bool:
    return op.kind == "Round" and not dtypes.is_float(op.output.dtype)


def route(op: Op, arrays: Sequence[Array]) -> str:
    """How `evaluate` gets this op's reference, or "" for TensorFlow's ordinary CPU kernel."""
    if op.dialect == "tfl":
        return lite_routes.route(op, arrays)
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
        [result] = call_raw(replace(op, attrs={**op.attrs, **last}), [tf.transpose(tensors[0], (0, 2, 3, 1))])
        return [tf.transpose(result, (0, 3, 1, 2))]
    if _kernel_fault(op):
        compiled = tf.function(lambda *operands: call_raw(op, operands), jit_compile=True, autograph=False)
        return list(compiled.get_concrete_function(*tensors)(*tensors))
    return call_raw(op, tensors)


def _check_runnable(op: Op) -> None:
    if not has_reference(op):
        raise Rejected("It is not known to have no side effects, so it is never run.")
    if not all(value.type.static and dtypes.is_numeric(value.dtype) for value in (*op.inputs, *op.outputs)):
        raise Rejected("Its operands are not all numbers of a known shape.")
    if not has(op, Trait.READS_SHAPE) and any(value.too_large for value in (*op.inputs, *op.outputs)):
        raise Rejected("One of its tensors exceeds the limit of 2 GiB.")
    if is_window(op):
        try:
            problem = misfit(window_of(op))  # some kernels abort the process on such a window
        except MalformedWindow as error:
            problem = str(error)
        if problem:
            raise Rejected(problem)


def evaluate(op: Op, arrays: Sequence[Array]) -> list[Array]:
    """Run a pure op in TensorFlow or LiteRT on the CPU, by the `route` that is sound for it."""
    _check_runnable(op)
    if has(op, Trait.READS_SHAPE) and not has(op, Trait.REPEATS):  # the same answer, without holding the tensor
        return [_shape_query(op.kind, array).astype(dtypes.to_numpy(op.output.dtype)) for array in arrays]
    if op.dialect == "tfl":
        return lite_routes.evaluate(op, arrays)
    if op.kind == "CropAndResize" and np.any(np.abs(arrays[1]) > _LARGEST_BOX):
        raise Rejected("A box is so large that its positions can overflow, which crashes TensorFlow's kernel.")
    tf, wide = tensorflow(), _widens(op)
    try:
        with tf.init_scope(), tf.device("/CPU:0"):
            tensors = [eager_tensor(array) for array in arrays]
            if wide:
                tensors = [tf.cast(each, tf.float32) if each.dtype.is_floating else each for each in tensors]
            results = _run(replace(op, outputs=(Value(Type(op.output.shape, "f32")),)) if wide else op, tensors)
            if wide:
                results = [tf.cast(result, tf_dtype(op.output.dtype)) for result in results]
            return [_shared(result) for result in results]
    except (ValueError, TypeError, OverflowError, tf.errors.OpError) as error:
        raise Rejected(plain_message(error)) from error


def _shared(tensor: Any) -> Array:
    """An f32 tensor is not copied, so its array cannot be written to."""
    return np.asarray(memoryview(tensor) if tensor.dtype.name == "float32" else tensor.numpy())


def _shape_query(kind: str, array: Array) -> Array:
    return np.asarray({"size": array.size, "rank": array.ndim}.get(kind.lower(), array.shape))
