"""Convert TensorFlow models to TOSA step by step, run the result, and compare it with TensorFlow."""

from .api.models import compare, debug, legalize, pool_forms, report, run, shrink, verify
from .api.own_rules import rule
from .api.pool_and_conv import adaptive_pool, conv, pool
from .comparison import Check
from .debugging import Case, Verdict
from .errors import ConversionError, DeviceError, ExploreError, InputError
from .ir import Diagnostic
from .legalizer import Result
from .legalizer.rule import Decline
from .verifier import Target
from .views.picture import Picture
from .views.reports.report import Report
from .windows.samples import sample

__all__ = [
    "Case",
    "Check",
    "ConversionError",
    "Decline",
    "DeviceError",
    "Diagnostic",
    "ExploreError",
    "InputError",
    "Picture",
    "Report",
    "Result",
    "Target",
    "Verdict",
    "adaptive_pool",
    "compare",
    "conv",
    "debug",
    "legalize",
    "pool",
    "pool_forms",
    "report",
    "rule",
    "run",
    "sample",
    "shrink",
    "verify",
]
