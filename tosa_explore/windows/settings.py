"""Everything that the user can set on a pool or a convolution. It becomes a study, and is written back as code."""

import math
import sys
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

import numpy as np

from ..dialects.windows import POOLS, Kind
from ..errors import InputError
from ..geometry import Axis, transposed
from ..ir import Array
from .samples import SHAPES, sample
from .study import Study

MAX_CELLS = 1 << 25
MAX_PRODUCTS = 1 << 32
Pads = tuple[tuple[int, int], ...]


@lru_cache(4)
def _made_up(shape: tuple[int, ...], low: int, high: int) -> Array:
    return np.random.default_rng(len(shape)).integers(low, high + 1, shape, np.int8)


def _literal(array: Array) -> str | None:
    """Python that gives an array: its numbers, a sample's call, or the name of the user's variable that holds it."""
    if array.size <= 200:
        text = repr(array.tolist()).replace("nan", "np.nan").replace("inf", "np.inf")
        return f"np.{array.dtype}({text})" if array.dtype in (np.int8, np.float32) else text
    variables = {name: each for name, each in vars(sys.modules["__main__"]).items() if not name.startswith("_")}
    samples = {f'tx.sample("{name}")': sample(name) for name, shape in SHAPES.items() if shape == array.shape}
    arrays = ((name, each) for name, each in (variables | samples).items() if isinstance(each, np.ndarray))
    return next(
        (name for name, each in arrays if each.dtype == array.dtype and np.array_equal(each, array, True)), None
    )


def _short(numbers: tuple[int, ...]) -> int | tuple[int, ...]:
    return numbers[0] if len(set(numbers)) == 1 else numbers


@dataclass(frozen=True, eq=False)
class Settings:
    """Everything that the user can set. `values` and `weight` are made up when they are not given, or no longer fit."""

    kind: Kind
    size: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: str | Pads = "VALID"
    values: Array | None = None
    weight: Array | None = None
    channels: int | None = None
    """None when the arrays are all spatial."""
    bias: float = 0
    ceil_mode: bool = False
    count_include_pad: bool = False
    nan: str = "ignore"
    int8: str | None = None
    """Whose int8 rounding an average uses, "tosa" or "tflite". None for exact arithmetic."""
    zero_point: int = 0

    @property
    def is_pool(self) -> bool:
        return self.kind in POOLS

    def axis(self, index: int) -> Axis:
        """One axis with the padding that was asked for, before any overhang of ceil_mode."""
        axis = Axis(self.size[index], self.kernel[index], self.stride[index], self.dilation[index])
        before, after = (0, 0) if isinstance(self.padding, str) else self.padding[index]
        if self.kind != "transposed":
            return axis.same() if self.padding == "SAME" else replace(axis, before=before, after=after)
        if self.padding == "SAME":
            return replace(axis, size=axis.size * axis.stride).same()
        unreached = max(axis.stride - axis.span, 0) if self.padding == "VALID" else 0  # as in Keras
        axis = transposed(axis.size, axis.kernel, axis.stride, -before, -after, axis.dilation)
        return replace(axis, size=axis.size + unreached)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        ceil = self.ceil_mode and self.is_pool
        return tuple(axis.ceiled() if ceil else axis for axis in map(self.axis, range(len(self.size))))

    def resized(self, dimension: int, size: int, stride: int) -> "Settings":
        """With another size and stride on one axis."""
        sizes, strides = list(self.size), list(self.stride)
        sizes[dimension % len(sizes)], strides[dimension % len(sizes)] = size, stride
        return replace(self, size=tuple(sizes), stride=tuple(strides))

    @property
    def out_shape(self) -> tuple[int, ...]:
        """[*spatial, channels], with each at least 1, even for settings that cannot be computed."""
        try:
            return tuple(max(size, 1) for size in self.study.out_shape)
        except InputError:
            return (1,) * (len(self.size) + 1)

    @property
    def _tail(self) -> tuple[int, ...]:
        return (self.channels,) if self.channels else ()

    @property
    def own_values(self) -> Array | None:
        return self.values if self.values is not None and self.values.shape == self.size + self._tail else None

    @property
    def own_weight(self) -> Array | None:
        weight, rank = self.weight, len(self.size)
        if (
            self.is_pool
            or weight is None
            or weight.shape[:rank] != self.kernel
            or weight.ndim != rank + 2 * len(self._tail)
        ):
            return None
        return (
            weight
            if not self.channels or weight.shape[-1 if self.kind == "transposed" else -2] == self.channels
            else None
        )

    def _arrays(self) -> tuple[Array, Array | None]:
        channels, own = self.channels or 1, self.own_values
        top = 99 if self.kind == "max" else 9  # sums should be easy, and maxima should rarely tie
        values = (_made_up((*self.size, channels), 0, top) if own is None else own).reshape(*self.size, channels)
        if self.int8 and (self.kind == "avg" or (self.kind == "max" and own is not None and own.dtype == np.int8)):
            if not np.array_equal(np.clip(values, -128, 127).round(), values):
                raise InputError("int8 arithmetic needs whole values from -128 to 127.")
            return values.astype(np.int8), None
        dtype = np.float32 if values.dtype == np.float32 else np.float64
        if self.is_pool:
            return values.astype(dtype, copy=False), None
        weight = self.own_weight
        if weight is None:
            weight = _made_up((*self.kernel, *((1, channels) if self.kind == "transposed" else (channels, 1))), -1, 2)
        return values.astype(dtype), weight.reshape(*self.kernel, *(weight.shape[len(self.size) :] or (1, 1))).astype(
            dtype
        )

    @cached_property
    def study(self) -> Study:
        cells = math.prod(axis.padded for axis in self.axes) * (self.channels or 1)
        products = 0 if self.is_pool else math.prod(axis.out * axis.kernel for axis in self.axes) * (self.channels or 1)
        if max(cells, math.prod(self.kernel)) > MAX_CELLS or products > MAX_PRODUCTS:
            raise InputError(
                f"This is too large to explore: {cells:,} cells and {products:,} products, where the limits are "
                f"{MAX_CELLS:,} and {MAX_PRODUCTS:,}."
            )
        counted: Pads = ()
        if self.count_include_pad and self.kind == "avg":
            asked = map(self.axis, range(len(self.size)))
            counted = tuple((axis.before, min(axis.after, final.after)) for axis, final in zip(asked, self.axes))
        return Study(
            self.kind,
            self.axes,
            *self._arrays(),
            bias=0 if self.is_pool else self.bias,
            counted=counted,
            ignore_nan=self.nan != "propagate",
            starts_at_lowest=self.nan == "tensorflow",
            zero_point=self.zero_point if self.int8 == "tosa" else 0,
            pad_value=self.zero_point,
            same=self.padding == "SAME",
        )

    @property
    def output(self) -> Array:
        """The output in the form of the user's values: no channel axis unless they had one, and whole maxima."""
        output = self.study.output if self.channels else self.study.output[..., 0]
        own = self.own_values
        if (
            self.kind == "max"
            and not self.int8
            and own is not None
            and own.dtype.kind != "f"
            and np.isfinite(output).all()
        ):
            return output.astype(own.dtype)
        return output.copy()

    def padding_code(self) -> str:
        if isinstance(self.padding, str) or any(before != after for before, after in self.padding):
            return f"padding={self.padding!r}"
        return f"padding={_short(tuple(before for before, _ in self.padding))}"

    @cached_property
    def literals(self) -> tuple[str | None, str | None]:
        """For the user's values and weight. None where there is none, or where it cannot be written."""
        values, weight = (None if array is None else _literal(array) for array in (self.own_values, self.own_weight))
        return values, weight

    @property
    def code_loses_arrays(self) -> bool:
        return any(
            array is not None and not text for array, text in zip((self.own_values, self.own_weight), self.literals)
        )

    def code(self) -> str:
        """The call that gives these settings. It always runs, so an array that cannot be written is made up."""
        values, weight = self.literals
        parts = [f'"{self.kind}"'] if self.is_pool else []
        parts.append(values or f"size={self.size}")
        parts.append(f"weight={weight}" if weight else f"kernel={_short(self.kernel)}")
        parts.append(f"stride={_short(self.stride)}")
        parts.append(self.padding_code())
        if set(self.dilation) != {1}:
            parts.append(f"dilation={_short(self.dilation)}")
        if self.kind in ("depthwise", "transposed"):
            parts.append(f"kind={self.kind!r}")
        optional = {"max": "ceil_mode nan int8", "avg": "ceil_mode count_include_pad int8 zero_point"}.get(
            self.kind, "bias"
        )
        for each in fields(self):
            if each.name in ("channels", *optional.split()) and getattr(self, each.name) != each.default:
                parts.append(f"{each.name}={getattr(self, each.name)!r}")
        return f"tx.{'pool' if self.is_pool else 'conv'}({', '.join(parts)})".replace("'", '"')
