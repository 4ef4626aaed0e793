"""Diagnosing a source as it stands, and cutting a failure down to one small op."""

from .diagnosis import Diagnosis, diagnose
from .shrinking import Shrunk, shrink_finding, shrink_mismatch

__all__ = ["Diagnosis", "Shrunk", "diagnose", "shrink_finding", "shrink_mismatch"]
