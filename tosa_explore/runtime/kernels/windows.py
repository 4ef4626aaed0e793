"""Pools, convolutions and the matrix product."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...dialects import window_kind, window_of
from ...geometry import Axis
from ...ir import Op, dtypes
from ..conditions import can_break
from ..convolutions import Sums, convolve_transposed, matrix_products, sums_of
from ..cuda.pools import pool_on_gpu
from ..elements import narrow, numbers, storage, widen
from ..fused import Fused
from ..pools import Pool, pool_on_cpu
from .registry import arithmetic, stored

_WHOLE_IN_F32 = 2**24


def _centred(op: Op, index: int, tensor: Any) -> Any:
    """An operand of a dot product. Integers lose their zero point and become f64, in which their sums are exact."""
    return tensor if tensor.dtype.kind == "f" else tensor.astype(np.float64) - numbers(op, index - 2)[0]


def makes_sums(op: Op) -> bool:
    """Whether the op can be run as `Sums` with weights that are laid out in advance. A dense layer can."""
    has_form = op.output.shape[0] == 1 if op.kind == "matmul" else window_kind(op) in ("conv", "depthwise")
    return has_form and all(value.data is not None for value in op.inputs[1:]) and not can_break(op)


def axes_of(op: Op) -> tuple[Axis, ...]:
    return (Axis(op.output.shape[1], 1),) if op.kind == "matmul" else window_of(op).axes


def _sums_are_whole_in_f32(op: Op) -> bool:
    """It reads the weight on the host, so that a GPU is not waited for."""
    if (weight := op.inputs[1].data) is None:
        return False
    terms = {"matmul": (1,), "depthwise_conv2d": (0, 1)}.get(op.kind, tuple(range(1, weight.ndim)))
    limits, [zero_point] = np.iinfo(storage(op.inputs[0].dtype)), numbers(op, -2)
    largest_weights = np.abs(weight.astype(np.int32) - numbers(op, -1)[0]).sum(terms).max()
    return bool(largest_weights * max(limits.max - zero_point, zero_point - limits.min) < _WHOLE_IN_F32)


def sums_for(xp: Any, op: Op, stored_weight: Any, axes: Sequence[Axis]) -> Sums:
    """Integers are summed in f32, which is twice as quick, if no sum can leave the whole numbers that it holds."""
    kind, data = window_kind(op) or "conv", op.inputs[0]
    weight = widen(xp, stored_weight, op.inputs[1].dtype)
    if op.kind == "matmul":
        weight = weight.transpose(2, 0, 1)
    if dtypes.is_float(data.dtype):
        return sums_of(xp, kind, data.shape[0], axes, weight)
    exact = weight.astype(np.float32 if _sums_are_whole_in_f32(op) else np.float64) - numbers(op, -1)[0]
    return sums_of(xp, kind, data.shape[0], axes, exact, numbers(op, -2)[0])


def with_bias(xp: Any, op: Op, sums: Any, stored_bias: Any | None) -> Any:
    """The op's result. It may overwrite `sums`."""
    if not dtypes.is_float(op.output.dtype):
        sums = sums.astype(np.int32 if sums.dtype == np.float32 and op.output.dtype == "i32" else np.int64)
    if stored_bias is not None:
        sums += widen(xp, stored_bias, op.inputs[2].dtype)
    return narrow(xp, sums, op.output.dtype)


@arithmetic("matmul", replayable=True)
def _matmul(xp: Any, op: Op, left: Any, right: Any, *_: Any) -> Any:
    return matrix_products(xp, _centred(op, 0, left), _centred(op, 1, right))


@stored("conv2d conv3d depthwise_conv2d", replayable=True)
def _convolution(xp: Any, op: Op, data: Any, weight: Any, bias: Any, *_: Any) -> Any:
    def finish(xp: Any, sums: Any, bias: Any) -> Any:
        return with_bias(xp, op, sums, bias)

    fused = Fused(xp, [sums_for(xp, op, weight, axes_of(op))], finish, op.output.shape, storage(op.output.dtype))
    return fused([widen(xp, data, op.inputs[0].dtype)], [bias])


@stored("transpose_conv2d", replayable=True)
def _transposed(xp: Any, op: Op, data: Any, weight: Any, bias: Any, *_: Any) -> Any:
    data, weight = (_centred(op, at, widen(xp, each, op.inputs[at].dtype)) for at, each in enumerate((data, weight)))
    return with_bias(xp, op, convolve_transposed(xp, data, weight, axes_of(op)), bias)


def run_pool(xp: Any, pool: Pool, data: Any) -> Any:
    return pool_on_cpu(pool, data) if xp is np else pool_on_gpu(xp, pool, data)


@stored("max_pool2d avg_pool2d", replayable=True)
def _pool(xp: Any, op: Op, data: Any, *_: Any) -> Any:
    return run_pool(xp, Pool.of(op), data)
