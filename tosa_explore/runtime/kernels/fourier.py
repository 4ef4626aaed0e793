"""The Fourier transforms. They work in f64, so that each element of a result is rounded only once."""

from typing import Any

import numpy as np

from ...errors import DeviceError
from ...ir import Op
from .registry import arithmetic


def _parts(transform: Any, x: Any, **options: Any) -> tuple[Any, Any]:
    try:
        spectrum = transform(x, **options)
    except ImportError as error:
        reason, advice = str(error).partition("\n")[0], "This project's extras for a GPU install it."
        raise DeviceError(f"CuPy cannot load cuFFT, which makes Fourier transforms ({reason}). {advice}") from error
    return spectrum.real, spectrum.imag


@arithmetic("rfft2d")
def _rfft2d(xp: Any, op: Op, x: Any) -> tuple[Any, Any]:
    return _parts(xp.fft.rfft2, x.astype(np.float64))


@arithmetic("fft2d")
def _fft2d(xp: Any, op: Op, real: Any, imaginary: Any) -> tuple[Any, Any]:
    x = real.astype(np.complex128)
    x.imag = imaginary
    # TOSA scales neither direction, and "forward" is the convention that leaves the inverse unscaled.
    return _parts(xp.fft.ifft2, x, norm="forward") if op.attrs["inverse"] else _parts(xp.fft.fft2, x)
