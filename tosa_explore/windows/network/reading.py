"""Which elements of its operands an op reads for some elements of its result."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...dialects import Error, Trait, has, is_window, row_of, window_of
from ...dialects.sums import einsum_labels
from ...dialects.windows import POOLS
from ...errors import ConversionError
from ...geometry import Axis
from ...ir import Array, Op, Type, Value, constant
from ...runtime import execute_op

_ALONG_THE_LAST_AXIS = (Error.SOFTMAX, Error.LOG_SOFTMAX, Error.NORMALIZED, Error.LOCAL_NORM)
_ACROSS_ANY_AXIS = (Error.SUM, Error.PRODUCT, Error.RECURRENT, Error.FOURIER, Error.UNKNOWN)
_TAPS = 4  # the most cells along an axis that a resize blends


class Read(NamedTuple):
    masks: dict[Value, Array]
    padding: float = 0
    """The share of the cells under its windows that are padding."""
    is_bound: bool = False
    """Whether an operand is marked whole only because nothing finer is known."""


def _along(mask: Array, dimension: int, axis: Axis, backwards: bool) -> Array:
    """From the outputs to the padded cells that they read. For a transposed convolution, to its inputs."""
    mask = np.moveaxis(mask, dimension, 0)
    if not backwards:
        axis = axis.absorbed(axis.before, axis.after)
    found = np.zeros((axis.out if backwards else axis.size, *mask.shape[1:]), bool)
    for outputs, cells in map(axis.reach, range(axis.kernel)):
        found[outputs if backwards else cells] |= mask[cells if backwards else outputs]
    return np.moveaxis(found, 0, dimension)


def _of_window(op: Op, mask: Array) -> Read:
    """Channels are not told apart."""
    window = window_of(op)
    data, backwards = op.inputs[window.operand], window.kind == "transposed"
    channel = 1 if window.channels_first else -1
    padded = mask.any(channel)
    for dimension, axis in enumerate(window.axes, 1):
        padded = _along(padded, dimension, axis, backwards)
    real = padded if backwards else padded[:, *(slice(axis.before, axis.before + axis.size) for axis in window.axes)]
    masks = {data: np.broadcast_to(np.expand_dims(real, channel), data.shape)}
    if window.kind not in POOLS and op.inputs[1].data is None:
        masks[op.inputs[1]] = np.ones(op.inputs[1].shape, bool)
    return Read(masks, 1 - real.sum() / padded.sum() if padded.any() else 0)


def _on(op: Op, swapped: dict[Value, Array], dtype: str, shapes: list[tuple[int, ...]]) -> list[Array]:
    inputs = tuple(constant(swapped[value], dtype) if value in swapped else value for value in op.inputs)
    outputs = tuple(Value(Type(shape, dtype)) for shape in shapes)
    return execute_op(replace(op, inputs=inputs, outputs=outputs), [value.data for value in inputs])


def _of_movement(op: Op, masks: dict[Value, Array], read: list[Value]) -> Read:
    """The op itself says where each element goes, when it is run on their numbers. Padding gets 0."""
    starts = dict(zip(read, np.cumsum([1, *(value.size for value in read)]).tolist()))
    numbered = {value: np.arange(start, start + value.size).reshape(value.shape) for value, start in starts.items()}
    fills = (value for value in op.inputs if value.dtype == op.output.dtype and value.dtype not in ("i32", "i64"))
    moved = _on(
        op, {value: np.zeros(value.shape) for value in fills} | numbered, "i32", [each.shape for each in op.outputs]
    )
    wanted = np.concatenate([numbers[masks[value]] for value, numbers in zip(op.outputs, moved) if value in masks])
    hit = np.zeros(1 + sum(value.size for value in read), bool)
    hit[wanted] = True
    found = {value: hit[start : start + value.size].reshape(value.shape) for value, start in starts.items()}
    return Read(found, float(np.mean(wanted == 0)) if wanted.size else 0)


def _blended(op: Op, dimension: int) -> Array:
    """[outputs, cells] along one axis of a resize. Neighbouring cells are told apart by their remainders."""
    x = op.inputs[0]
    cells = np.arange(x.shape[dimension])
    probes = np.stack([*(cells % _TAPS == remainder for remainder in range(_TAPS)), cells], -1)
    probes = np.broadcast_to(np.expand_dims(probes, 2 - dimension), (x.shape[0], *x.shape[1:3], _TAPS + 1))
    [resized] = _on(op, {x: probes}, "f32", [(*op.output.shape[:3], _TAPS + 1)])
    line = resized[0].take(0, 2 - dimension)
    return np.asarray((line[:, cells % _TAPS] != 0) & (np.abs(cells - line[:, -1:]) < _TAPS / 2))


def _of_resize(op: Op, mask: Array) -> Array:
    spatial = mask.any(-1).astype(np.float32)
    found = _blended(op, 1).T.astype(np.float32) @ spatial @ _blended(op, 2).astype(np.float32) > 0
    return np.broadcast_to(found[..., None], op.inputs[0].shape)


def _of_einsum(op: Op, mask: Array, value: Value) -> Array:
    """It reads the whole of each axis that its result lacks."""
    operands, result = einsum_labels(op)
    found = np.zeros(value.shape, bool)
    for labels in (labels for labels, operand in zip(operands, op.inputs) if operand is value):
        kept = mask
        for axis, label in enumerate(result):
            if label not in labels or value.shape[labels.index(label)] == 1:
                kept = np.asarray(kept.any(axis, keepdims=True))
        order = sorted(range(mask.ndim), key=lambda axis: labels.index(result[axis]) if result[axis] in labels else -1)
        shape = [
            kept.shape[result.index(label)] if label in result and labels.index(label) == axis else 1
            for axis, label in enumerate(labels)
        ]
        found |= kept.transpose(order).reshape(shape)
    return found


def _dropped_axes(op: Op, value: Value) -> tuple[int, ...]:
    """Those that a reduction's second operand names, if its result lacks them."""
    if len(op.inputs) != 2 or (named := op.inputs[1].data) is None or named.dtype.kind != "i" or named.ndim > 1:
        return ()
    axes = tuple(axis for axis in range(value.rank) if axis in named or axis - value.rank in named)
    left = tuple(size for axis, size in enumerate(value.shape) if axis not in axes)
    return axes if left == op.output.shape else ()


def _is_elementwise(op: Op) -> bool:
    if has(op, Trait.ADDS) or op.kind.lower().startswith("select"):
        return True
    return row_of(op).error not in _ACROSS_ANY_AXIS and not has(op, Trait.MOVES) and not op.attrs.get("is_training")


def _of_arithmetic(op: Op, mask: Array, value: Value) -> Array | None:
    """None where nothing finer than all of the operand is known."""
    row, shape = row_of(op), value.shape
    if not mask.any():
        return np.zeros(shape, bool)
    if op.kind == "Einsum":
        return _of_einsum(op, mask, value)
    is_product = row.terms is not None and len(op.inputs) > 1 and op.inputs[1].rank > 1 and not has(op, Trait.ADDS)
    is_by_rows = is_product and op.inputs[1] is not value and not (op.attrs.get("transpose_a") or op.attrs.get("adj_x"))
    mixes_last_axis = row.error in _ALONG_THE_LAST_AXIS or has(op, Trait.SORTS)
    if ((is_by_rows and op.inputs[0] is value) or mixes_last_axis) and shape[:-1] == mask.shape[:-1]:
        return np.broadcast_to(mask.any(-1, keepdims=True), shape)
    if is_product:
        return None
    if axes := _dropped_axes(op, value):
        return np.broadcast_to(np.expand_dims(mask, axes), shape)
    if (
        mask.size < value.size
        and mask.ndim == value.rank
        and all(new in (1, old) for new, old in zip(mask.shape, shape))
    ):
        return np.broadcast_to(mask, shape)
    full = (1,) * (mask.ndim - value.rank) + shape
    if _is_elementwise(op) and len(full) == mask.ndim and all(old in (1, new) for new, old in zip(mask.shape, full)):
        return np.asarray(mask.any(tuple(axis for axis, size in enumerate(full) if size == 1))).reshape(shape)
    return None


def read_by(op: Op, masks: dict[Value, Array]) -> Read:
    """`masks` marks elements of the op's results."""
    read = [value for value in dict.fromkeys(op.inputs) if value.data is None]
    mask = next(masks[value] for value in op.outputs if value in masks)
    if is_window(op):
        return _of_window(op, mask)
    with suppress(ConversionError):  # it has no kernel for these stand-ins
        if op.kind.lower().startswith("resize") and read == [op.inputs[0]]:
            return Read({op.inputs[0]: _of_resize(op, mask)})
        if has(op, Trait.MOVES) and all(value.dtype == op.output.dtype for value in read):
            return _of_movement(op, masks, read)
    known = {value: found for value in read if (found := _of_arithmetic(op, mask, value)) is not None}
    whole = {value: np.broadcast_to(True, value.shape) for value in read if value not in known}
    return Read(known | whole, is_bound=bool(whole))
