"""An op with two results goes through every layer. rfft2d stands for them all."""

import arm
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, codes, kinds, normal

import tosa_explore as tx
from tosa_explore import frontends, legalizer
from tosa_explore.legalizer.rule import rule

X = normal(2, 4, 8)
TEXT = """
func.func @main(%x: tensor<2x4x8xf32>) -> (tensor<2x4x5xf32>, tensor<2x4x5xf32>) {
  %re, %im = "tosa.rfft2d"(%x) : (tensor<2x4x8xf32>) -> (tensor<2x4x5xf32>, tensor<2x4x5xf32>)
  return %re, %im : tensor<2x4x5xf32>, tensor<2x4x5xf32>
}
"""
SPIRV = """
%0:2 = "spirv.Tosa.RFFT2D"(%x) : (!spirv.arm.tensor<2x4x8xf32>) -> (!spirv.arm.tensor<2x4x5xf32>, !spirv.arm.tensor<2x4x5xf32>)
"""
FORMS = {
    "plain": TEXT,
    "unknown batch": TEXT.replace("<2x", "<?x"),
    "stray attribute": TEXT.replace("(%x) :", "(%x) {colour = 1} :"),
    "SPIR-V": SPIRV,
}


@pytest.mark.parametrize("name", FORMS)
def test_both_results_are_tensorflows_here_and_in_arms_model(name):
    result, spectrum = tx.legalize(FORMS[name], [X.shape]), tf.signal.rfft2d(X).numpy()
    assert (kinds(result), result.extensions, result.diagnostics) == (["rfft2d"], ["fft"], ())
    for outputs in (tx.run(result.to_mlir(), [X]), arm.run(result.graph, [X], ["fft"])):
        for got, expected in zip(outputs, (spectrum.real, spectrum.imag), strict=True):
            assert_close(got, expected, roundings=32, cancelling=np.sqrt(X[0].size))


def test_each_result_is_checked_and_a_fault_in_the_second_shrinks():
    wrong = '%0:2 = "tosa.rfft2d"(%x) : (tensor<2x4x8xf32>) -> (tensor<2x4x5xf32>, tensor<2x4x8xf32>)'
    [finding] = tx.verify(wrong).diagnostics
    assert finding.message == "The second result must have shape [2, 4, 5]; it is declared as 2x4x8xf32."
    case = tx.shrink(wrong)
    assert case.finding.message.startswith("The second result") and case.graph.inputs[0].size <= 4
    assert codes(tx.verify(TEXT.replace("x4x", "x6x"))) == ["power-of-two"]
    assert codes(tx.verify(TEXT.replace("x4x", "x16384x"))) == ["level"]
    assert codes(tx.verify(TEXT, target=tx.Target(extensions=[]))) == ["profile"]


@pytest.mark.parametrize(("factor", "found"), [(1, []), (1.0001, ["mismatch"])])
def test_a_rule_can_build_one_and_the_comparison_holds_each_result_to_a_bound(factor, found):
    @rule("tosa.rfft2d")
    def scale_the_second(op, b):
        if "local_bound" in op.attrs:
            return None
        real, imaginary = b.tosa_results("rfft2d", *op.inputs, local_bound=False)
        return real, b.apply("mul", imaginary, factor)

    result = legalizer.legalize(frontends.load(frontends.read(TEXT)), (scale_the_second, *legalizer.RULES))
    assert kinds(result) == ["rfft2d", "mul"] and codes(tx.compare(result)) == found
