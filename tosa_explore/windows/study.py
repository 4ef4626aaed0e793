"""A window op on concrete values: its output, and which cells each output reads."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..dialects import Window
from ..dialects.windows import POOLS, Kind, misfit
from ..errors import InputError
from ..geometry import Axis
from ..ir import Array, dtypes
from ..runtime.convolutions import convolve_transposed, sums_of
from ..runtime.fused import convolve
from ..runtime.pools import Pool, divisors, pool_on_cpu

Index = tuple[int, ...]
"""Spatial coordinates, then the channel."""


@dataclass(frozen=True, eq=False)
class Study:
    kind: Kind
    axes: tuple[Axis, ...]
    """For a transposed convolution they run from the output to the input."""
    values: Array | None = None
    """[*spatial, channels]. None shows the geometry alone."""
    weight: Array | None = None
    """TensorFlow's layout: [*kernel, in, out]; depthwise [*kernel, in, multiplier]; transposed [*kernel, out, in]."""
    bias: float = 0
    counted: tuple[tuple[int, int], ...] = ()
    """On each axis, how much of each pad counts as zeros in an average."""
    ignore_nan: bool = True
    zero_point: int = 0
    """What an int8 average subtracts before it rounds."""
    pad_value: int = 0
    """What stands for zero in padding that counts."""
    origin: tuple[Index, Index] | None = None
    """Where the input and the output start, when they are cut from larger tensors."""
    same: bool = False
    """Whether the pads come from SAME."""
    starts_at_lowest: bool = False
    """Whether a window of only NaN or -inf gives the lowest f32, as it does in TensorFlow."""

    @property
    def window(self) -> Window:
        return Window(self.kind, self.axes)

    @property
    def is_pool(self) -> bool:
        return self.kind in POOLS

    @property
    def input_origin(self) -> Index:
        return self.origin[0] if self.origin else (0,) * (len(self.axes) + 1)

    @property
    def output_origin(self) -> Index:
        return self.origin[1] if self.origin else (0,) * (len(self.axes) + 1)

    @property
    def is_int8(self) -> bool:
        return self.values is not None and self.values.dtype == np.int8

    @property
    def channels(self) -> int:
        return 1 if self.values is None else int(self.values.shape[-1])

    @property
    def out_shape(self) -> Index:
        channels = self.channels
        if self.weight is not None:
            channels = self.weight.shape[-2 if self.kind == "transposed" else -1]
        return (*self.window.out, channels * (self.channels if self.kind == "depthwise" else 1))

    @property
    def problem(self) -> str | None:
        """Why there is no output, if there is none."""
        for name, axis in self.window.named:
            if axis.size < 1 and self.kind == "transposed":
                return f"The padding crops {axis.before + axis.after} cells of {name}, which leaves no output."
        return misfit(self.window)

    @cached_property
    def counting_axes(self) -> tuple[Axis, ...]:
        """The axes once the padding that counts has been made real."""
        return tuple(axis.absorbed(*pads) for axis, pads in zip(self.axes, self.counted)) or self.axes

    @cached_property
    def divisors(self) -> Array:
        return divisors(self.counting_axes)

    @cached_property
    def output(self) -> Array:
        """[*spatial, channels]. A window with no cell gives -inf as a maximum and NaN as an average."""
        if self.problem or self.values is None:
            raise InputError(self.problem or "This picture has no values.")
        with np.errstate(all="ignore"):
            return self._pooled(self.values) if self.weight is None else self._convolved(self.values, self.weight)

    def _pooled(self, values: Array) -> Array:
        if self.counted:
            values = np.pad(values, [*self.counted, (0, 0)], constant_values=self.pad_value)
        dtype = dtypes.from_name(values.dtype.name)
        pool = Pool(self.kind, self.counting_axes, dtype, self.ignore_nan, self.zero_point, self.zero_point)
        result: Array = pool_on_cpu(pool, values[None])[0]
        if self.kind == "max" and not self.is_int8 and self.starts_at_lowest:
            return np.asarray(np.fmax(result, np.finfo(np.float32).min))
        if self.kind == "max" and not self.is_int8 and not self.divisors.all():
            return np.where(self.divisors[..., None], result, -np.inf)
        return result

    def _convolved(self, values: Array, weight: Array) -> Array:
        if self.kind != "depthwise":
            weight = np.moveaxis(weight, -2 if self.kind == "transposed" else -1, 0)
        if self.kind == "transposed":
            return np.asarray(convolve_transposed(np, values[None], weight, self.axes)[0] + self.bias)
        return np.asarray(convolve(np, sums_of(np, self.kind, 1, self.axes, weight), values[None])[0] + self.bias)

    @property
    def ones(self) -> Array:
        """The gradient of the sum of the outputs, with respect to those."""
        return np.broadcast_to(np.float64(1), self.out_shape)

    @cached_property
    def gradient(self) -> Array:
        """[*spatial, channels]: the gradient of the sum of a pool's outputs.

        An average spreads 1 evenly over its window. A maximum gives it all to the first cell that holds it.
        """
        assert self.values is not None
        if self.kind == "max":
            winners = self._winners()
            return np.bincount(winners[winners >= 0], minlength=self.values.size).reshape(self.values.shape)
        shares = (1 / np.maximum(self.divisors, 1))[None, ..., None]
        ones = np.ones((1, *self.window.each("kernel"), 1))
        return np.broadcast_to(convolve_transposed(np, shares, ones, self.axes)[0], self.values.shape)

    def _winners(self) -> Array:
        """For each output, where its winner is among the flattened values, or -1. The last axis is settled first."""
        assert self.values is not None
        ignored = -1e308 if self.starts_at_lowest else -1.5e308  # it still wins a window that holds nothing better
        best = np.nan_to_num(self.values.astype(float), nan=ignored if self.ignore_nan else np.inf, neginf=-1e308)
        places = np.arange(best.size).reshape(best.shape)
        for dimension, axis in reversed(list(enumerate(self.axes))):
            values, sources = (np.moveaxis(each, dimension, 0) for each in (best, places))
            best, places = np.full((axis.out, *values.shape[1:]), -np.inf), np.full((axis.out, *values.shape[1:]), -1)
            for outputs, cells in map(axis.reach, range(axis.kernel)):
                wins = values[cells] > best[outputs]
                best[outputs][wins], places[outputs][wins] = values[cells][wins], sources[cells][wins]
            best, places = (np.moveaxis(each, 0, dimension) for each in (best, places))
        return places

    @cached_property
    def stages(self) -> tuple["Study", "Study"]:
        """A 3-D pool as two: each plane alone, and then across the planes."""
        depth, *plane = self.axes
        none = ((0, 0),) if self.counted else ()
        first = replace(self, axes=(Axis(depth.size, 1), *plane), counted=none + self.counted[1:])
        pooled = None if self.values is None else first.output
        across = (depth, *(Axis(axis.out, 1) for axis in plane))
        return first, replace(self, axes=across, values=pooled, counted=self.counted[:1] + none * 2)

    def channels_read(self, channel: int) -> range:
        if self.kind in ("conv", "transposed"):
            return range(self.channels)
        first = channel * self.channels // self.out_shape[-1]
        return range(first, first + 1)

    def reads(self, output: Index) -> list[dict[int, int]]:
        """On each spatial axis, the input positions that an output reads, each with its place in the kernel."""
        if self.kind == "transposed":
            return [
                {cell: axis.cells(cell).index(at) for cell in axis.readers(at)} for axis, at in zip(self.axes, output)
            ]
        return [{cell: tap for tap, cell in enumerate(axis.cells(at))} for axis, at in zip(self.axes, output)]

    def readers(self, cell: Index) -> list[list[int]]:
        """On each spatial axis, the outputs that an input position reaches."""
        if self.kind == "transposed":
            return [list(axis.cells(at)) for axis, at in zip(self.axes, cell)]
        return [axis.readers(at) for axis, at in zip(self.axes, cell)]

    def is_real(self, cell: Index) -> bool:
        return self.kind == "transposed" or all(0 <= at < axis.size for axis, at in zip(self.axes, cell))

    def counts(self, cell: Index) -> bool:
        """Whether a position takes part in the arithmetic, as a real cell or as a zero."""
        pads = self.counted or [(0, 0)] * len(self.axes)
        return not self.is_pool or all(-a <= at < axis.size + b for axis, (a, b), at in zip(self.axes, pads, cell))

    def term_count(self, output: Index) -> int:
        return math.prod(map(len, self.reads(output))) * len(self.channels_read(output[-1]))

    def cells(self, output: Index) -> Iterator[Index]:
        """All that an output reads, padding included."""
        for channel in self.channels_read(output[-1]):
            yield from ((*cell, channel) for cell in itertools.product(*self.reads(output)))

    def weights(self, channel: int, out_channel: int) -> Array:
        """The kernel that takes one input channel to one output channel."""
        assert self.weight is not None
        if self.kind == "transposed":
            return self.weight[..., out_channel, channel]
        return self.weight[..., channel, out_channel % self.weight.shape[-1]]

    def real_values(self, output: Index) -> tuple[Array, list[list[int]]]:
        """The real cells under a pool's window, and their positions on each axis."""
        assert self.values is not None
        cells = [[cell for _, cell in axis.taps(at)] for axis, at in zip(self.axes, output)]
        return self.values[..., output[-1]][np.ix_(*cells)], cells

    def ties(self, output: Index, most: int = 1024) -> list[Index]:
        """The cells that hold a max pool's result, in the order in which they are read."""
        block, cells = self.real_values(output)
        result = self.output[output]
        places = np.argwhere(block != block if result != result else block == result)[:most]
        return [(*(axis[at] for axis, at in zip(cells, place)), output[-1]) for place in places]

    def winner(self, output: Index) -> Index | None:
        if self.kind != "max" or self.values is None:
            return None
        return next(iter(self.ties(output, 1)), None)
