"""Findings that have no certain repair."""

import pytest
from helpers import codes
from texts import case

import tosa_explore as tx


@pytest.mark.parametrize(
    ("text", "code", "advice"),
    [
        (case("channels_change.mlir"), "dimension-mismatch", "decide which"),
        (case("window_too_large.mlir"), "window-too-large", "larger input"),
        (
            case("no_acc_type.mlir", "pad = [0, 0,", "pad = [4, 0,", "1x1x1x", "1x3x1x"),
            "pad-too-large",
            "meant to count as zeros",
        ),
    ],
)
def test_what_is_uncertain_is_left_to_the_user(text, code, advice):
    [finding] = (each for each in tx.verify(text).diagnostics if each.code == code)
    assert advice in finding.repair and codes(tx.legalize(text)) == [code]
