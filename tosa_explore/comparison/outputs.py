"""The verdict on a model's outputs, when each side runs on its own from the inputs."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..ir import Array, Graph, Value, dtypes
from ..ir.dtypes import SMALLEST_NORMAL
from .bounds import unit
from .measure import gaps

_SAMPLE = 1 << 16  # elements, from which the usual size of an output is taken
_LIKE = 4  # times the largest error among the elements that are right
_AS_MUCH = 2
"""Two rounding errors of one size can lie twice that far apart."""


@dataclass(eq=False)
class FarElements:
    """The elements of one output that are far from the reference."""

    places: Array
    """Indices into the flattened output."""
    expected: Array
    got: Array
    moved: Array
    """How far the reference has been seen to move under rounding."""

    @property
    def unexplained(self) -> Array:
        return np.flatnonzero(gaps(self.expected, self.got) / _AS_MUCH > self.moved)

    def observe(self, rerun: Array) -> None:
        np.maximum(self.moved, gaps(self.expected, rerun.reshape(-1)[self.places]), out=self.moved)


def tolerance(source: Graph) -> float:
    """The share of a float output by which it may be off: about half the digits of the model's coarsest type."""
    types = {value.dtype for op in source.ops for value in op.outputs if dtypes.is_float(value.dtype)}
    return 4 * math.sqrt(max(map(unit, types | {"f32"})))


def _far_floats(expected: Array, gap: Array, share: float) -> Array:
    """Off by more than a share of their own size. Near zero, sums cancel, so an error that is usual here is not far.

    A usual error is one like those of the elements that are right, and within the share of the output's median size.
    """
    size = np.nan_to_num(np.abs(expected).astype(np.float32), posinf=0)
    off = gap > size * np.float32(share) + np.float32(SMALLEST_NORMAL)
    sample = size[:: max(size.size // _SAMPLE, 1)]
    median = np.quantile(sample[sample > 0], 0.5, method="lower") if sample.any() else 0
    usual = min(share * float(median), _LIKE * float(gap.max(where=~off, initial=0)))
    return np.asarray(off & (gap > usual))


def far_elements(value: Value, expected: Array, got: Array, share: float) -> FarElements | None:
    expected, got = expected.reshape(-1), got.reshape(-1)
    gap = gaps(expected, got)
    far = _far_floats(expected, gap, share) if dtypes.is_inexact(value.dtype) else gap > 0
    places = np.flatnonzero(far)
    return FarElements(places, expected[places], got[places], np.zeros(places.size)) if places.size else None


def seek_evidence(far: Mapping[Value, FarElements], reruns: Iterable[Mapping[Value, Array]]) -> None:
    """Take runs until the reference has moved as much at every far element, or until there are no more."""
    for rerun in reruns:
        for value, elements in far.items():
            elements.observe(rerun[value])
        if not any(elements.unexplained.size for elements in far.values()):
            return
