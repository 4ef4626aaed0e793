"""The source's window and another tool's, at the element where they differ most."""

from collections.abc import Iterator

import numpy as np

from ...comparison.matches import Fault
from ...comparison.measure import gaps
from .scene import Scene, flow, stack, words
from .sides import Focus
from .window_views import window_grids

_COLUMN = 300  # pixels


def most_telling_channel(fault: Fault) -> int:
    """The input channel whose weights differ most, or else the one with most in it. Many are 0 after a ReLU."""
    source, theirs = (each.example for each in fault.windows)
    if source.channels != theirs.channels:
        return 0
    if source.weight is not None and theirs.weight is not None and source.weight.shape == theirs.weight.shape:
        gap = gaps(source.weight, theirs.weight).reshape(-1, source.channels).max(0)
        if gap.min() < gap.max():
            return int(gap.argmax())
    assert source.values is not None
    sizes = np.nan_to_num(source.values.reshape(-1, source.channels).astype(float).std(0))
    return int(sizes.argmax())


def two_windows(fault: Fault) -> Iterator[Scene]:
    """Each side in a column of its own, and then the key."""
    channel, key = most_telling_channel(fault) if fault.windows else 0, None
    for title, (example, selected) in zip(("As the source has it", "As they have it"), fault.windows):
        *grids, key = window_grids(example, Focus(selected), channel)
        yield stack(words(title, _COLUMN, 13, bold=True), flow(*grids, width=_COLUMN), gap=2)
    if key:
        yield key
