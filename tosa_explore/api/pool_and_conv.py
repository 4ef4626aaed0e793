"""tx.pool and tx.conv: one window op, computed and drawn."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..errors import InputError
from ..views.adaptive_picture import AdaptivePicture
from ..views.picture import Picture
from ..windows.adaptive import Adaptive
from ..windows.arguments import CONV_KINDS, choice, per_axis, settings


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
    a number, or a number or (before, after) pair for each axis. `nan` is "ignore", "propagate" or "tensorflow". `int8`
    is "tosa" or "tflite" for that rounding; an int8 array gets TOSA's.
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
            nan=choice("nan", nan, ("ignore", "propagate", "tensorflow")),
            int8=int8 and choice("int8", int8, ("tosa", "tflite")),
            zero_point=int(zero_point),
        )
    )


def adaptive_pool(
    kind: str, values: Any = None, outputs: Any = 1, *, size: Any = None, channels: int | None = None
) -> AdaptivePicture:
    """A "max" or "avg" pool over 1 or 2 axes that gives so many `outputs` on each, as PyTorch's adaptive pools do."""
    rank = np.size(size) if np.ndim(size) else np.size(outputs)
    base = pool(kind, values, 1 if size is None else [1] * rank, size=size, channels=channels, nan="propagate").settings
    if len(base.size) > 2:
        raise InputError("An adaptive pool is drawn over 1 or 2 axes. Pass channels= if the last axis holds channels.")
    return AdaptivePicture(Adaptive(replace(base, int8=None), per_axis("outputs", outputs, len(base.size))))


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
