"""Upstream's own tf-to-tosa tests, which are not part of this project."""

import re

import arm
from helpers import codes
from needs import outside

import tosa_explore as tx

INVALID = {
    "test_broadcast_to_f32": "invalid-op",
    "test_broadcast_to_i16": "invalid-op",
    "test_broadcast_to_smaller_rank": "invalid-op",
    "test_broadcast_to_i32": "result-shape",
    "test_pad_v2": "result-shape",
}
CONSTANT = ("test_shape", "test_rank")
"""These hold no op, and only return a constant."""


def test_every_valid_function_converts_and_agrees_and_the_others_get_their_diagnostic():
    sections = [
        each for each in outside("tf-to-tosa-pipeline.mlir").read_text().split("// -----") if "func.func @" in each
    ]
    names = [re.search(r"^func.func @(\w+)", each, re.MULTILINE)[1] for each in sections]
    assert len(names) == 100
    problems = []
    for name, text in zip(names, sections):
        result = tx.legalize(text)
        if name in INVALID:
            assert [each.code for each in result.blockers] == [INVALID[name]], result
            continue
        check = tx.compare(result, progress=False)
        # Random integer divisors include 0, which neither side defines.
        if not check.ok and "div" in name:
            check = tx.compare(result, [None, [[[3, -2, 5]]] * 13])
        expected = ["nothing-to-compare"] if name in CONSTANT else []
        if codes(check) != expected or arm.tosa_opt(result.to_mlir(), result.extensions).returncode:
            problems.append(f"{name}: {[str(each) for each in check.diagnostics if each.blocks]}")
    assert not problems, "\n".join(problems)
