"""The ops that treat every element alike."""

import importlib
from typing import Any

import numpy as np

from ...ir import Op, dtypes
from ..elements import numbers, storage
from .registry import arithmetic, fusable, ignores_nan

_UFUNCS = {
    "sub": "subtract",
    "pow": "power",
    "bitwise_not": "invert",
    **{kind: kind for kind in ("abs", "add", "ceil", "cos", "exp", "floor", "log", "reciprocal", "sin", "tanh")},
    **{kind: kind for kind in ("equal", "greater", "greater_equal", "bitwise_and", "bitwise_or", "bitwise_xor")},
    **{kind: kind for kind in ("logical_and", "logical_not", "logical_or", "logical_xor")},
}


@fusable(" ".join(_UFUNCS))
def _ufunc(xp: Any, op: Op, *operands: Any) -> Any:
    return getattr(xp, _UFUNCS.get(op.kind, op.kind))(*operands)


@fusable("rsqrt")
def _rsqrt(xp: Any, op: Op, x: Any) -> Any:
    return xp.reciprocal(xp.sqrt(x))


@fusable("sigmoid")
def _sigmoid(xp: Any, op: Op, x: Any) -> Any:
    return xp.reciprocal(1 + xp.exp(-x))


@fusable("negate")
def _negate(xp: Any, op: Op, x: Any, input_zp: Any, output_zp: Any) -> Any:
    if dtypes.is_float(op.output.dtype):
        return -x
    limits = np.iinfo(x.dtype)
    return (numbers(op, 1)[0] + numbers(op, 2)[0] - x.astype(np.int64)).clip(limits.min, limits.max)


@fusable("mul")
def _mul(xp: Any, op: Op, x: Any, y: Any, _: Any) -> Any:
    [shift] = numbers(op, 2)
    if shift:
        return ((x.astype(np.int64) * y >> (shift - 1)) + 1) >> 1
    return x * y if dtypes.is_float(op.output.dtype) else x.astype(np.int32, copy=False) * y


@arithmetic("intdiv", replayable=True)
def _intdiv(xp: Any, op: Op, x: Any, y: Any) -> Any:
    return (x - xp.fmod(x, y)) // y


@fusable("maximum minimum")
def _extreme(xp: Any, op: Op, x: Any, y: Any) -> Any:
    return getattr(xp, f"f{op.kind[:3]}" if ignores_nan(op) else op.kind)(x, y)


@fusable("clamp")
def _clamp(xp: Any, op: Op, x: Any) -> Any:
    low, high = (x.dtype.type(op.attrs[key]) for key in ("min_val", "max_val"))
    return (xp.fmax(x, low) if ignores_nan(op) and x.dtype.kind == "f" else x).clip(low, high)


@fusable("cast")
def _cast(xp: Any, op: Op, x: Any) -> Any:
    target = op.output.dtype
    if target == "i1" or dtypes.is_float(target) or not dtypes.is_float(op.inputs[0].dtype):
        return x
    limits = np.iinfo(storage(target))
    return xp.rint(x).astype(np.float64).clip(limits.min, limits.max)


@fusable("select")
def _select(xp: Any, op: Op, condition: Any, x: Any, y: Any) -> Any:
    return xp.where(condition, x, y)


@fusable("erf")
def _erf(xp: Any, op: Op, x: Any) -> Any:
    if hasattr(xp, "erf"):
        return xp.erf(x)
    return importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special").erf(x)
