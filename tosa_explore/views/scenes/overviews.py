"""A whole plane in small, with a mark where the magnifier is."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...ir import Array
from .scene import Box, Part, Raster, Scene, Shape, Spot, Text, text_width

_MOST_PIXELS = 256  # along an axis


def limits_of(values: Array) -> tuple[float, float]:
    """The numbers that are drawn black and white. Those of an 8-bit picture keep their usual meaning."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    return (0, 255) if low >= 0 and 128 <= high <= 255 else (low, high if high > low else low + 1)


def as_pixels(values: Array, limits: tuple[float, float] | None = None) -> Array:
    """[rows, columns, channels] as a picture: in colour if it has three channels, and else its first in grey."""
    steps = [-(-size // _MOST_PIXELS) for size in values.shape[:2]]
    values = values[:: steps[0], :: steps[1], : 3 if values.shape[-1] == 3 else 1].astype(np.float32)
    low, high = limits or limits_of(values)
    levels = np.nan_to_num((values - low) * (255 / (high - low))).clip(0, 255).round().astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(levels, (*levels.shape[:2], 3)))


class _Plane:
    """One plane of an array, known by the array's identity so that it can be cached."""

    def __init__(self, values: Array, depth: int, channel: int) -> None:
        self.values, self.place = values, (id(values), depth, channel)

    def __hash__(self) -> int:
        return hash(self.place)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Plane) and self.place == other.place


@lru_cache(8)
def _plane_pixels(plane: _Plane) -> Array:
    _, depth, channel = plane.place
    values = plane.values[depth] if plane.values.ndim == 4 else plane.values.reshape(-1, *plane.values.shape[-2:])
    return as_pixels(values if values.shape[-1] == 3 else values[..., channel : channel + 1])


def plane_pixels(values: Array, depth: int, channel: int) -> Array:
    return _plane_pixels(_Plane(values, depth, 0 if values.shape[-1] == 3 else channel))


def overview(
    title: str,
    shape: Sequence[int],
    pixels: Array | None,
    marked: Sequence[Sequence[int]],
    side: float,
    at: Spot | None,
) -> Scene:
    """`shape` is rows and columns, and `marked` has the positions on each. A mark is never too small to see."""
    sizes = [max(side * size / max(shape), 16) for size in shape]
    (height, width), top = sizes, 18
    shapes: list[Shape] = [Text(0, 8, title, 13, "muted")]
    shapes.append(Box(0, top, width, height, "real") if pixels is None else Raster(0, top, width, height, pixels, True))
    shapes.append(Box(0, top, width, height, "rule", at and Spot(Part.OVERVIEW, (*at.place, *shape))))
    if all(marked):
        spans = []
        for cells, count, size in zip(marked, shape, sizes):
            start, stop = (min(max(cell, 0), count) * size / count for cell in (min(cells), max(cells) + 1))
            grown = max(6 - (stop - start), 0) / 2
            spans.append((start - grown, stop - start + 2 * grown))
        (y, tall), (x, wide) = spans
        shapes += [Box(x, top + y, wide, tall, style) for style in ("halo", "finder")]
    return Scene(max(width, text_width(title, 13)), top + height, shapes)
