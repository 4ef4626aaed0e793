"""A seeded sample of Arm's generated tests: every window op, and every other op that the runtime has."""

import re

import arm_generator as arms
import pytest

from tosa_explore.runtime.kernels import KERNELS

SAMPLE = ("--test-selection-criteria", "default", "--maximum-tests")
SMALL = ("--conv-kernel", "2,3", "1,2,2", "--max-pooling-kernel", "2", "--max-pooling-stride", "2")


def with_ordinary_values(tests):
    """A test of NaN and other special values alone would pass a kernel with any sign and any scale."""
    return {arms.op_of(test) for test in tests if "_fs" not in test.name}


def test_every_error_if_case_is_flagged_for_its_reason(tmp_path):
    tests = arms.generate(tmp_path, [*arms.WINDOWS, "fft2d", "rfft2d"], "negative", *SAMPLE, "1", *SMALL)
    assert {reason for reason in arms.REASONS if any(reason in test.name for test in tests)} == set(arms.REASONS)
    assert [test.name for test in tests if not arms.is_flagged(test)] == []


@pytest.mark.parametrize("ops", [arms.WINDOWS, sorted(set(KERNELS) - set(arms.WINDOWS))], ids=["windows", "others"])
def test_arms_checker_accepts_our_results(ops, tmp_path):
    options = SMALL if ops == arms.WINDOWS else ("--target-rank", "2", "3", "4", "--max-resize-output-dim", "40")
    tests = arms.generate(tmp_path, ops, "positive", *SAMPLE, "2" if ops == arms.WINDOWS else "1", *options)
    if too_small := sorted(set(ops) - with_ordinary_values(tests)):  # it wants 1,000 results of a float sum
        tests += arms.generate(tmp_path / "larger", too_small, "positive", "--target-shape", "2,16,32")
    later = re.compile(r"concat_\w+_i16|(gather|scatter)_\w+_b_")  # tosa-opt takes these only from version 1.1
    tests = [test for test in tests if not later.match(test.name)]
    assert with_ordinary_values(tests) == set(ops)
    assert [test.name for test in tests if not arms.complies(test, arms.translated(test))] == []
