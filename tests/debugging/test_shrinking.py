"""A failure is cut down to a case that fails in the same way."""

from dataclasses import replace

import arm
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import CASES, concrete, normal
from llvm import llvm_objection
from texts import LOG, WINDOW, lone

import tosa_explore as tx
from tosa_explore import frontends, legalizer
from tosa_explore.legalizer.rule import rule


def test_a_finding_shrinks_to_a_case_that_the_real_tools_reject_too(tmp_path):
    shrunk = tx.shrink(tx.verify(CASES / "remainder.mlir").diagnostics[0])
    assert shrunk.graph.inputs[0].shape == (1, 1, 3, 1)
    assert b"wholly divisible" in arm.tosa_opt(shrunk.save(tmp_path / "bug.mlir").read_text()).stderr
    assert np.load(tmp_path / "bug.npz")["input_0"].shape == (1, 1, 3, 1)
    spirv = "%0 = spirv.Tosa.MaxPool2D kernel = [3, 3], stride = [2, 2], pad = [0, 0, 0, 0], nan_mode = <Ignore>, %x : !spirv.arm.tensor<4x64x65x8xi8> -> !spirv.arm.tensor<4x31x32x8xi8>"
    assert "wholly divisible" in llvm_objection(tx.shrink(spirv).to_mlir())
    assert "ksize = [1, 1, 1, 2, 1]" in tx.shrink(LOG).to_mlir()
    assert tx.shrink(lone("MaxPool", WINDOW, "1x9x8x1xf32", "1x5x4x1xf32")).finding.code == "result-shape"
    blocked = tx.legalize(concrete(tf.math.lgamma, normal(8, 30)))
    assert '"tf.Lgamma"(%arg0) : (tensor<1x1xf32>)' in tx.shrink(blocked).to_mlir()


def test_a_mismatch_shrinks_with_its_data():
    @rule("tosa.max_pool2d")
    def pad_the_wrong_side(op, b):
        """A planted fault."""
        top, bottom, left, right = op.attrs["pad"]
        return b.like(op, op.inputs, op.output.shape, pad=(bottom, top, left, right)) if bottom > top else None

    model = keras.Sequential(
        [keras.Input((20, 24, 3)), keras.layers.Conv2D(8, 1), keras.layers.MaxPool2D(3, 2, "same")]
    )
    result = legalizer.legalize(frontends.load(frontends.read(model)), (*legalizer.RULES, pad_the_wrong_side))
    shrunk = tx.shrink(tx.compare(result))
    [x] = shrunk.inputs.values()
    assert shrunk.finding.code == "mismatch" and x.size <= 4
    assert tx.compare(shrunk.to_mlir(), [x]).ok, shrunk
    with pytest.raises(tx.ConversionError, match="does not come back"):
        tx.shrink(replace(tx.compare(result), result=replace(result, rules=legalizer.RULES)))
