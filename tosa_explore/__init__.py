"""Convert TensorFlow models to TOSA step by step, run the result, and compare it with TensorFlow."""

from .api import compare, legalize, run, verify
from .errors import ConversionError, DeviceError, ExploreError, InputError
from .ir import Diagnostic
from .results import Check, Result, Verdict

__all__ = [
    "Check",
    "ConversionError",
    "DeviceError",
    "Diagnostic",
    "ExploreError",
    "InputError",
    "Result",
    "Verdict",
    "compare",
    "legalize",
    "run",
    "verify",
]
