"""Pools, convolutions and the matrix product."""

from typing import Any

import numpy as np

from ...dialects import window_of
from ...ir import Op
from ..convolutions import CONVOLUTIONS
from ..cuda import pool_on_gpu
from ..pools import Pool, pool_on_cpu
from .registry import arithmetic, numbers, stored


def _centred(op: Op, index: int, tensor: Any) -> Any:
    """An operand of a dot product. Integers lose their zero point and become f64, in which their sums are exact."""
    return (
        tensor if tensor.dtype.kind == "f" else tensor.astype(np.float64) - numbers(op, len(op.inputs) - 2 + index)[0]
    )


@arithmetic("matmul")
def _matmul(xp: Any, op: Op, left: Any, right: Any, *_: Any) -> Any:
    return xp.matmul(_centred(op, 0, left), _centred(op, 1, right))


@arithmetic("conv2d conv3d depthwise_conv2d transpose_conv2d")
def _convolution(xp: Any, op: Op, data: Any, weight: Any, bias: Any, *_: Any) -> Any:
    window = window_of(op)
    result = CONVOLUTIONS[window.kind](xp, _centred(op, 0, data), _centred(op, 1, weight), window.axes)
    result = result if bias.dtype.kind == "f" else result.astype(np.int64)  # so that an overflow wraps, as Arm's does
    result += bias
    return result


def run_pool(xp: Any, pool: Pool, data: Any) -> Any:
    return pool_on_cpu(pool, data) if xp is np else pool_on_gpu(xp, pool, data)


@stored("max_pool2d avg_pool2d")
def _pool(xp: Any, op: Op, data: Any, *_: Any) -> Any:
    return run_pool(xp, Pool.of(op), data)
