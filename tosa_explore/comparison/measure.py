"""Measures one tensor against another, a cache-sized piece at a time, and keeps what its pictures need."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..ir import Array
from ..ir.dtypes import SMALLEST_NORMAL
from ..runtime.threads import block_count, blocks, in_parallel

_TILES = 32  # along each axis of a heat map
_POWERS = 8  # of ten, in a histogram


class Sides(NamedTuple):
    """One tensor, as the reference and the other side computed it."""

    expected: Array
    got: Array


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
        gap = np.asarray(left - right)
        np.abs(gap, out=gap)
        if expected.dtype.kind in "iu" and expected.itemsize == 8:  # f64 cannot tell all of those apart
            gap = np.asarray(np.maximum(gap, expected != got))
        if np.isnan(gap.max(initial=0)):
            same = (left == right) | (np.isnan(left) & np.isnan(right))
            gap = np.where(same, 0, np.nan_to_num(gap, nan=np.inf, posinf=np.inf))
    return gap


def _pieces(size: int) -> list[slice]:
    return [piece for (piece,) in blocks([size], block_count(2 * size, 3 * size))]


def largest_gap(expected: Any, got: Any) -> float:
    """Tensors on a GPU stay there, unless they hold infinities or NaN."""
    if not expected.size:
        return 0.0
    if not isinstance(expected, np.ndarray):
        wide = np.float64 if expected.dtype.kind in "iu" else np.float32
        largest = float(abs(expected.astype(wide, copy=False) - got.astype(wide, copy=False)).max())
        is_sure = math.isfinite(largest) and expected.itemsize < 8
        return largest if is_sure else largest_gap(expected.get(), got.get())
    left, right = expected.reshape(-1), got.reshape(-1)

    def largest_in(piece: slice) -> float:
        return 0.0 if np.array_equal(left[piece], right[piece]) else float(gaps(left[piece], right[piece]).max())

    return max(in_parallel(largest_in, _pieces(left.size)))


class _Worst(NamedTuple):
    """Of one piece of a tensor."""

    share: float
    gap: float
    at: int
    error: float
    mismatches: int
    excused: int


def _worst(gap: Array, bound: Array | None, excuse: Array | None) -> _Worst:
    excused = 0
    if excuse is not None:
        excused = int(np.count_nonzero(gap[excuse]))
        gap[excuse] = 0
    if not (error := float(gap.max())):
        return _Worst(0.0, 0.0, 0, 0.0, 0, excused)
    if bound is None:
        return _Worst(math.inf, error, int(gap.argmax()), error, int(np.count_nonzero(gap)), excused)
    shares = gap / bound
    at = int(shares.argmax())  # which is at a NaN, if there is one
    if np.isnan(shares[at]):
        shares = np.where((gap == 0) | np.isinf(bound), 0, np.nan_to_num(shares, nan=np.inf, posinf=np.inf))
        at = int(shares.argmax())
    if np.isinf(shares[at]):
        at = int(np.where(np.isinf(shares), gap, 0).argmax())
    mismatches = int(np.count_nonzero(shares > 1)) if shares[at] > 1 else 0
    return _Worst(float(shares[at]), float(gap[at]), at, error, mismatches, excused)


def measure(expected: Array, got: Array, bound: Array | None = None, excuse: Array | None = None) -> Difference:
    if expected.dtype.kind == "c":
        parts = (measure(part(expected), part(got), bound, excuse) for part in (np.real, np.imag))
        return max(parts, key=lambda found: (found.share, found.error))
    if not expected.size:
        return Difference()
    flat = [None if each is None else np.broadcast_to(each, expected.shape).reshape(-1) for each in (bound, excuse)]
    left, right = expected.reshape(-1), got.reshape(-1)

    def worst_in(piece: slice) -> _Worst:
        found = _worst(gaps(left[piece], right[piece]), *(None if each is None else each[piece] for each in flat))
        return found._replace(at=piece.start + found.at)

    pieces = in_parallel(worst_in, _pieces(left.size))
    worst = max(pieces, key=lambda piece: (piece.share, piece.gap))
    return Difference(
        max(piece.error for piece in pieces),
        worst.share,
        sum(piece.mismatches for piece in pieces),
        sum(piece.excused for piece in pieces),
        tuple(map(int, np.unravel_index(worst.at, expected.shape))),
        float(left[worst.at]),
        float(right[worst.at]),
        0.0 if flat[0] is None else float(flat[0][worst.at]),
    )


def subnormal(array: Array) -> Array:
    """Where an array holds a number that TensorFlow reads as zero, but that is not zero."""
    if array.dtype.kind == "c":
        return np.asarray(subnormal(array.real) | subnormal(array.imag))
    if array.dtype.name not in ("float32", "bfloat16"):
        return np.zeros((), bool)
    with np.errstate(invalid="ignore"):
        return np.asarray((array != 0) & (np.abs(array) < SMALLEST_NORMAL))


def scale(array: Any) -> float:
    """The largest finite magnitude. It may be on a GPU."""
    if not array.size:
        return 0.0
    if array.dtype.kind == "c":
        return scale(np.abs(array))
    values = array if array.dtype.kind == "f" and array.itemsize > 2 else array.astype(np.float32)
    largest = max(float(values.max()), -float(values.min()))
    return largest if np.isfinite(largest) else scale(np.where(np.isfinite(values), values, 0))


@dataclass(frozen=True, eq=False)
class Detail:
    """Where a tensor's errors lie, and how large they are."""

    heat: Array
    """The largest error in each tile of the last two spatial axes."""
    worst_tile: tuple[int, ...]
    histogram: dict[str, int]
    """How many elements have an error of 0, up to each power of ten, or without limit."""


def _histogram(gap: Array) -> dict[str, int]:
    """The lowest power that is drawn also holds all errors below it."""
    bars = {"0": int(np.count_nonzero(gap == 0))}
    finite = gap[(gap > 0) & (gap < np.inf)]
    if finite.size:
        powers = np.ceil(np.log10(finite)).astype(np.int16)
        lowest = max(powers.min(), powers.max() - _POWERS + 1)
        counts = np.bincount(np.maximum(powers - lowest, 0))
        bars |= {f"≲1e{power}": count for power, count in enumerate(counts.tolist(), lowest)}
    if infinite := gap.size - sum(bars.values()):
        bars["∞"] = infinite
    return bars


def detail(sides: Sides, worst: tuple[int, ...], channels_first: bool) -> Detail:
    gap = gaps(*sides)
    if gap.ndim < 4 or channels_first:  # the last two axes are the plane
        gap, worst = gap[None, None, ..., None], (0, 0, *worst, 0)
    heat = gap.reshape(-1, *gap.shape[-3:]).max(0).max(-1)
    steps = [math.ceil(size / _TILES) for size in heat.shape]
    for axis, step in enumerate(steps):
        heat = np.maximum.reduceat(heat, range(0, heat.shape[axis], step), axis)
    return Detail(heat, tuple(at // step for at, step in zip(worst[-3:-1], steps)), _histogram(gap))
