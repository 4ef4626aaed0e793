"""Fourier transforms of real signals."""

from collections.abc import Sequence

import numpy as np

from ...dialects.tosa.checks import MAX_WINDOW
from ...ir import Op, Value, constant
from ..builder import Builder, ints
from ..rule import Decline, rule
from .complex_numbers import joined
from .layout import by

_LARGEST_MATRIX = 1 << 24  # elements


def _products(b: Builder, x: Value, bins: int) -> list[Value]:
    """The real and the imaginary part of the transform of the last axis."""
    length = x.shape[-1]
    if length * bins > _LARGEST_MATRIX:
        raise Decline(
            f"TOSA's transform takes powers of two up to {MAX_WINDOW}, and a length of {length} would need matrices "
            f"of {length:,} by {bins:,}, which is too large."
        )
    turns = np.outer(np.arange(length), np.arange(bins)) % length / length
    waves = np.exp(-2j * np.pi * turns).round(15)  # so that the sine of half a turn is 0
    shape = (*x.shape[:-1], bins)
    return [b.tf("BatchMatMulV2", x, constant(part, "f32"), shape=shape) for part in (waves.real, waves.imag)]


def _by_matrices(b: Builder, planes: Value) -> Sequence[Value]:
    _, height, width = planes.shape
    across = _products(b, planes, width // 2 + 1)
    if height == 1:
        return across
    of_real, of_imaginary = (_products(b, b.transpose(part, (0, 2, 1)), height) for part in across)
    real, imaginary = b.apply("sub", of_real[0], of_imaginary[1]), b.apply("add", of_real[1], of_imaginary[0])
    return [b.transpose(part, (0, 2, 1)) for part in (real, imaginary)]


@rule("RFFT RFFT2D")
def lower_real_transform(op: Op, b: Builder) -> Value:
    """TOSA's rfft2d gives the real and the imaginary part as two tensors. It needs the fft extension, and lengths that
    are powers of two. Any other length is a product with constant matrices of cosines and sines."""
    x, lengths = op.inputs[0], tuple(ints(op.inputs[1], "length"))
    if x.dtype != "f32":
        raise Decline(f"TOSA has no Fourier transform of {x.dtype}.")
    given = x.shape[-len(lengths) :]
    if min(lengths) < 1 or any(size < length for size, length in zip(given, lengths)):
        raise Decline(f"A transform of {by(lengths)} cannot be taken of {by(given)} samples.")
    height, width = (1, *lengths)[-2:]
    planes = b.reshape(x, (-1, *(1, *given)[-2:]))
    planes = b.slice(planes, (0, 0, 0), (planes.shape[0], height, width))
    if all(length.bit_count() == 1 and length <= MAX_WINDOW for length in lengths):
        b.say(f"{planes.shape[0]} transforms of {by(lengths)} samples are one rfft2d of {planes.type}.")
        parts: Sequence[Value] = b.tosa_results("rfft2d", planes)
    else:
        b.say(f"rfft2d does not take {by(lengths)} samples, so each row meets matrices of {width}x{width // 2 + 1}.")
        parts = _by_matrices(b, planes)
    return joined(b, *(b.reshape(part, op.output.shape) for part in parts))
