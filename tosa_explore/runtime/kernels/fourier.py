"""The Fourier transforms. They work in f64, so that each element of a result is rounded only once."""

from typing import Any

import numpy as np

from ...ir import Op
from .registry import arithmetic


@arithmetic("rfft2d")
def _rfft2d(xp: Any, op: Op, x: Any) -> tuple[Any, Any]:
    spectrum = xp.fft.rfft2(x.astype(np.float64))
    return spectrum.real, spectrum.imag
