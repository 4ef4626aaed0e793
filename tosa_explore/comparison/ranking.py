"""Ranks the layers of a quantized model by the noise that each adds, and says why it does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..display import count, number
from ..ir import Array, Value
from .noise import Grid, Totals, decibels
from .pairing import Pair
from .structure import as_graph, is_join

ORDINARY_DB = 25
"""A layer that keeps this much needs no cause. Rounding to 256 codes leaves 30 to 45 dB."""
_FAR_LARGER = 8  # times, which costs 3 of 8 bits
_GAP = 100  # times, between the values that a mask leaves and those that it hides
_LEAST_GROUP = 0.1  # of the values, below such a gap
_ALIKE = 0.02  # between the scales of a sum and its operands, which the converter makes nearly the same
_ZEROED = 0.3  # of a layer's weights
_PROBABILITY_STEPS = (2.0**-8, 2.0**-15)  # which TFLite gives a softmax or a sigmoid
_WIDER = "Keep it and the layers that read it in float, or use int16 activations."
_ADVICE = {
    "clipped": "Calibrate on samples like these.",
    "wide range": "Calibrate without outliers, or else use int16 activations.",
    "loud channel": f"Scale that channel down here and up in the next layer. {_WIDER}",
    "shared scale": "Bring them to one size before they are joined, or return them as separate outputs.",
    "zeroed": "Keep it in float. For a mask, a value such as -20 in the place of a huge one also does.",
}


@dataclass(frozen=True, eq=False)
class Noise:
    """What quantizing did to one layer. Each figure is the float model's signal over a noise, in dB."""

    layers: tuple[str, ...]
    """Those that were measured as one, in order."""
    worst: float
    """The least of `sqnr`, of its median channel's, and of that of the values which a mask leaves."""
    cause: str
    """One of a few fixed words, or empty if the noise is ordinary or has no one cause."""
    sentence: str
    pair: Pair = field(repr=False)
    totals: Totals = field(repr=False)

    @property
    def layer(self) -> str:
        return self.layers[-1]

    @property
    def sqnr(self) -> float:
        """Over the noise that the layer adds itself."""
        return float(decibels(self.totals.signal.sum(), self.totals.own_noise.sum()))

    @property
    def sqnr_so_far(self) -> float:
        return float(decibels(self.totals.signal.sum(), self.totals.noise_so_far.sum()))

    @property
    def by_channel(self) -> Array:
        return np.asarray(decibels(self.totals.signal, self.totals.own_noise))

    @property
    def by_channel_so_far(self) -> Array:
        return np.asarray(decibels(self.totals.signal, self.totals.noise_so_far))

    @property
    def grid(self) -> Grid | None:
        return Grid.of(self.pair.theirs)

    @property
    def advice(self) -> str:
        return _ADVICE.get(self.cause, "")

    def table_row(self) -> tuple[str, ...]:
        return self.layer, *(f"{each:z.0f} dB" for each in (self.sqnr, self.worst, self.sqnr_so_far)), self.cause

    def to_dict(self) -> dict[str, Any]:
        keys = ("layer", "layers", "sqnr", "worst", "sqnr_so_far", "cause", "sentence", "advice")
        return {key: getattr(self, key) for key in keys}


class _Split(NamedTuple):
    """Values that fall into two groups of very different size."""

    small: float
    large: float
    sqnr: float
    """Of the small group."""


def _split(totals: Totals) -> _Split | None:
    sizes = np.abs(totals.values)
    ordered = np.sort(sizes[sizes > 0])
    below = np.flatnonzero(ordered[1:] > _GAP * ordered[:-1])
    if not len(below) or below[-1] < _LEAST_GROUP * len(ordered):
        return None
    small, large = ordered[below[-1] : below[-1] + 2]
    group = sizes <= small
    return _Split(small, large, decibels(np.square(sizes[group]).sum(), np.square(totals.errors[group]).sum()))


def _worst(totals: Totals, grid: Grid | None) -> float:
    """Most probabilities are near 0, and are meant to round to it. So they are judged only as a whole."""
    figures, live = [decibels(totals.signal.sum(), totals.own_noise.sum())], totals.signal > 0
    if live.any() and grid and grid.step not in _PROBABILITY_STEPS:
        figures.append(np.quantile(decibels(totals.signal, totals.own_noise)[live], 0.5, method="lower"))
        figures += [split.sqnr] if (split := _split(totals)) else []
    return float(min(figures))


def _share_of_zeros(weight: Value) -> float:
    assert weight.data is not None
    grid = weight.type.quantization
    return float(np.mean(weight.data == (grid.zero_points[0] if grid else 0)))


def _zeroed_weights(pair: Pair) -> str | None:
    own = [value for op in pair.ops for value in op.inputs if value.data is not None]
    for weight in (value for op in pair.their_ops for value in op.inputs if value.data is not None):
        if weight.type.quantization and weight.dtype != "i32":  # which is a bias
            before = [_share_of_zeros(each) for each in own if each.size == weight.size]
            if before and (share := _share_of_zeros(weight) - min(before)) >= _ZEROED:
                return f"{share:.0%} of its {count(weight.size, 'weight')} round to 0, beside much larger ones."
    return None


def _spanned(size: float, grid: Grid) -> str:
    return "less than one code" if size < grid.step else f"{size / grid.step:.0f} of the {grid.codes:,} codes"


class _Explainer:
    def __init__(self, totals: Mapping[Pair, Totals]) -> None:
        self._totals, self._readers = totals, readers_of_pairs([*totals])

    def _sharing_the_grid(self, pair: Pair) -> Pair | None:
        """The first later tensor that has the same grid and far larger values. Its range is what set the scale."""
        same = on_the_same_grid(pair, self._readers)
        return next((each for each in same if self._totals[each].size > _FAR_LARGER * self._totals[pair].size), None)

    def _too_coarse(self, noise: Noise, grid: Grid) -> Noise:
        """Rounding to the grid is what does the harm."""
        totals, step = noise.totals, f"one step is {number(grid.step)}"
        low, high = totals.lowest.min(), totals.highest.max()
        values = f"values from {number(low)} to {number(high)}"
        if len(np.unique(totals.values)) == 2 and totals.size < grid.step:
            return replace(noise, cause="zeroed", sentence=f"This mask, with {values}, is all 0, because {step}.")
        joined = self._sharing_the_grid(noise.pair)
        layers = (*noise.layers, joined.layers[-1]) if joined else noise.layers
        larger = self._totals[joined] if joined else totals
        if (split := _split(larger)) and larger.lowest.min() == -larger.size and not _is_a_join(joined or noise.pair):
            text = f"A mask of {number(-larger.size)} sets the scale, so {step}, and the values that it leaves"
            sentence = f"{text}, up to {number(split.small)}, round to {_spanned(split.small, grid)}."
            return replace(noise, layers=layers, cause="zeroed", sentence=sentence)
        if joined:
            text = f"{noise.layer} has {values}, and must share a scale with values up to {number(larger.size)}"
            sentence = f"{text}, so {step} and it uses {_spanned(high - low, grid)}."
            return replace(noise, layers=layers, cause="shared scale", sentence=sentence)
        sizes = np.maximum(totals.highest, -totals.lowest)
        usual = float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 0
        is_filled = _FAR_LARGER * (high - low) > grid.highest - grid.lowest
        if is_filled and totals.size > _FAR_LARGER * usual:
            text = f"Channel {sizes.argmax()} reaches {number(totals.size)} and the median channel {number(usual)}"
            return replace(noise, cause="loud channel", sentence=f"{text}, which is {_spanned(usual, grid)}.")
        most = float(np.quantile(np.abs(totals.values), 0.99))
        if not is_filled or totals.size > _FAR_LARGER * most:
            text = f"Its range is {number(grid.lowest)} to {number(grid.highest)}, but 99% of its values are within"
            return replace(
                noise, cause="wide range", sentence=f"{text} {number(most)}, which is {_spanned(most, grid)}."
            )
        return noise

    def noise(self, pair: Pair) -> Noise:
        totals, grid = self._totals[pair], Grid.of(pair.theirs)
        noise = Noise(pair.layers, _worst(totals, grid), "", "", pair, totals)
        kind = "which is ordinary" if noise.worst >= ORDINARY_DB else "and no one cause was found"
        noise = replace(noise, sentence=f"It keeps {noise.worst:.0f} dB over its own noise, {kind}.")
        if noise.worst >= ORDINARY_DB:
            return noise
        own, values = totals.own_noise.sum(), totals.per_channel * len(totals.signal)
        if grid and totals.clipped and totals.clipping_noise > own / 2:
            reach = f"{number(totals.lowest.min())} to {number(totals.highest.max())}"
            text = f"{totals.clipped / values:.1%} of its values are clipped: they go from {reach}, and calibration saw"
            return replace(noise, cause="clipped", sentence=f"{text} {number(grid.lowest)} to {number(grid.highest)}.")
        is_rounding = grid is not None and own <= values * (grid.step / 2) ** 2
        if not is_rounding and (sentence := _zeroed_weights(pair)):
            return replace(noise, cause="zeroed", sentence=sentence)
        return (
            self._too_coarse(noise, grid)
            if grid and np.median(totals.own_noise) <= totals.per_channel * grid.step**2
            else noise
        )


def _is_a_join(pair: Pair) -> bool:
    return any(is_join(op) for op in pair.ops)


def readers_of_pairs(pairs: Sequence[Pair]) -> dict[Pair, list[Pair]]:
    by_tensor = {pair.theirs: pair for pair in pairs}
    readers: dict[Pair, list[Pair]] = {pair: [] for pair in pairs}
    for pair in pairs:
        for tensor in as_graph(pair.their_ops).inputs:
            if tensor in by_tensor:
                readers[by_tensor[tensor]].append(pair)
    return readers


def _is_alike(grid: Grid | None, other: Grid | None) -> bool:
    return bool(grid and other and math.isclose(grid.step, other.step, rel_tol=_ALIKE))


def on_the_same_grid(first: Pair, readers: Mapping[Pair, Sequence[Pair]]) -> list[Pair]:
    """The pair, and those after it to which its grid is handed on."""
    found, grid = [first], Grid.of(first.theirs)
    for pair in found if grid else ():  # which grows
        found += [each for each in readers[pair] if each not in found and _is_alike(grid, Grid.of(each.theirs))]
    return found


def ranked(totals: Mapping[Pair, Totals]) -> list[Noise]:
    """Worst first. Of those that have lost everything, the earliest is first, because it may have ruined the rest."""
    noises = map(_Explainer(totals).noise, totals)
    return sorted(noises, key=lambda each: (max(each.worst, 0), max(each.sqnr, 0)))
