"""The ops that treat every element alike."""

import importlib
from typing import Any

import numpy as np

from ...errors import ConversionError
from ...ir import Op, dtypes
from ..elements import storage
from .registry import arithmetic, ignores_nan, numbers, stored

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
    return getattr(xp, f"f{op.kind[:3]}" if ignores_nan(op) else op.kind)(x, y)


@arithmetic("clamp")
def _clamp(xp: Any, op: Op, x: Any) -> Any:
    low, high = (x.dtype.type(op.attrs[key]) for key in ("min_val", "max_val"))
    raised = xp.fmax(x, low) if ignores_nan(op) else xp.maximum(x, low)
    return raised if high == np.inf else xp.minimum(raised, high)


@arithmetic("cast")
def _cast(xp: Any, op: Op, x: Any) -> Any:
    target = op.output.dtype
    if target == "i1" or dtypes.is_float(target) or not dtypes.is_float(op.inputs[0].dtype):
        return x
    limits = np.iinfo(storage(target))
    return xp.clip(xp.rint(x).astype(np.float64), limits.min, limits.max)


@stored("select")
def _select(xp: Any, op: Op, condition: Any, x: Any, y: Any) -> Any:
    return xp.where(condition, x, y)


@arithmetic("erf")
def _erf(xp: Any, op: Op, x: Any) -> Any:
    return importlib.import_module("scipy.special" if isinstance(x, np.ndarray) else "cupyx.scipy.special").erf(x)
