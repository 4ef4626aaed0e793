"""Every public call, from Python and from the command line, on a small model and on ResNet50."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
from timing import best

import tosa_explore as tx

COMMAND = Path(sys.executable).parent / "tosa-explore"
SMALL = [keras.Input((33, 33, 3)), keras.layers.Conv2D(8, 3, activation="relu"), keras.layers.MaxPool2D(name="last")]


def shell(*words):
    caching = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path.cwd())}
    return lambda: subprocess.run([COMMAND, *words], check=True, capture_output=True, env=caching)


def model_calls(model, layer):
    """Each from the saved file, except those that start with a dot, which are given a result."""
    model.set_weights([each + np.random.default_rng(0).random(each.shape) / 1000 for each in model.get_weights()])
    model.save("m.keras")
    result, x = tx.legalize("m.keras"), np.ones((1, *model.input_shape[1:]), np.float32)
    result.save("m.mlir")
    failing = tx.verify(result.to_mlir(), target=tx.Target(profiles=["pro_int"]))
    return {
        "legalize and save": (
            lambda: tx.legalize("m.keras").save("o.mlir"),
            shell("legalize", "m.keras", "-o", "o.mlir"),
        ),
        "verify TOSA": (lambda: tx.verify("m.mlir"), shell("verify", "m.mlir")),
        "compare": (lambda: tx.compare("m.keras", progress=False), shell("compare", "m.keras")),
        "report": (lambda: tx.report("m.keras", "r.html"), shell("report", "m.keras", "-o", "r.html")),
        "run TOSA": (lambda: tx.run("m.mlir", x),),
        "debug TOSA": (lambda: tx.debug("m.mlir"),),
        "shrink": (lambda: tx.shrink(failing),),
        ".explore": (result.explore,),
        ".map": (lambda: result.map().save("p.png"),),
        ".divisibility": (lambda: result.divisibility().save("p.png"),),
        ".reach": (lambda: result.reach(layer, (3, 3)).save("p.png"),),
        ".save as .tosa": (lambda: result.save("o.tosa"),),
    }


def window_calls(side):
    volume = keras.Sequential([keras.Input((side // 2,) * 3 + (4,)), keras.layers.MaxPool3D()])
    return {
        "pool": (lambda: tx.pool("max", size=(side, side), kernel=3).save("p.png"),),
        "conv": (lambda: tx.conv(size=(side, side), kernel=3, channels=3).save("p.png"),),
        "adaptive_pool": (lambda: tx.adaptive_pool("avg", size=(side, side), outputs=3).save("p.png"),),
        "pool_forms": (lambda: tx.pool_forms(volume),),
    }


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for size, model, layer, side in (
        ("small", keras.Sequential(SMALL), "last", 8),
        ("large", keras.applications.ResNet50(weights=None), "conv5_block3_out", 224),
    ):
        for name, ways in (model_calls(model, layer) | window_calls(side)).items():
            times = (f"{best(way, 2):.3f} s from {where}" for way, where in zip(ways, ("Python", "a shell")))
            print(f"{name}, {size}: {', '.join(times)}", flush=True)
