"""Diagnosing a source as it stands, and cutting a failure down to one small op."""

from .diagnosis import Verdict, diagnose, is_unconverted, objections, repaired_text
from .shrinking import Case, shrink_finding, shrink_mismatch
from .their_case import their_case

__all__ = [
    "Case",
    "Verdict",
    "diagnose",
    "is_unconverted",
    "objections",
    "repaired_text",
    "shrink_finding",
    "shrink_mismatch",
    "their_case",
]
