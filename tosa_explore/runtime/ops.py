"""The TOSA ops, written once for NumPy and CuPy. Each takes the array library, the op and its operands."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ConversionError
from ..ir import Op, dtypes, window_of
from . import convolutions
from .cuda import pool_on_gpu
from .elements import narrow, storage, widen
from .pools import Pool, pool_on_cpu

Kernel = Callable[..., Any]
KERNELS: dict[str, Kernel] = {}


def stored(kinds: str) -> Callable[[Kernel], Kernel]:
    """Register a kernel that takes and gives tensors as they are stored."""

    def register(kernel: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(kinds.split(), kernel))
        return kernel

    return register


def arithmetic(kinds: str) -> Callable[[Kernel], Kernel]:
    """Register a kernel that sees narrow floats as f32. Its result is rounded once, to the op's result type."""

    def register(kernel: Kernel) -> Kernel:
        def rounded(xp: Any, op: Op, *tensors: Any) -> Any:
            wide = (widen(xp, tensor, value.dtype) for tensor, value in zip(tensors, op.inputs))
            return narrow(xp, kernel(xp, op, *wide), op.output.dtype)

        stored(kinds)(rounded)
        return kernel

    return register


def numbers(op: Op, index: int) -> list[Any]:
    """A constant operand, read on the host. The verifier has made sure that it is one."""
    data = op.inputs[index].data
    assert data is not None
    return list(data.ravel().tolist())


def _ignores_nan(op: Op) -> bool:
    return op.attrs.get("nan_mode") == "IGNORE"


_UFUNCS = {
    "sub": "subtract",
    "pow": "power",
    "bitwise_not": "invert",
    **{kind: kind for kind in ("abs", "add", "ceil", "cos", "exp", "floor", "log", "reciprocal", "sin", "tanh")},
    **{kind: kind for kind in ("equal", "greater", "greater_equal", "bitwise_and", "bitwise_or", "bitwise_xor")},
    **{kind: kind for kind in ("logical_and", "logical_not", "logical_or", "logical_xor")},
}


@arithmetic(" ".join(_UFUNCS))
def _ufunc(xp: Any, op: Op, *operands: Any) -> Any:
    return getattr(xp, _UFUNCS.get(op.kind, op.kind))(*operands)


@arithmetic("rsqrt")
def _rsqrt(xp: Any, op: Op, x: Any) -> Any:
    return xp.reciprocal(xp.sqrt(x))


@arithmetic("sigmoid")
def _sigmoid(xp: Any, op: Op, x: Any) -> Any:
    return xp.reciprocal(1 + xp.exp(-x))


@arithmetic("negate")
def _negate(xp: Any, op: Op, x: Any, input_zp: Any, output_zp: Any) -> Any:
    if dtypes.is_float(op.output.dtype):
        return -x
    limits = np.iinfo(x.dtype)
    return xp.clip(numbers(op, 1)[0] + numbers(op, 2)[0] - x.astype(np.int64), limits.min, limits.max)


@arithmetic("mul")
def _mul(xp: Any, op: Op, x: Any, y: Any, _: Any) -> Any:
    [shift] = numbers(op, 2)
    if shift:
        return ((x.astype(np.int64) * y >> (shift - 1)) + 1) >> 1
    return x * y if dtypes.is_float(op.output.dtype) else x.astype(np.int32, copy=False) * y


@arithmetic("intdiv")
def _intdiv(xp: Any, op: Op, x: Any, y: Any) -> Any:
    if not y.all():
        raise ConversionError("it divides by zero")
    return (x - xp.fmod(x, y)) // y


@arithmetic("maximum minimum")
def _extreme(xp: Any, op: Op, x: Any, y: Any) -> Any:
    return getattr(xp, f"f{op.kind[:3]}" if _ignores_nan(op) else op.kind)(x, y)


@arithmetic("clamp")
def _clamp(xp: Any, op: Op, x: Any) -> Any:
    low, high = (x.dtype.type(op.attrs[key]) for key in ("min_val", "max_val"))
    raised = xp.fmax(x, low) if _ignores_nan(op) else xp.maximum(x, low)
    return raised if high == np.inf else xp.minimum(raised, high)


@arithmetic("cast")
def _cast(xp: Any, op: Op, x: Any) -> Any:
    target = op.output.dtype
    if target == "i1" or dtypes.is_float(target) or not dtypes.is_float(op.inputs[0].dtype):
        return x
    limits = np.iinfo(storage(target))
    return xp.clip(xp.rint(x).astype(np.float64), limits.min, limits.max)


@arithmetic("reduce_all reduce_any reduce_max reduce_min reduce_product reduce_sum")
def _reduce(xp: Any, op: Op, x: Any) -> Any:
    name = op.kind.removeprefix("reduce_").replace("product", "prod")
    if _ignores_nan(op) and x.dtype.kind == "f":
        missing = xp.isnan(x)
        found = getattr(xp.where(missing, np.float32(-np.inf if name == "max" else np.inf), x), name)
        return xp.where(
            missing.all(op.attrs["axis"], keepdims=True), np.float32("nan"), found(op.attrs["axis"], keepdims=True)
        )
    if name == "sum" and x.dtype.kind == "f":  # along an outer axis, both libraries add one term after another
        return x.sum(axis=op.attrs["axis"], keepdims=True, dtype=np.float64)
    return getattr(x, name)(axis=op.attrs["axis"], keepdims=True)


def _centred(op: Op, index: int, tensor: Any) -> Any:
    """An operand of a dot product. Integers lose their zero point and become f64, in which their sums are exact."""
    return (
        tensor if tensor.dtype.kind == "f" else tensor.astype(np.float64) - numbers(op, len(op.inputs) - 2 + index)[0]
    )


@arithmetic("matmul")
def _matmul(xp: Any, op: Op, left: Any, right: Any, *_: Any) -> Any:
    return xp.matmul(_centred(op, 0, left), _centred(op, 1, right))


CONVOLUTIONS = {
    "conv": convolutions.convolve,
    "depthwise": convolutions.convolve_depthwise,
    "transposed": convolutions.convolve_transposed,
}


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


@stored("identity reshape")
def _reshape(xp: Any, op: Op, x: Any, *_: Any) -> Any:
    return x.reshape(op.output.shape)


@stored("transpose")
def _transpose(xp: Any, op: Op, x: Any) -> Any:
    return x.transpose(op.attrs["perms"])


@stored("reverse")
def _reverse(xp: Any, op: Op, x: Any) -> Any:
    return xp.flip(x, op.attrs["axis"])


@stored("concat")
def _concat(xp: Any, op: Op, *parts: Any) -> Any:
    return xp.concatenate(parts, op.attrs["axis"])


@stored("tile")
def _tile(xp: Any, op: Op, x: Any, _: Any) -> Any:
    pairs = list(zip(numbers(op, 1), x.shape))
    spread = x.reshape([size for _, length in pairs for size in (1, length)])
    return xp.broadcast_to(spread, [size for pair in pairs for size in pair]).reshape(op.output.shape)


def _region(starts: list[int], sizes: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes))


@stored("slice")
def _slice(xp: Any, op: Op, x: Any, *_: Any) -> Any:
    return x[_region(numbers(op, 1), op.output.shape)]


@stored("pad")
def _pad(xp: Any, op: Op, x: Any, _: Any, fill: Any) -> Any:
    result = xp.empty(op.output.shape, x.dtype)
    result[...] = fill
    result[_region(numbers(op, 1)[::2], x.shape)] = x
    return result


@stored("select")
def _select(xp: Any, op: Op, condition: Any, x: Any, y: Any) -> Any:
    return xp.where(condition, x, y)


def _rows(xp: Any, values: Any, indices: Any) -> tuple[Any, Any]:
    low, high = int(indices.min()), int(indices.max())
    if low < 0 or high >= values.shape[1]:
        raise ConversionError(f"index {low if low < 0 else high} is outside its {values.shape[1]} rows")
    return xp.arange(len(values))[:, None], indices


@stored("gather")
def _gather(xp: Any, op: Op, values: Any, indices: Any) -> Any:
    return values[_rows(xp, values, indices)]


@stored("scatter")
def _scatter(xp: Any, op: Op, values: Any, indices: Any, updates: Any) -> Any:
    ordered = xp.sort(indices, axis=1)
    if (ordered[:, 1:] == ordered[:, :-1]).any():
        raise ConversionError("an index repeats, so TOSA defines no result")
    result = values.copy()
    result[_rows(xp, values, indices)] = updates
    return result


@arithmetic("argmax")
def _argmax(xp: Any, op: Op, x: Any) -> Any:
    axis = op.attrs["axis"]
    if x.dtype.kind != "f":
        return x.argmax(axis)
    missing = xp.isnan(x)
    best = (x == xp.where(missing, np.float32(-np.inf), x).max(axis, keepdims=True)).argmax(axis)
    return best if _ignores_nan(op) else xp.where(missing.any(axis), missing.argmax(axis), best)


@arithmetic("erf")
def _erf(xp: Any, op: Op, x: Any) -> Any:
    return importlib.import_module("scipy.special" if isinstance(x, np.ndarray) else "cupyx.scipy.special").erf(x)
