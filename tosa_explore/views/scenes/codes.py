"""A layer's float values over the grid of codes that they are rounded to: as a histogram, and channel by channel."""

import math

import numpy as np

from ...comparison.noise import Grid, Totals
from ...comparison.ranking import Noise
from ...display import count, number
from ...ir import Array
from .scene import Box, Line, Scene, Text, flow, note, stack

_HEIGHT, _BINS, _MOST_LINES = 72, 48, 32


class _Plot:
    """Values run across it, from the least of `reach` to the greatest. Behind them is the grid."""

    def __init__(self, reach: Array, grid: Grid | None, width: float) -> None:
        finite, margin = reach[np.isfinite(reach)], grid.step if grid else 0
        low, high = finite.min(initial=0) - margin, finite.max(initial=0) + margin
        self.limits, self._width, self.lines = (low, high if high > low else 1), width, ""
        self.held = (grid.lowest - margin, grid.highest + margin) if grid else self.limits
        self.scene = Scene(width, _HEIGHT + 16, [Box(0, 0, width, _HEIGHT, "rule")])
        for value, anchor in zip(self.limits, ("start", "end")):
            self.scene.shapes.append(Text(self._x(value), _HEIGHT + 9, number(value), 11, "muted", anchor))
        if 0.15 < self._x(0) / width < 0.85:  # clear of the other two
            self.scene.shapes.append(Text(self._x(0), _HEIGHT + 9, "0", 11, "muted", "middle"))
        if grid:
            self.span(grid.lowest, grid.highest, 0, _HEIGHT, "heat1")
            codes = np.linspace(grid.lowest, grid.highest, grid.codes)
            codes = codes[(codes >= low) & (codes <= high)]
            every = math.ceil(len(codes) / _MOST_LINES)
            self.scene.shapes += [Line(self._x(code), 0, 0, _HEIGHT, "code") for code in codes[::every]]
            self.lines = f"Lines are {every:,} codes apart." if every > 1 else "Each line is a code."

    def _x(self, value: float) -> float:
        return round(float(np.interp(np.nan_to_num(value), self.limits, (0, self._width))), 1)

    def span(self, low: float, high: float, top: float, height: float, style: str) -> None:
        self.scene.shapes.append(Box(self._x(low), top, max(self._x(high) - self._x(low), 2), height, style))


def _histogram(totals: Totals, grid: Grid | None, width: float) -> Scene:
    """The rare values that are clipped may be missing from the sample, so the plot then has room for them all."""
    values = totals.values
    plot = _Plot(np.append(totals.lowest, totals.highest) if totals.clipped else values, grid, width)
    counts, edges = np.histogram(values, _BINS, plot.limits)
    held, _ = np.histogram(values[values == values.clip(*plot.held)], edges)
    for shown, style in ((np.where(counts > held, counts, 0), "bad-bar"), (held, "bar")):
        for at in np.flatnonzero(shown):
            height = (_HEIGHT - 4) * math.log1p(shown[at]) / math.log1p(counts.max())
            plot.span(edges[at], edges[at + 1], _HEIGHT - height, height, style)
    caption = f"A sample of {count(len(values), 'value')}, counted on a log scale. {plot.lines}"
    return stack(plot.scene, note(caption, width), gap=0)


def _channels(totals: Totals, grid: Grid | None, width: float) -> Scene:
    channels = len(totals.lowest)
    plot = _Plot(np.concatenate([totals.lowest, totals.highest, grid[1:] if grid else []]), grid, width)
    starts = range(0, channels, math.ceil(channels / _BINS))
    pitch = _HEIGHT / len(starts)
    for row, ends in enumerate(zip(np.fmin.reduceat(totals.lowest, starts), np.fmax.reduceat(totals.highest, starts))):
        for (low, high), style in {ends: "bad-bar", tuple(np.clip(ends, *plot.held)): "bar"}.items():
            plot.span(low, high, (row + 0.15) * pitch, 0.7 * pitch, style)
    shared = f", {starts.step} to a row" if starts.step > 1 else ""
    return stack(plot.scene, note(f"The range of {count(channels, 'channel')}{shared}. {plot.lines}", width), gap=0)


def noise_pictures(noise: Noise, width: float) -> Scene:
    totals, grid, tensor = noise.totals, noise.grid, f"The float values of {noise.pair.layers[-1]}"
    key = f"{tensor}. They have no codes, because this tensor stays in float."
    if grid:
        key = f"{tensor}, over {grid.codes:,} codes from {number(grid.lowest)} to {number(grid.highest)}."
        key += f" Red is clipped: {count(totals.clipped, 'value')} in all." if totals.clipped else ""
    plots = (draw(totals, grid, width / 2 - 14) for draw in (_histogram, _channels))
    return stack(note(key, width), flow(*plots, width=width))
