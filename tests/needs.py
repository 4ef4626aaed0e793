"""Outside programs that some tests need."""

import os

import pytest


def need(present, what):
    """Skip, saying why, when something is missing. CI sets TOSA_EXPLORE_NO_SKIPS, and then it fails."""
    if not present:
        (pytest.fail if os.environ.get("TOSA_EXPLORE_NO_SKIPS") else pytest.skip)(f"needs {what}")
    return present
