"""tx.pool and tx.conv: one window op, computed and drawn."""

from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

from .errors import InputError
from .ir import Array
from .results import Result
from .teaching.arguments import CONV_KINDS, choice, settings
from .teaching.conventions import as_stablehlo, as_tosa
from .views.diagram import Diagram
from .views.still import Drawn

if TYPE_CHECKING:
    from .views.widgets.explorer import Explorer


class Picture(Diagram, Drawn):
    """A pool or convolution. It shows as a still; `.explore()` opens it live, and `.output` is its result."""

    @property
    def output(self) -> Array:
        return self.settings.output

    @property
    def pads(self) -> tuple[tuple[int, int], ...]:
        """The padding before and after each axis, as numbers. For a transposed convolution, what is cropped."""
        return tuple((axis.before, axis.after) for axis in self.settings.axes)

    def at(self, *position: int) -> Self:
        """Select an output cell, by its spatial coordinates and, optionally, its channel. -1 is the last."""
        shape = self.settings.study.out_shape
        if not all(isinstance(at, Integral) for at in position):
            raise InputError(f"A position is whole numbers, as in .at(1, 2), not {position!r}.")
        if len(position) > len(shape) or any(not -size <= at < size for at, size in zip(position, shape)):
            raise InputError(f"There is no output at {list(position)}; the output's shape is {list(shape[:-1])}.")
        return replace(self, position=tuple(at % size for at, size in zip(position, shape)))

    def divisibility(self, repair: bool = False, axis: int = -1) -> Self:
        """A ruler for each axis with TOSA's verdict, its repair if asked, and a map of sizes and strides on `axis`."""
        if not isinstance(axis, Integral) or not -len(self.settings.size) <= int(axis) < len(self.settings.size):
            raise InputError(f"`axis` must number one of the {len(self.settings.size)} spatial axes, not {axis!r}.")
        return replace(self, view="divisibility", repair=bool(repair), map_axis=axis)

    def conventions(self) -> Self:
        """This pool or convolution as TensorFlow, PyTorch, ONNX, TFLite and TOSA compute it."""
        return replace(self, view="conventions")

    def planes(self) -> Self:
        """This 3-D pool as two 2-D pools."""
        return replace(self, view="planes")

    def gradient(self) -> Self:
        """How this average pool's gradient spreads back over its windows."""
        return replace(self, view="gradient")

    def tosa(self) -> Result:
        """Legal TOSA that reproduces this pool, on an input with a batch and a channel axis."""
        return Result.of(as_tosa(self.settings.study))

    def stablehlo(self) -> str:
        """This pool as stablehlo.reduce_window, from TensorFlow's own lowering."""
        return as_stablehlo(self.settings)

    def explore(self) -> "Explorer":
        from .views.widgets.explorer import Explorer

        return Explorer(self)


def pool(
    kind: str,
    values: Any = None,
    kernel: Any = 2,
    stride: Any = None,
    padding: Any = "VALID",
    *,
    size: Any = None,
    dilation: Any = 1,
    channels: int | None = None,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    nan: str = "ignore",
    int8: str | None = None,
    zero_point: int = 0,
) -> Picture:
    """A "max" or "avg" pool over 1 to 3 axes, on `values` or on made-up digits of a given `size`.

    `values` is all spatial, unless `channels` says how many channels its last axis holds. `kernel`, `stride` and
    `dilation` are one number or one for each axis; the stride defaults to the kernel. `padding` is "SAME", "VALID",
    a number, or a number or (before, after) pair for each axis. `nan` is "ignore" or "propagate". `int8` is "tosa" or
    "tflite" for that rounding; an int8 array gets TOSA's.
    """
    if int8 is None and str(getattr(values, "dtype", "")) == "int8":
        int8 = "tosa"
    if not isinstance(zero_point, Real) or zero_point % 1:
        raise InputError(f"`zero_point` must be a whole number, not {zero_point!r}.")
    return Picture(
        settings(
            "max" if choice("kind", kind, ("max", "avg", "average")) == "max" else "avg",
            *(values, size, kernel, stride, dilation, padding),
            channels=channels,
            ceil_mode=bool(ceil_mode),
            count_include_pad=bool(count_include_pad),
            nan=choice("nan", nan, ("ignore", "propagate")),
            int8=int8 and choice("int8", int8, ("tosa", "tflite")),
            zero_point=int(zero_point),
        )
    )


def conv(
    values: Any = None,
    weight: Any = None,
    stride: Any = 1,
    padding: Any = "VALID",
    *,
    kind: str = "ordinary",
    size: Any = None,
    kernel: Any = None,
    dilation: Any = 1,
    channels: int | None = None,
    bias: float = 0,
) -> Picture:
    """An "ordinary", "depthwise" or "transposed" convolution over 1 to 3 axes. The arguments are as for tx.pool.

    `weight` is all spatial, or with `channels` is in TensorFlow's layout. Without one, a `kernel` (3 by default) of
    made-up weights is used. A transposed convolution's padding crops its output.
    """
    if not isinstance(bias, Real):
        raise InputError(f"`bias` must be one number, not {bias!r}.")
    if kind == "depthwise" and values is None and weight is None and channels is None:
        channels = 2  # with one channel it is an ordinary convolution
    chosen = CONV_KINDS[choice("kind", kind, tuple(CONV_KINDS))]
    return Picture(
        settings(chosen, values, size, kernel, stride, dilation, padding, weight=weight, channels=channels, bias=bias)
    )
