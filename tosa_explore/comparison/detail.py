"""What is kept of a layer for its pictures: where its errors lie, their sizes and the worst one's window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..dialects import window_of
from ..ir import Array, Op
from ..windows import Index, Study
from .measure import gaps

_TILES = 32
_NEIGHBOURS = 1


@dataclass(frozen=True, eq=False)
class Detail:
    heat: Array
    """The largest error in each tile of the last two spatial axes."""
    worst_tile: tuple[int, int]
    histogram: dict[str, int]
    """How many elements have an error of 0, up to each power of ten, or without limit."""


def _tiled(plane: Array) -> Array:
    for axis, size in enumerate(plane.shape):
        plane = np.maximum.reduceat(plane, range(0, size, -(-size // _TILES)), axis)
    return plane


def _histogram(exponents: Array, zeros: int) -> dict[str, int]:
    """From counts by f32 exponent, which are quicker to take than logarithms. Edges are within a factor of 2."""
    exponents[0] -= zeros
    powers = np.ceil((np.arange(255) - 127) * np.log10(2)).astype(int)
    used = powers[exponents[:255] > 0]
    counts = {"0": zeros}
    for power in range(max(used.min(), used.max() - 7), used.max() + 1) if used.size else ():
        within = powers <= power if len(counts) == 1 else powers == power
        counts[f"≲1e{power}"] = int(exponents[:255][within].sum())
    return counts | ({"∞": int(exponents[255])} if exponents[255] else {})


def detail(expected: Array, got: Array, worst: Index, channels_first: bool) -> Detail:
    if expected.ndim < 4 or channels_first:  # the last two axes are the plane
        extra = (1,) * max(2 - expected.ndim, 0)
        expected, got = (array.reshape(*extra, *array.shape, 1) for array in (expected, got))
        worst = (*[0] * len(extra), *worst, 0)
    largest = np.zeros(expected.shape[-3:], np.float32)
    exponents, zeros = np.zeros(256, np.int64), 0
    for lead in np.ndindex(expected.shape[:-3]):
        gap = gaps(expected[lead], got[lead]).astype(np.float32, copy=False)
        np.maximum(largest, gap, out=largest)
        exponents += np.bincount((gap.view(np.int32) >> 23).ravel(), minlength=256)
        zeros += gap.size - int(np.count_nonzero(gap))
    row, column = (at // -(-size // _TILES) for at, size in zip(worst[-3:-1], largest.shape))
    return Detail(_tiled(largest.max(-1)), (row, column), _histogram(exponents, zeros))


@dataclass(frozen=True, eq=False)
class WorstWindow:
    study: Study
    """The worst element and its neighbours, with the inputs that they read."""
    selected: Index


def worst_window(op: Op, arrays: Sequence[Array], flat_index: int, bias: Array | None) -> WorstWindow:
    """Cut the part around one element out of a `tf` window op, so that the whole tensors need not be kept."""
    window, data = window_of(op), arrays[window_of(op).operand]
    batch, *place = map(int, np.unravel_index(flat_index, op.output.shape))
    *spatial, channel = (*place[1:], place[0]) if window.channels_first else place
    values = np.moveaxis(data[batch], 0, -1) if window.channels_first else data[batch]
    backwards = window.kind == "transposed"
    cuts, axes, selected, starts = [], [], [], []
    for axis, at in zip(window.axes, spatial):
        near = (axis.readers(at) or [min((at + axis.before) // axis.stride, axis.out - 1)]) if backwards else [at]
        first, last = max(near[0] - _NEIGHBOURS, 0), min(near[-1] + _NEIGHBOURS, axis.out - 1)
        low, part = axis.around(first, last)
        axes.append(part)
        cuts.append(slice(first, last + 1) if backwards else slice(low, low + part.size))
        starts.append(low if backwards else first)
        selected.append(at - starts[-1])
    weight, channels = None, slice(channel, channel + 1)
    if window.kind == "depthwise":
        source, multiple = divmod(channel, arrays[1].shape[-1])
        channels, weight = slice(source, source + 1), arrays[1][..., source : source + 1, multiple : multiple + 1]
    elif backwards:
        group, within = divmod(channel, arrays[1].shape[-2])
        width = values.shape[-1] * arrays[1].shape[-2] // op.output.shape[1 if window.channels_first else -1]
        channels = slice(group * width, (group + 1) * width)
        weight = arrays[1][..., within : within + 1, channels]
    elif window.kind == "conv":
        width = arrays[1].shape[-2]
        group = channel * (values.shape[-1] // width) // arrays[1].shape[-1]
        channels, weight = slice(group * width, (group + 1) * width), arrays[1][..., channel : channel + 1]
    study = Study(
        window.kind,
        tuple(axes),
        values[(*cuts, channels)].astype(np.float64),
        None if weight is None else weight.astype(np.float64),
        0 if bias is None else float(bias[channel]),
        origin=((*(cut.start for cut in cuts), channels.start), (*starts, channel)),
    )
    return WorstWindow(study, (*selected, 0))
