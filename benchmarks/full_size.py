"""VoxelMorph at 128 cubed and ResNet50 at 224 squared: convert, validate with tosa-opt, and compare on the CPU."""

import resource
import sys
import time
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("notebooks", "tests/support")]

import arm
import keras
import voxelmorph
from helpers import normal
from networks import calibrate

import tosa_explore as tx


def resnet50():
    model = keras.applications.ResNet50(weights=None, classifier_activation=None)
    calibrate(model, normal(4, 224, 224, 3))
    return model


for build in (lambda: voxelmorph.build(128), resnet50):
    model = build()
    start = time.perf_counter()
    result = tx.legalize(model)
    converted = time.perf_counter()
    arm.validate(result.to_mlir())
    validated = time.perf_counter()
    check = tx.compare(result, device="cpu", progress=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{model.name}: legalize {converted - start:.1f} s, strictly valid, "
        f"compare {time.perf_counter() - validated:.0f} s, ok={check.ok}, "
        f"worst share of a bound {max(each.isolated.share for each in check.layers):.0%}, "
        f"peak memory so far {peak:.1f} GB"
    )
