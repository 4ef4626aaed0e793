"""Measures one tensor against another, a cache-sized piece at a time."""

from dataclasses import dataclass

import numpy as np

from ..ir import Array
from ..ir.dtypes import SMALLEST_NORMAL

_PIECE = 1 << 16


@dataclass(frozen=True)
class Difference:
    error: float = 0.0
    """The largest absolute difference. NaN against a number counts as infinite."""
    share: float = 0.0
    """The largest difference as a share of its element's bound. Above 1 is a mismatch."""
    mismatches: int = 0
    excused: int = 0
    index: tuple[int, ...] = ()
    """The element that `share` belongs to, with its two values and its bound."""
    expected: float = 0.0
    got: float = 0.0
    bound: float = 0.0

    def in_words(self, size: int, reference: str, other: str) -> str:
        allowed = f"may differ by {self.bound:.3g}" if self.bound else "must be equal"
        return (
            f"{self.mismatches:,} of {size:,} elements differ. At {list(self.index)} {reference} has "
            f"{self.expected:.9g} and {other} has {self.got:.9g}; they {allowed}."
        )


def gaps(expected: Array, got: Array) -> Array:
    """Absolute differences, with equal infinities and NaN against NaN counting as none."""
    wide = np.float64 if expected.dtype.kind in "iu" or expected.itemsize > 4 else np.float32
    if expected.dtype.kind == "c":
        return np.asarray(np.maximum(gaps(expected.real, got.real), gaps(expected.imag, got.imag)))
    left: Array
    right: Array
    left, right = expected.astype(wide, copy=False), got.astype(wide, copy=False)
    with np.errstate(all="ignore"):
        gap = np.asarray(np.abs(left - right))
        if expected.dtype.kind in "iu" and expected.itemsize == 8:  # f64 cannot tell all of those apart
            gap = np.asarray(np.maximum(gap, expected != got))
        if np.isnan(gap.max(initial=0)):
            same = (left == right) | (np.isnan(left) & np.isnan(right))
            gap = np.where(same, 0, np.nan_to_num(gap, nan=np.inf, posinf=np.inf))
    return gap


def measure(expected: Array, got: Array, bound: Array | None = None, excuse: Array | None = None) -> Difference:
    if expected.dtype.kind == "c":
        parts = (measure(part(expected), part(got), bound, excuse) for part in (np.real, np.imag))
        return max(parts, key=lambda found: (found.share, found.error))
    flat = [None if each is None else np.broadcast_to(each, expected.shape).reshape(-1) for each in (bound, excuse)]
    left, right = expected.reshape(-1), got.reshape(-1)
    error, worst, at, mismatches, excused = 0.0, (0.0, 0.0), 0, 0, 0
    for start in range(0, left.size, _PIECE):
        piece = slice(start, start + _PIECE)
        gap = gaps(left[piece], right[piece])
        if flat[1] is not None:
            excused += int(np.count_nonzero(gap[flat[1][piece]]))
            gap[flat[1][piece]] = 0
        if not (largest := float(gap.max())):
            continue
        error = max(error, largest)
        with np.errstate(all="ignore"):
            shares = gap / (0 if flat[0] is None else flat[0][piece])
        if np.isnan(shares.max()):
            allowed = (gap == 0) if flat[0] is None else (gap == 0) | np.isinf(flat[0][piece])
            shares = np.where(allowed, 0, np.nan_to_num(shares, nan=np.inf, posinf=np.inf))
        mismatches += int(np.count_nonzero(shares > 1))
        index = int(np.where(np.isinf(shares), gap, 0).argmax() if np.isinf(shares.max()) else shares.argmax())
        if (candidate := (float(shares[index]), float(gap[index]))) > worst:
            worst, at = candidate, start + index
    if not left.size:
        return Difference()
    place = tuple(map(int, np.unravel_index(at, expected.shape)))
    limit = 0.0 if flat[0] is None else float(flat[0][at])
    return Difference(error, worst[0], mismatches, excused, place, float(left[at]), float(right[at]), limit)


def subnormal(array: Array) -> Array:
    """Where an array holds a number that TensorFlow reads as zero, but that is not zero."""
    if array.dtype.kind == "c":
        return np.asarray(subnormal(array.real) | subnormal(array.imag))
    if array.dtype.name not in ("float32", "bfloat16"):
        return np.zeros((), bool)
    with np.errstate(invalid="ignore"):
        return np.asarray((array != 0) & (np.abs(array) < SMALLEST_NORMAL))


def scale(array: Array) -> float:
    """The largest finite magnitude."""
    if array.dtype.kind == "c":
        return scale(np.abs(array))
    values = array if array.dtype.kind == "f" and array.itemsize > 2 else array.astype(np.float32)
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    return largest if np.isfinite(largest) else float(np.abs(values[np.isfinite(values)]).max(initial=0))
