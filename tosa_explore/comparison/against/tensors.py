"""Their tensors, and the search among them for those that resemble one of the source's."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...errors import ConversionError
from ...ir import Array, Op, Value, dtypes
from ...runtime import Device, run_op
from .forms import Form, holds_codes, orders, readings, with_grid
from .structure import variables
from .theirs import Theirs

_SAMPLE = 256  # elements
_ALIKE = 0.25  # the largest distance at which two tensors may be the same one
_LOOKED_AT = 256  # tensors of one size and type, counted from where the layer starts in their graph
_TELLING = 4  # distinct numbers
_HUGE = 1e30
RELATED = 0.85
"""The distance between two tensors whose correlation is about a half."""


class Likeness(NamedTuple):
    distance: float
    form: Form


@cache
def _places(size: int) -> Array:
    return np.arange(size) if size <= _SAMPLE else np.sort(np.random.default_rng(0).integers(size, size=_SAMPLE))


def sample(array: Array, read: Callable[[Array], Array] = np.asarray) -> Array:
    numbers = read(array.flat[_places(array.size)]).astype(np.float64)
    return np.asarray(np.clip(np.nan_to_num(numbers, nan=_HUGE / 3), -_HUGE, _HUGE))


def is_telling(array: Array) -> bool:
    """Whether another tensor would hardly equal it by chance."""
    return len(np.unique(sample(array))) >= _TELLING


def have_the_same_numbers(left: Array, right: Array) -> bool:
    """In any order, and as nearly as bf16 would keep them."""
    if left.size != right.size:
        return False
    first, second = (np.sort(each.astype(np.float64), axis=None) for each in (left, right))
    return np.allclose(first, second, rtol=2.0**-7, atol=2.0**-24, equal_nan=True)


def _distances(wanted: Array, samples: Array, any_scale: bool) -> Array:
    """For each sample, how far it is from the one wanted, as a share of how much that one varies."""
    centred = wanted - wanted.mean()
    spread = np.linalg.norm(centred) or np.linalg.norm(wanted) or 1
    if not any_scale:
        return np.asarray(np.linalg.norm(samples - wanted, axis=-1) / spread)
    samples = samples - samples.mean(-1, keepdims=True)
    correlations = samples @ centred / (np.linalg.norm(samples, axis=-1) * spread + 1 / _HUGE)
    return np.asarray(np.sqrt(1 - np.clip(correlations, 0, 1) ** 2))


class Tensors:
    def __init__(self, theirs: Theirs, inputs: Mapping[Value, Array], device: Device) -> None:
        self.theirs, self._device = theirs, device
        constants = {value: value.data for value in theirs.graph.outputs if value.data is not None}
        self.arrays: dict[Value, Array] = {**theirs.dumped, **inputs, **constants}
        self.stopped: dict[Op, ConversionError] = {}
        """The ops that could not be run."""
        self._run(theirs.graph.ops)
        self.end_to_end = dict(self.arrays)
        """As they were before any restart."""
        self._by_size: dict[int, dict[str, list[Value]]] = defaultdict(lambda: defaultdict(list))
        for value in theirs.values:
            if value in self.arrays and value.dtype not in dtypes.PARTS:
                self._by_size[value.size][value.dtype].append(value)
        self._samples: dict[Value, Array] = {}

    def _run(self, ops: Sequence[Op]) -> None:
        device = self._device
        for op in ops:
            try:
                if all(value in self.arrays for value in variables(op)):
                    made = run_op(op, lambda value: device.upload(self.arrays[value], value.dtype), device)
                    self.arrays |= {value: device.download(each, value.dtype) for value, each in zip(op.outputs, made)}
            except ConversionError as error:
                if op.output not in self.arrays:
                    self.stopped[op] = error

    def restart(self, value: Value, array: Array, kept: Container[Value]) -> None:
        """Runs what follows a tensor again, with another array in its place, as far as the `kept` ones."""
        changed, ops = {value}, []
        for op in self.theirs.graph.ops:
            if not changed.isdisjoint(op.inputs) and op.output not in kept:
                changed.update(op.outputs)
                ops.append(op)
        self.arrays[value] = array
        self._samples = {each: kept for each, kept in self._samples.items() if each not in changed}
        self._run(ops)

    def _sample(self, value: Value) -> Array:
        if value not in self._samples:
            self._samples[value] = sample(self.arrays[value])
        return self._samples[value]

    def of_size(self, size: int) -> list[Value]:
        return [value for values in self._by_size[size].values() for value in values]

    def distance(self, array: Array, form: Form, any_scale: bool = False) -> float:
        codes = holds_codes(form.source, form.theirs.dtype)
        theirs = self._sample(form.theirs) if codes else sample(self.arrays[form.theirs], form.numbers)
        return float(_distances(sample(array.transpose(form.order)), theirs, any_scale or codes))

    def _resembling(self, source: Value, array: Array, values: Sequence[Value], codes: bool) -> Iterator[Likeness]:
        """The `values` all have one type. With `codes`, their scale and their zero point are still to be found."""
        for scale, offset in [(0, 0)] if codes else readings(source, values[0].dtype):
            samples = np.stack([*map(self._sample, values)]) * (scale or 1) + offset
            if array.dtype.kind in "iu" and not dtypes.is_float(values[0].dtype):  # a sign may be read otherwise
                samples = samples.astype(np.int64).astype(array.dtype)
            for order in orders(source):
                distances = _distances(sample(array.transpose(order)), samples, codes)
                for index in np.flatnonzero(distances < _ALIKE):
                    form, tensor = Form(source, values[index], order, scale, offset), self.arrays[values[index]]
                    fitted = with_grid(form, array, tensor) if codes else form
                    if fitted and fitted.is_lossless(tensor):
                        yield Likeness(float(distances[index]), fitted)

    def like(self, source: Value, array: Array, start: int, quantized: bool) -> list[Likeness]:
        """The nearest first, and of those that are as near, the earliest. `start` is a place in their graph."""
        places, found = self.theirs.places, list[Likeness]()
        for dtype, values in self._by_size[source.size].items() if source.size else ():
            codes = quantized and holds_codes(source, dtype)
            if self.theirs.model:
                first = bisect.bisect_left(values, start, key=places.__getitem__)
                values = values[first : first + _LOOKED_AT]
            if values and (codes or readings(source, dtype)):
                found += self._resembling(source, array, values, codes)
        return sorted(found, key=lambda each: (each.distance, places[each.form.theirs]))
