"""Convert TensorFlow models to TOSA step by step, run the result, and compare it with TensorFlow."""

from .api import compare, debug, legalize, pool_forms, run, shrink, verify
from .errors import ConversionError, DeviceError, ExploreError, InputError
from .ir import Diagnostic
from .pictures import Picture, conv, pool
from .reporting import Report, report
from .results import Case, Check, Result, Verdict
from .verifier import Target

__all__ = [
    "Case",
    "Check",
    "ConversionError",
    "DeviceError",
    "Diagnostic",
    "ExploreError",
    "InputError",
    "Picture",
    "Report",
    "Result",
    "Target",
    "Verdict",
    "compare",
    "conv",
    "debug",
    "legalize",
    "pool",
    "pool_forms",
    "report",
    "run",
    "shrink",
    "verify",
]
