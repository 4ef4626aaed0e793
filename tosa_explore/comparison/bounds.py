"""How far two correct implementations of an op may differ, element by element.

A bound follows from the reference op and its operands alone, so a wrong conversion cannot loosen its own test.
`u` is the relative error of one rounding. Each side may make it, hence the factors of 2.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..ir import Array, Op, Type, Value, constant, dtypes, window_of
from ..ir.current import as_current
from ..ir.windows import KINDS, is_window
from ..legalizer.rules.products import einsum_labels
from ..oracle.purity import MOVEMENT, SHAPE_QUERIES
from ..runtime import run_op
from ..runtime.devices import CPU
from .measure import scale

Bound = Array | None
"""None means that the values must be equal."""


def _kinds(tf: str, tosa: str = "") -> set[str]:
    return {f"tf.{kind}" for kind in tf.split()} | {f"tosa.{kind}" for kind in tosa.split()}


MAXIMA = {name for name, kind in KINDS.items() if kind == "max"}
_SELECTING = MAXIMA | _kinds(
    " ".join(MOVEMENT) + " Max Min",
    "concat gather identity pad reduce_max reduce_min reshape reverse select slice tile transpose",
)
_EXACT = _kinds(
    " ".join(SHAPE_QUERIES)
    + " Abs Cast Ceil ClipByValue Floor Maximum Minimum Neg Relu Relu6 Rint Round Sign FloorDiv FloorMod",
    "abs cast ceil clamp floor maximum minimum negate",
)
_ROUNDINGS = {
    **dict.fromkeys(_kinds("Add AddV2 BiasAdd Mul Square Sub", "add mul sub"), 2),
    **dict.fromkeys(_kinds("Div DivNoNan Inv LeakyRelu RealDiv Reciprocal", "reciprocal"), 4),
}
_APPROXIMATED = 16  # roundings in f32, for functions such as exp that libraries approximate by polynomials
_SPREAD = 4  # times the square root of a sum's length; a rounding's standard deviation is at most 0.58 u
_LONGEST_RUN = 1 << 17  # terms that a kernel may be expected to add one after the other
_ABSOLUTE = _kinds("Cos Elu Erf Erfc Expm1 Log Log1p Selu Sigmoid Sin Softplus Tanh", "cos erf log sigmoid sin tanh")
"""Functions whose error does not shrink with a result near zero."""


def unit(dtype: str) -> float:
    return 2.0 ** -(dtypes.FRACTION_BITS[dtype] + 1)


_U32 = unit("f32")


def _size(array: Array) -> Array:
    return np.asarray(np.abs(array.astype(np.float32, copy=False)))


def _on(op: Op, arrays: Sequence[Array], stand_ins: Sequence[Array | None]) -> list[Array]:
    """The op in f32, with each float operand swapped for its stand-in, or for zeros."""
    inputs = [
        constant(np.broadcast_to(np.float32(0), value.shape) if swap is None else swap, "f32")
        if dtypes.is_float(value.dtype)
        else constant(array, value.dtype)
        for value, array, swap in zip(op.inputs, arrays, stand_ins)
    ]
    outputs = tuple(Value(Type(value.shape, "f32")) for value in op.outputs)
    attrs = {**op.attrs, "acc_type": "f32"} if "acc_type" in op.attrs else op.attrs
    return run_op(replace(op, inputs=tuple(inputs), outputs=outputs, attrs=attrs), lambda value: None, CPU)


def terms(op: Op) -> int | None:
    """How many terms each result sums, or None for an op that is no sum."""
    kind = KINDS.get(op.name)
    if kind in ("avg", "depthwise"):
        return math.prod(window_of(op).each("kernel"))
    if kind in ("conv", "transposed"):
        weight = op.inputs[1]
        return weight.size // op.output.shape[1 if window_of(op).channels_first else -1] + 1
    if op.name in _kinds("Sum Mean", "reduce_sum"):
        return op.inputs[0].size // max(op.output.size, 1)
    if op.name in _kinds("MatMul BatchMatMul BatchMatMulV2", "matmul"):
        return op.inputs[0].shape[-2 if op.attrs.get("transpose_a") or op.attrs.get("adj_x") else -1]
    if op.name == "tf.Einsum":
        labels, result = einsum_labels(op)
        sizes = {label: size for own, x in zip(labels, op.inputs) for label, size in zip(own, x.shape)}
        return math.prod(size for label, size in sizes.items() if label not in result)
    return len(op.inputs) if op.name == "tf.AddN" else None


def _sum_bound(op: Op, count: int, arrays: Sequence[Array], errors: Sequence[Bound], result: Array) -> Array:
    """Summing n terms in f32, in any order, is off by at most n roundings of the sum of their sizes.

    For a long sum that worst case exceeds the result, and nothing could fail it. Roundings of mixed sign add up as
    the square root of n. They add up as n only while the sum drifts one way, and then the result is as large as that.
    """
    u = unit(op.output.dtype)
    sizes = [_size(array) if dtypes.is_float(value.dtype) else None for value, array in zip(op.inputs, arrays)]
    total = _on(op, arrays, sizes)[0]
    bound = np.asarray(_size(result) * np.float32(2 * min(count, _LONGEST_RUN) * _U32))
    bound += total * np.float32(2 * _SPREAD * math.sqrt(count) * _U32)
    np.minimum(bound, total * np.float32(2 * (count + 2) * _U32), out=bound)
    if KINDS.get(op.name) == "avg":
        bound += total * np.float32(3 * u)  # a 3-D average is stored once between its two pools
    for index, error in enumerate(errors):
        if error is not None:
            bound += _on(op, arrays, [*sizes[:index], error, *sizes[index + 1 :]])[0]
    return bound + np.float32(2 * u) * _size(result) if u > _U32 else bound


def _mixed_roundings(op: Op) -> float | None:
    """For ops whose results mix many elements, or cancel: how many roundings of the largest value they may be off."""
    if op.kind in ("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"):
        return 4
    if op.kind == "ResizeBilinear":  # TensorFlow rounds each position, which can be as large as the image
        return _APPROXIMATED + 4 * max(op.inputs[0].shape[1:3])
    if op.kind in ("AvgPoolGrad", "AvgPool3DGrad"):
        return _APPROXIMATED + 2 * math.prod(op.attrs["ksize"])
    if op.kind in ("LogSoftmax", "ScatterNd"):
        return _APPROXIMATED + 2 * (op.inputs[0].shape[-1] if op.kind == "LogSoftmax" else op.inputs[0].size)
    if op.kind.startswith("FusedBatchNorm"):
        count = op.inputs[0].size // op.inputs[1].size if op.attrs.get("is_training", True) else 0
        return _APPROXIMATED + 2 * _SPREAD * math.sqrt(count)
    return None


def _own_bound(op: Op, arrays: Sequence[Array], result: Array) -> Array:
    u, size = unit(op.output.dtype), _size(result)
    if op.name in _ROUNDINGS:
        return size * np.float32(_ROUNDINGS[op.name] * u)
    roundings: Array | int = _APPROXIMATED
    if mixed := _mixed_roundings(op):
        largest = max(scale(result), scale(arrays[op.kind in ("AvgPoolGrad", "AvgPool3DGrad", "ScatterNd")]))
        return np.asarray(size * np.float32(2 * u) + np.float32(mixed * _U32 * largest))
    if op.name == "tf.Softmax":  # an exponent's rounding error is relative to its size
        logits = arrays[0].astype(np.float32)
        gap = np.nan_to_num(logits.max(-1, keepdims=True) - logits, posinf=0)
        roundings = 2 * (_APPROXIMATED + logits.shape[-1] + gap)
    elif op.name == "tf.Prod":
        roundings = 2 * op.inputs[0].size // op.output.size
    bound = size * np.asarray(roundings * _U32 + 2 * u, np.float32)
    return np.asarray(bound + np.float32(4 * _U32) if op.name in _ABSOLUTE else bound)


def _underflow(dtype: str) -> float:
    """f16 has a coarse grid near zero. TensorFlow flushes the other types' subnormals to zero."""
    return 2.0**-24 if dtype == "f16" else 2.0**-125


def bounds(op: Op, arrays: Sequence[Array], errors: Sequence[Bound], results: Sequence[Array]) -> Sequence[Bound]:
    """The bound for each result, given the reference's operands and results, and the bounds on the operands."""
    if len(current := as_current(op)) == 1 and current[0] is not op:
        known = dict(zip(op.inputs, zip(arrays, errors)))
        op = current[0]
        arrays, errors = zip(*(known.get(value, (value.data, None)) for value in op.inputs))
    inherited = [error for error in errors if error is not None]
    if not op.outputs or not dtypes.is_float(op.output.dtype):
        return [None] * len(results)
    with np.errstate(all="ignore"):
        if op.name in _SELECTING:
            return _on(op, arrays, errors) if inherited else [None] * len(results)
        if count := terms(op):
            bound = np.asarray(_sum_bound(op, count, arrays, errors, results[0]))
        elif op.name in _EXACT:
            return [np.asarray(sum(inherited)) if inherited else None]
        else:
            bound = np.asarray(_own_bound(op, arrays, results[0]))
            for error in inherited:  # only a bias is ever fused, and adding passes an error on unchanged
                bound += error
        bound += np.float32(_underflow(op.output.dtype) * (1 if op.output.dtype == "f16" else count or 1))
        return [bound, *(_own_bound(op, arrays, result) for result in results[1:])]


def undefined_maxima(op: Op, arrays: Sequence[Array]) -> Array | None:
    """Where a max pool's window holds a NaN, or nothing but -inf. There TensorFlow's own kernels disagree."""
    if op.name not in MAXIMA or not is_window(op) or op.dialect != "tf" or not dtypes.is_float(op.output.dtype):
        return None
    data = arrays[0].astype(np.float32, copy=False)
    if data.min() > -np.inf:
        return None

    def anywhere(mask: Array) -> Array:
        return _on(op, arrays, [mask.astype(np.float32), None, None])[0] > 0

    empty = ~anywhere(data > -np.inf)
    return empty | anywhere(np.isnan(data)) if op.kind == "MaxPool3D" or window_of(op).channels_first else empty
