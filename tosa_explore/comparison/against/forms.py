"""How one of their tensors holds one of the source's: in which layout, and in which numbers."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...ir import Array, Value, dtypes

Order = tuple[int, ...]
_MOST_AXES = 4  # that are not of size 1, for which every order is tried
_USUAL_LAYOUTS = 3  # with which `orders` starts
_CODES = ("i8", "ui8", "i16")
_SAME_TENSOR = 0.99  # the least correlation
_FITTED = 1 << 14  # elements
_ON_THE_GRID = 0.1  # of a code. It leaves room for a dump in f16
_AS_IT_IS = (0, 0)  # a scale and an offset


@dataclass(frozen=True)
class Form:
    source: Value
    theirs: Value
    order: Order
    """The source's axes, in the order in which their tensor has them."""
    scale: float = 0
    """If it is not 0, the source's number is `theirs * scale + offset`. One of the two is then a code."""
    offset: float = 0

    @property
    def shape_fits(self) -> bool:
        """Whether their tensor has the source's axes, and not only as many elements."""
        sizes = [self.source.shape[axis] for axis in self.order]
        return [size for size in sizes if size != 1] == [size for size in self.theirs.shape if size != 1]

    @property
    def moves_nothing(self) -> bool:
        long_axes = [axis for axis in self.order if self.source.shape[axis] != 1]
        return long_axes == sorted(long_axes)

    def numbers(self, tensor: Array) -> Array:
        """Their elements as the source would have them."""
        with np.errstate(all="ignore"):
            if self.scale:
                tensor = tensor * np.float32(self.scale) + np.float32(self.offset)
            if tensor.dtype.kind == "f" and not dtypes.is_inexact(self.source.dtype):
                tensor = np.rint(tensor)
            return np.asarray(tensor, dtypes.to_numpy(self.source.dtype), order="C")

    def is_lossless(self, tensor: Array) -> bool:
        """Whether the source's integers can hold their numbers. If not, a cast could make a wrong one look right."""
        own = dtypes.to_numpy(self.source.dtype)
        has_the_same_bits = own.kind in "iu" and tensor.dtype.kind in "iu" and own.itemsize == tensor.itemsize
        if dtypes.is_inexact(self.source.dtype) or own == tensor.dtype or has_the_same_bits:
            return True
        if not self.scale:
            return np.array_equal(self.numbers(tensor), tensor)
        codes = tensor.astype(np.float64) * self.scale + self.offset
        return bool((np.abs(codes - self.numbers(tensor)) < _ON_THE_GRID).all())

    def decoded(self, tensor: Array) -> Array:
        """Their tensor as the source would have it."""
        array = tensor.reshape([self.source.shape[axis] for axis in self.order]).transpose(np.argsort(self.order))
        return self.numbers(array)

    def encoded(self, array: Array) -> Array:
        """The source's tensor as they would have it."""
        tensor, dtype = array.transpose(self.order).reshape(self.theirs.shape), dtypes.to_numpy(self.theirs.dtype)
        with np.errstate(all="ignore"):
            if self.scale:
                tensor = (tensor.astype(np.float32) - self.offset) / self.scale
            if self.scale and dtype.kind in "iu":
                tensor = np.clip(np.rint(tensor), np.iinfo(dtype).min, np.iinfo(dtype).max)
            return np.asarray(tensor, dtype, order="C")


def orders(value: Value) -> list[Order]:
    """The layouts that are worth trying, starting with the source's own and with the usual moves of the channels."""
    ones, axes = ([axis for axis, size in enumerate(value.shape) if (size == 1) == short] for short in (True, False))
    rank = value.rank
    usual = [range(rank), (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)] if rank > 2 else [axes]
    found = [tuple(axis for axis in order if axis in axes) for order in usual]
    found += itertools.permutations(axes) if len(axes) <= _MOST_AXES else ()
    return [(*ones, *order) for order in dict.fromkeys(found)]


def holds_codes(source: Value, theirs: str) -> bool:
    return dtypes.is_float(source.dtype) and theirs in _CODES


def readings(source: Value, theirs: str) -> list[tuple[float, float]]:
    """Each scale and offset by which numbers of their type could be the source's, with nothing fitted.

    TOSA has no uint8. Tools hold one as the int8 that is 128 less, or as the int8 with the same bits.
    Back ends often dump a tensor of codes as the floats that those stand for.
    """
    grid = source.type.quantization
    if source.dtype in dtypes.PARTS or theirs in dtypes.PARTS:
        return []
    if dtypes.is_float(source.dtype):
        return [_AS_IT_IS] if dtypes.is_float(theirs) else []
    if dtypes.is_float(theirs):
        return [(1 / grid.scales[0], grid.zero_points[0]), _AS_IT_IS] if grid and grid.scales[0] else [_AS_IT_IS]
    if grid and dtypes.to_numpy(source.dtype).itemsize != dtypes.to_numpy(theirs).itemsize:
        return []
    shift = {("ui8", "i8"): 128, ("i8", "ui8"): -128}.get((source.dtype, theirs))
    return [(1, shift), _AS_IT_IS] if shift else [_AS_IT_IS]


def with_grid(form: Form, array: Array | None, tensor: Array | None) -> Form | None:
    """With the scale and the zero point that their type declares, or else with those that fit best."""
    grid = form.theirs.type.quantization
    if grid and not grid.per_channel:
        return replace(form, scale=grid.scales[0], offset=-grid.zero_points[0] * grid.scales[0])
    if array is None or tensor is None:
        return None
    places = np.random.default_rng(0).integers(array.size, size=_FITTED) if array.size > _FITTED else slice(None)
    numbers, codes = array.transpose(form.order).flat[places].astype(np.float64), tensor.flat[places]
    limits = np.iinfo(codes.dtype)
    inside = (codes > limits.min) & (codes < limits.max) & np.isfinite(numbers)
    if len(np.unique(codes[inside])) < 2 or not numbers[inside].std():
        return None
    if np.corrcoef(codes[inside], numbers[inside])[0, 1] < _SAME_TENSOR:  # only their spreads can be set side by side
        inside = np.isfinite(numbers)
    scale = float(numbers[inside].std() / codes[inside].std())
    zero_point = round(codes[inside].mean() - numbers[inside].mean() / scale)
    return replace(form, scale=scale, offset=-zero_point * scale)


def forms_by_shape(
    source: Value, theirs: Value, array: Array | None, tensor: Array | None, is_dumped: bool = False
) -> Iterator[Form]:
    """Those that the two types allow, the likeliest first.

    If no order of the axes fits, it was reshaped. A flat tensor in a dump may have had any of the usual layouts.
    """
    if not theirs.type.static or theirs.size != source.size or not dtypes.is_numeric(theirs.dtype):
        return
    every = orders(source)
    reshaped = every[:_USUAL_LAYOUTS] if is_dumped and theirs.size in theirs.shape else every[:1]
    for order in [each for each in every if Form(source, theirs, each).shape_fits] or reshaped:
        if holds_codes(source, theirs.dtype):
            yield from filter(None, [with_grid(Form(source, theirs, order), array, tensor)])
        forms = (Form(source, theirs, order, *reading) for reading in readings(source, theirs.dtype))
        yield from (form for form in forms if tensor is None or form.is_lossless(tensor))
