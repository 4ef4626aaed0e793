"""Sums the noise in one tensor over many samples. The sums stay on the device until they are asked for."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ..ir import Array, Value, dtypes, on_host

ORDINARY_DB = 25
"""A tensor that keeps this much needs no explaining. Rounding to 256 codes leaves 30 to 45 dB."""
_PICKED = 512  # elements of each sample that are kept as they are
_PICKED_SAMPLES = 64
_HUGE = 1e12  # beyond which f32 cannot sum the squares


class Grid(NamedTuple):
    """The numbers that a tensor's codes can stand for."""

    step: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, tensor: Value) -> "Grid | None":
        if not (held := tensor.type.quantization):
            return None
        codes, step, zero = np.iinfo(dtypes.to_numpy(tensor.dtype)), held.scales[0], held.zero_points[0]
        return cls(step, (codes.min - zero) * step, (codes.max - zero) * step)

    @property
    def codes(self) -> int:
        return round((self.highest - self.lowest) / self.step) + 1


def decibels(signal: Any, noise: Any) -> Any:
    """Of two sums of squares. It is infinite where there is no noise, and minus that where the noise is NaN."""
    with np.errstate(all="ignore"):
        ratio = np.where(noise == 0, np.inf, 10 * np.log10(np.divide(signal, noise)))
    return np.nan_to_num(ratio, nan=-np.inf, posinf=np.inf, neginf=-np.inf)[()]


def _squares(rows: Any) -> Any:
    """The sum of the squares in each column."""
    return np.einsum("ij,ij->j", rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(axis=0)


class Totals(NamedTuple):
    """Each array has a number for each channel. `signal` and the noises are sums of squares."""

    per_channel: int
    """How many values each channel has had."""
    signal: Array
    noise_so_far: Array
    own_noise: Array
    lowest: Array
    highest: Array
    clipped: int
    """How many of the source's values lie beyond the grid."""
    clipping_noise: float
    values: Array
    """Some of the source's values, from the latest samples."""
    errors: Array
    """The layer's own error in each of those."""

    @property
    def value_count(self) -> int:
        return self.per_channel * len(self.signal)

    @property
    def size(self) -> float:
        return float(max(self.highest.max(), -self.lowest.min()))


class LayerSums:
    """A column is a channel at one position of the axis before it, because NumPy is slow on short rows."""

    def __init__(self, xp: Any, value: Value, grid: Grid | None) -> None:
        self._xp, self._grid, self._channels = xp, grid, math.prod(value.shape[-1:])
        self._width = math.prod(value.shape[-2:] if value.rank > 2 else value.shape[-1:])
        self._is_huge = grid is not None and grid.step > _HUGE
        self._count, self._sums, self._clipping = 0, xp.zeros((3, self._width)), xp.zeros(2)
        self._lowest, self._highest = xp.full(self._width, np.inf), xp.full(self._width, -np.inf)
        self._picked: deque[Any] = deque(maxlen=_PICKED_SAMPLES)

    def add(self, expected: Any, alone: Any, got: Any) -> None:
        """`alone` is what the source's layer gives for their inputs to it."""
        xp, wide = self._xp, np.float64 if self._is_huge else np.float32
        expected, alone, got = (
            each.reshape(-1, self._width).astype(wide, copy=False) for each in (expected, alone, got)
        )
        self._count += expected.size // self._channels
        lowest, highest = expected.min(axis=0), expected.max(axis=0)
        if xp is not np or not np.isfinite(lowest + highest).all():  # only the source's finite numbers are counted
            is_finite = xp.isfinite(expected)
            expected, alone, got = (xp.where(is_finite, each, 0) for each in (expected, alone, got))
            lowest, highest = expected.min(axis=0), expected.max(axis=0)
        self._lowest, self._highest = xp.minimum(self._lowest, lowest), xp.maximum(self._highest, highest)
        errors = alone - got
        so_far, own = _squares(expected - got), _squares(errors)
        own = xp.where(xp.isfinite(own), own, so_far * 0)  # their inputs can be a 0 that the float layer divides by
        self._sums += xp.stack([_squares(expected), so_far, own])
        picked = slice(None, None, expected.size // _PICKED | 1)  # an odd step meets every channel of a usual tensor
        self._picked.append(xp.stack([expected.ravel()[picked], errors.ravel()[picked]]))
        if grid := self._grid:
            low, high = grid.lowest - grid.step, grid.highest + grid.step
            if xp is not np or lowest.min() < low or highest.max() > high:  # a GPU would have to wait for the answer
                self._clipping[0] += ((expected < low) | (expected > high)).sum()
                self._clipping[1] += _squares(alone - alone.clip(low, high)).sum()

    def totals(self) -> Totals:
        signal, so_far, own = on_host(self._sums).reshape(3, -1, self._channels).sum(axis=1)
        lowest, highest = (on_host(each).reshape(-1, self._channels) for each in (self._lowest, self._highest))
        clipped, clipping_noise = on_host(self._clipping).tolist()
        values, errors = on_host(self._xp.concatenate(self._picked, axis=1)).astype(np.float64)
        is_finite = np.isfinite(values + errors)
        values, errors = values[is_finite], errors[is_finite]
        return Totals(
            self._count,
            signal,
            so_far,
            own,
            lowest.min(0),
            highest.max(0),
            int(clipped),
            clipping_noise,
            values,
            errors,
        )
