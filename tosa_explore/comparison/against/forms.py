"""How one of their tensors holds one of the source's: in which layout, and in which numbers."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...ir import Array, Value, dtypes

Order = tuple[int, ...]
_MOST_AXES = 4  # that are not of size 1, for which every order is tried
_CODES = ("i8", "ui8", "i16")
_SAME_TENSOR = 0.99  # the least correlation
_FITTED = 1 << 14  # elements


@dataclass(frozen=True)
class Form:
    source: Value
    theirs: Value
    order: Order
    """The source's axes, in the order in which their tensor has them."""
    scale: float = 0
    """If it is not 0, their tensor holds codes, and the source's number is `code * scale + offset`."""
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

    def decoded(self, tensor: Array) -> Array:
        """Their tensor as the source would have it."""
        array = tensor.reshape([self.source.shape[axis] for axis in self.order]).transpose(np.argsort(self.order))
        if self.scale:
            array = array * np.float32(self.scale) + np.float32(self.offset)
        with np.errstate(all="ignore"):
            return np.asarray(array, dtypes.to_numpy(self.source.dtype), order="C")

    def encoded(self, array: Array) -> Array:
        """The source's tensor as they would have it."""
        tensor, dtype = array.transpose(self.order).reshape(self.theirs.shape), dtypes.to_numpy(self.theirs.dtype)
        with np.errstate(all="ignore"):
            if self.scale:
                codes = np.rint((tensor.astype(np.float32) - self.offset) / self.scale)
                tensor = np.clip(codes, np.iinfo(dtype).min, np.iinfo(dtype).max)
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


def offsets(source: Value, theirs: str) -> list[int]:
    """What may have to be added to their numbers, if they can hold the source's as they are.

    TOSA has no uint8. Tools hold one as the int8 that is 128 less, or as the int8 with the same bits.
    """
    if dtypes.is_inexact(source.dtype) or dtypes.is_inexact(theirs):
        return [0] if dtypes.is_float(source.dtype) and dtypes.is_float(theirs) else []
    if source.type.quantization and dtypes.to_numpy(source.dtype).itemsize != dtypes.to_numpy(theirs).itemsize:
        return []
    return {("ui8", "i8"): [128, 0], ("i8", "ui8"): [-128, 0]}.get((source.dtype, theirs), [0])


def shifted(source: Value, theirs: Value, order: Order, offset: int) -> Form:
    return Form(source, theirs, order, 1, offset) if offset else Form(source, theirs, order)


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


def forms_by_shape(source: Value, theirs: Value, array: Array | None, tensor: Array | None) -> Iterator[Form]:
    """Those that the two types allow, the likeliest first. If no order of the axes fits, it was reshaped."""
    if not theirs.type.static or theirs.size != source.size or not dtypes.is_numeric(theirs.dtype):
        return
    every = orders(source)
    for order in [each for each in every if Form(source, theirs, each).shape_fits] or every[:1]:
        if holds_codes(source, theirs.dtype):
            yield from filter(None, [with_grid(Form(source, theirs, order), array, tensor)])
        yield from (shifted(source, theirs, order, offset) for offset in offsets(source, theirs.dtype))
