"""Spells out a constant that a .tflite file stores as sparse."""

from typing import Any

import numpy as np

from ..ir import Array, Shape

_DENSE = 0


def densified(stored: Array, shape: Shape, sparsity: Any) -> Array:
    """The file cuts some axes into blocks, and walks all the axes in an order of its own. On each it lists either every
    position, or those that hold something."""
    places: list[Array] = []  # on each axis walked so far, the position of every stored entry
    count = 1
    for axis in sparsity.dimMetadata:
        if axis.format == _DENSE:
            repeats, positions = np.full(count, axis.denseSize), np.tile(np.arange(axis.denseSize), count)
        else:
            repeats, positions = np.diff(axis.arraySegments.values.astype(int)), axis.arrayIndices.values.astype(int)
        places = [*(np.repeat(each, repeats) for each in places), np.asarray(positions)]
        count = len(places[-1])
    order = list(sparsity.traversalOrder)
    coordinates = [places[order.index(axis)] for axis in range(len(shape))]
    for block, axis in enumerate(() if sparsity.blockMap is None else sparsity.blockMap):
        walked = order.index(len(shape) + block)
        coordinates[axis] = coordinates[axis] * sparsity.dimMetadata[walked].denseSize + places[walked]
    dense = np.zeros(shape, stored.dtype)
    dense[tuple(coordinates)] = stored[:count]
    return dense
