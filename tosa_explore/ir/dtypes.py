"""Element types. They are spelled as MLIR spells them: "f32", "bf16", "i8", "i1"."""

from functools import cache
from typing import Any

import numpy as np

_NUMPY_NAMES = {
    "i1": "bool",
    "bf16": "bfloat16",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
_MLIR_NAMES = {numpy: mlir for mlir, numpy in _NUMPY_NAMES.items()}
_HELD_AS = {"i4": "int8", "i48": "int64", "index": "int64"}

CARRIERS = {"i64": "i32", "ui8": "i8", "ui16": "i16"}
"""Integer types that TOSA 1.0 does not have, and the ones that stand in for them."""
PARTS = {"complex<f32>": "f32", "complex<f64>": "f64"}
"""The complex types, and the type of their real and imaginary parts."""
PACKED_BYTES = {"i48": 6}
"""The size of an element, where TOSA's and MLIR's is not NumPy's."""
HALVES = ("f16", "bf16")
FRACTION_BITS = {"f64": 52, "f32": 23, "f16": 10, "bf16": 7, "f8E4M3FN": 3, "f8E5M2": 2}
SMALLEST_NORMAL = 2.0**-126
"""Of f32 and bf16. TensorFlow reads a smaller number as zero, and TOSA lets a device keep it or not."""


def is_float(dtype: str) -> bool:
    return dtype in FRACTION_BITS


def is_inexact(dtype: str) -> bool:
    """Whether arithmetic on it rounds: it is a float, or is complex."""
    return is_float(dtype) or dtype in PARTS


def is_numeric(dtype: str) -> bool:
    """Whether NumPy can hold it. Strings, resources and variants are not numeric."""
    return dtype in _NUMPY_NAMES or dtype in _HELD_AS


@cache
def to_numpy(dtype: str) -> np.dtype[Any]:
    name = _HELD_AS.get(dtype) or _NUMPY_NAMES[dtype]
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def from_name(name: str) -> str:
    """The MLIR spelling of a NumPy or TensorFlow type name."""
    return _MLIR_NAMES.get(name, f"!tf_type.{name}")
