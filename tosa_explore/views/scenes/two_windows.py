"""The source's window and another tool's, at the element where they differ most."""

from collections.abc import Iterator

import numpy as np

from ...comparison.against import Fault
from ...windows import sentences
from .scene import Scene
from .sides import Focus
from .windows import window_grids


def _most_telling_channel(fault: Fault) -> int:
    """The input channel with most in it, since many are all zero after a ReLU."""
    source, theirs = (each.study for each in fault.windows)
    if source.channels != theirs.channels:
        return 0
    assert source.values is not None
    sizes = np.nan_to_num(source.values.reshape(-1, source.channels).astype(float).std(0))
    return int(sizes.argmax())


def two_windows(fault: Fault) -> Iterator[tuple[str, list[Scene]]]:
    """For each side, its title and its grids. They share the last one's key."""
    for side, (study, selected) in zip(("The source", "Theirs"), fault.windows):
        *grids, key = window_grids(study, Focus(selected), _most_telling_channel(fault))
        sentence = sentences.of_one_channel(study, selected, _most_telling_channel(fault))
        yield f"{side}: {sentence}", [*grids, key] if side == "Theirs" else grids
