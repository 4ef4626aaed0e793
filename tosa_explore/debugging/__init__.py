"""Diagnosing a source as it stands, and cutting a failure down to one small op."""

from .diagnosis import Diagnosis, diagnose
from .repairing import objections, repaired_text
from .shrinking import Shrunk, shrink_finding, shrink_mismatch

__all__ = ["Diagnosis", "Shrunk", "diagnose", "objections", "repaired_text", "shrink_finding", "shrink_mismatch"]
