"""Convert TensorFlow models to TOSA step by step, run the result, and compare it with TensorFlow."""

from .api import compare, legalize, run, verify
from .errors import ConversionError, DeviceError, ExploreError, InputError
from .ir import Diagnostic
from .pictures import Picture, conv, pool
from .results import Check, Result, Verdict

__all__ = [
    "Check",
    "ConversionError",
    "DeviceError",
    "Diagnostic",
    "ExploreError",
    "InputError",
    "Picture",
    "Result",
    "Verdict",
    "compare",
    "conv",
    "legalize",
    "pool",
    "run",
    "verify",
]
