"""TOSA from before 1.0 must become valid 1.0 that computes what NumPy says the old op meant."""

import arm
import numpy as np
import pytest
from helpers import codes
from old_ops import OLD, F

import tosa_explore as tx
from tosa_explore.runtime import feeds


@pytest.mark.parametrize("name", OLD)
def test_old_ops_upgrade(name):
    text, meaning = OLD[name]
    assert "outdated" in codes(tx.verify(text))
    result = tx.legalize(text)
    assert result.ok and tx.verify(result.to_mlir()).ok, result
    arm.validate(result.to_mlir(), result.extensions)
    inputs = feeds(result.model.graph.inputs, [None] * 2, seed=0)
    np.testing.assert_array_equal(tx.run(result, inputs)[0], meaning(*inputs))
    assert tx.compare(result).ok


def test_an_old_op_whose_meaning_is_uncertain_says_what_to_decide():
    [blocker] = tx.legalize(OLD["transpose_conv2d"][0].replace("out_pad = [0, 0]", "out_pad = [1, 1]")).blockers
    assert "Write all four" in blocker.message
    [blocker] = tx.legalize(f"%0 = tosa.clamp %x {{min_int = 0, max_int = 6}} : ({F}) -> {F}").blockers
    assert "Give its min_val" in blocker.message
