"""The Fourier transforms. They work in f64, so that each element of a result is rounded only once."""

from typing import Any

import numpy as np

from ...ir import Op
from .registry import arithmetic


@arithmetic("rfft2d")
def _rfft2d(xp: Any, op: Op, x: Any) -> tuple[Any, Any]:
    spectrum = xp.fft.rfft2(x.astype(np.float64))
    return spectrum.real, spectrum.imag


@arithmetic("fft2d")
def _fft2d(xp: Any, op: Op, real: Any, imaginary: Any) -> tuple[Any, Any]:
    x = real.astype(np.complex128)
    x.imag = imaginary
    # TOSA scales neither direction, and "forward" is the convention that leaves the inverse unscaled.
    spectrum = xp.fft.ifft2(x, norm="forward") if op.attrs["inverse"] else xp.fft.fft2(x)
    return spectrum.real, spectrum.imag
