"""`python tests/support/published_models.py FOLDER` runs each model there that converts on Arm's reference model."""

import sys
from pathlib import Path

import arm
import numpy as np

import tosa_explore as tx
from tosa_explore.runtime import feeds


def check(path):
    try:
        result = tx.legalize(path)
    except tx.InputError:
        return "not read"
    if not result.ok:
        return "not converted"
    for seed in range(3):
        arrays = feeds(result.source.inputs, [None] * len(result.source.inputs), seed)
        by_arm = arm.run(result.graph, result.carried(arrays), result.extensions)
        for theirs, ours in zip(by_arm, tx.run(result, arrays), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3 if ours.dtype.kind == "f" else 0)
        assert tx.compare(result, arrays, progress=False).ok
    return "valid"


if __name__ == "__main__":
    outcomes = {path.name: check(path) for path in sorted(Path(sys.argv[1]).iterdir())}
    print(outcomes)
    assert outcomes["vww_96_int8.tflite"] == "valid"
