"""The ops that reduce one axis."""

from typing import Any

import numpy as np

from ...ir import Op
from .registry import arithmetic, ignores_nan


@arithmetic("reduce_all reduce_any reduce_max reduce_min reduce_product reduce_sum", replayable=True)
def _reduce(xp: Any, op: Op, x: Any) -> Any:
    name = op.kind.removeprefix("reduce_").replace("product", "prod")
    if ignores_nan(op) and x.dtype.kind == "f":
        missing = xp.isnan(x)
        found = getattr(xp.where(missing, np.float32(-np.inf if name == "max" else np.inf), x), name)
        return xp.where(
            missing.all(op.attrs["axis"], keepdims=True), np.float32("nan"), found(op.attrs["axis"], keepdims=True)
        )
    if name == "sum" and x.dtype.kind == "f":  # along an outer axis, both libraries add one term after another
        return x.sum(axis=op.attrs["axis"], keepdims=True, dtype=np.float64)
    return getattr(x, name)(axis=op.attrs["axis"], keepdims=True)


@arithmetic("argmax", replayable=True)
def _argmax(xp: Any, op: Op, x: Any) -> Any:
    axis = op.attrs["axis"]
    if x.dtype.kind != "f":
        return x.argmax(axis)
    missing = xp.isnan(x)
    best = (x == xp.where(missing, np.float32(-np.inf), x).max(axis, keepdims=True)).argmax(axis)
    return best if ignores_nan(op) else xp.where(missing.any(axis), missing.argmax(axis), best)
