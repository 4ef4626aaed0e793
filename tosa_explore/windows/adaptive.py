"""Adaptive pooling, in which the number of outputs is given and the windows follow from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..geometry import Axis, adaptive_windows
from ..ir import Array
from .settings import Settings


def as_axis(size: int, outputs: int) -> Axis | None:
    """The axis of a TOSA pool that has the same windows, if there is one. Its padding can shorten the end ones."""
    windows = adaptive_windows(size, outputs)
    kernel = max(map(len, windows))
    strides = {later.start - earlier.start for earlier, later in pairwise(windows)}
    strides |= {later.stop - earlier.stop for earlier, later in pairwise(windows)}
    for span in (kernel, kernel + 1):
        for stride in sorted(strides - {0}) or [1]:
            before = span - len(windows[0])
            axis = Axis(size, span, stride, before=before, after=(outputs - 1) * stride + span - before - size)
            same = all([cell for _, cell in axis.taps(at)] == list(cells) for at, cells in enumerate(windows))
            if 0 <= axis.after < span and same:
                return axis
    return None


@dataclass(frozen=True, eq=False)
class Adaptive:
    base: Settings
    """It has the kind and the values."""
    outputs: tuple[int, ...]

    @cached_property
    def windows(self) -> list[list[range]]:
        return [adaptive_windows(*pair) for pair in zip(self.base.size, self.outputs)]

    @cached_property
    def axes(self) -> list[Axis | None]:
        return [as_axis(*pair) for pair in zip(self.base.size, self.outputs)]

    @cached_property
    def output(self) -> Array:
        """[*spatial, channels]."""
        values, reduce = self.base.study.values, np.max if self.base.kind == "max" else np.mean
        assert values is not None
        for dimension, windows in enumerate(self.windows):
            values = np.stack([reduce(values.take(cells, dimension), dimension) for cells in windows], dimension)
        return values

    @property
    def ordinary(self) -> Settings | None:
        """The ordinary pool that does the same, if there is one."""
        if not (axes := [axis for axis in self.axes if axis]) or len(axes) < len(self.axes):
            return None
        kernel, stride = (tuple(getattr(axis, field) for axis in axes) for field in ("kernel", "stride"))
        return replace(
            self.base, kernel=kernel, stride=stride, padding=tuple((axis.before, axis.after) for axis in axes)
        )
