"""Outside programs that some tests need."""

import os
from pathlib import Path

import pytest

DEVICE = os.environ.get("TOSA_EXPLORE_TEST_DEVICE", "auto")
"""Where the tests of ops, models and comparisons run their TOSA. "cuda" fails where "auto" would take the CPU."""


def need(present, what):
    """Skip, saying why, when something is missing. CI sets TOSA_EXPLORE_NO_SKIPS, and then it fails."""
    if not present:
        (pytest.fail if os.environ.get("TOSA_EXPLORE_NO_SKIPS") else pytest.skip)(f"needs {what}")
    return present


def outside(name):
    """Another project's test file. They are not part of this one; CI has them in a folder beside the checkout."""
    path = Path(__file__).parents[3] / "shared" / "outside" / name
    return need(path.exists() and path, f"the outside test file {name}")
