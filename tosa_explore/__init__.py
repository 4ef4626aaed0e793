"""Convert TensorFlow models to TOSA step by step, run the result, and compare it with TensorFlow."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors; each name is loaded when it is first used
    from .api.models import compare, debug, legalize, pool_forms, report, run, shrink, verify
    from .api.pool_and_conv import adaptive_pool, conv, pool
    from .comparison import Check
    from .debugging import Case, Verdict
    from .errors import ConversionError, DeviceError, ExploreError, InputError
    from .ir import Diagnostic
    from .legalizer import Result
    from .legalizer.own_rules import rule
    from .legalizer.rule import Decline
    from .teaching.settings import sample
    from .verifier import Target
    from .views.picture import Picture
    from .views.reports.report import Report

# Or TensorFlow reserves the whole GPU, which CuPy needs. It reads this when it first touches the GPU, and the user's
# code can make it do so before any call of ours.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

_NAMES_BY_MODULE = {
    "api.models": "compare debug legalize pool_forms report run shrink verify",
    "legalizer.own_rules": "rule",
    "api.pool_and_conv": "adaptive_pool conv pool",
    "comparison": "Check",
    "debugging": "Case Verdict",
    "errors": "ConversionError DeviceError ExploreError InputError",
    "ir": "Diagnostic",
    "legalizer": "Result",
    "legalizer.rule": "Decline",
    "verifier": "Target",
    "views.picture": "Picture",
    "views.reports.report": "Report",
    "teaching.settings": "sample",
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
