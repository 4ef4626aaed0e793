"""What each call makes of an earlier result, and of its other arguments."""

import subprocess
import sys

import pytest
from helpers import CASES, codes
from texts import case

import tosa_explore as tx


def test_an_argument_is_used_or_refused():
    text = case("remainder.mlir") + case("channels_change.mlir", "@main", "@second")
    verdict = tx.verify(text)
    assert codes(tx.verify(verdict, function="main")) == ["remainder"] != codes(verdict)
    for call, message in [
        (lambda: tx.verify(verdict, function="second"), "chosen when a model is read"),
        (lambda: tx.legalize(CASES / "gpu_trained.pbtxt", function="main"), "is none of them"),
        (lambda: tx.legalize(text).picture(999), "There is no step 999"),
        (lambda: tx.legalize(text).picture("pool"), "There is no step 'pool'"),
    ]:
        with pytest.raises(tx.InputError, match=message):
            call()


def test_an_earlier_result_keeps_its_target_and_shapes_and_takes_others():
    text, integers = case("remainder.mlir", "<1x", "<?x"), tx.Target("pro_int")
    assert tx.legalize(tx.verify(text, [(3, 60, 59, 5)])).graph.outputs[0].shape[0] == 3
    result = tx.legalize(text)
    assert result.ok and set(codes(tx.legalize(result, target=integers))) == {"profile"}
    assert not tx.verify(result, target=integers).ok and not tx.legalize(tx.legalize(text, target=integers)).ok
    assert tx.legalize(tx.compare(result)).steps == result.steps


def test_text_is_verified_repaired_and_run_without_tensorflow():
    code = f"""
import sys, numpy as np, tosa_explore as tx
tx.verify({str(CASES / "unregistered_dialect.log")!r})
tx.run({str(CASES / "half_converted.mlir")!r}, np.ones((1, 9, 8, 8, 2)), "cpu")
sys.exit("tensorflow" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
