"""TOSA's resize."""

from typing import Any

import numpy as np

from ...ir import Op, dtypes
from ..elements import numbers
from .registry import arithmetic


@arithmetic("resize")
def _resize(xp: Any, op: Op, x: Any, *_: Any) -> Any:
    """Both modes are separable, so each axis is done in turn. Integer weights are not divided by the scale."""
    scale, offsets, floating = numbers(op, 1), numbers(op, 2), dtypes.is_float(op.output.dtype)
    for axis, up, down, offset in zip((1, 2), scale[::2], scale[1::2], offsets):
        cell, part = np.divmod(np.arange(op.output.shape[axis]) * down + offset, up)

        def rows(cells: Any) -> Any:
            return x.take(xp.asarray(np.clip(cells, 0, x.shape[axis] - 1)), axis)  # noqa: B023

        if op.attrs["mode"] == "NEAREST_NEIGHBOR":
            x = rows(np.where(2 * part >= up, cell + 1, cell))
        else:
            far = (part.astype(np.float32) / np.float32(up) if floating else part).reshape(-1, *[1] * (3 - axis))
            x = rows(cell) * xp.asarray((1 if floating else up) - far) + rows(cell + 1) * xp.asarray(far)
    return x
