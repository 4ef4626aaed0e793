"""Chooses how much of a window op to draw, and how large, so that its picture fits a laptop's screen.

The choice depends on the settings alone. So nothing moves or changes size when the selection does.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from ...windows import Study
from .scene import HEIGHT, WIDTH, Scene

MOST_PLANES = 4
_MOST_CELLS = 32  # along an axis


class Plan(NamedTuple):
    planes: int
    """How many planes or channels of each side are drawn."""
    cells: int
    """The most input cells that are drawn along an axis. If there are more, a magnifier follows the window."""
    outputs: int
    side: float = 0
    """Of a cell, if its text does not need more."""


def _plans(study: Study) -> Iterator[Plan]:
    """From the most generous. Every plane of the window comes first, then all of the input, then all of the window."""
    axes = study.axes[-2:]
    whole = max(max(axis.padded, axis.size) for axis in axes)
    span, taps = max(axis.span for axis in axes), max(axis.kernel for axis in axes)
    wanted = study.channels * (study.axes[0].kernel if len(study.axes) == 3 else 1)
    wanted = max(wanted, study.out_shape[-1])
    for planes in range(min(wanted, MOST_PLANES), 0, -1):
        if whole <= _MOST_CELLS:
            yield from (Plan(planes, whole, whole, side) for side in (40, 30, 0))
        for cells in dict.fromkeys((span + 4, span + 2, span, taps)):
            if cells <= _MOST_CELLS:
                yield from (Plan(planes, max(cells, 3), outputs, side) for outputs, side in ((5, 30), (5, 0), (3, 0)))
    yield from (Plan(1, cells, 3) for cells in range(min(taps, 20), 2, -1))
    yield Plan(1, 3, 1)


@lru_cache(8)
def plan_for(study: Study, draw: Callable[[Study, Plan], Scene]) -> Plan:
    """`draw` gives the picture at any one selection."""
    for plan in _plans(study):
        scene = draw(study, plan)
        if scene.width <= WIDTH and scene.height <= HEIGHT:
            break
    return plan
