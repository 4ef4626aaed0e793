"""Converting and running on the CPU, each beside its peer. Set TF_ENABLE_ONEDNN_OPTS to choose TensorFlow's kernels."""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import arm
import keras
import tensorflow as tf
from helpers import concrete, normal
from timing import best, report
from tosa_tools import tosa_reference_model

import tosa_explore as tx


def beside_tensorflow(work, function, x):
    traced, tensor = concrete(function, x), tf.constant(x)
    result = tx.legalize(traced)
    theirs = best(lambda: traced(tensor), 7)
    report(work, best(lambda: tx.run(result, [x], "cpu"), 7), "TensorFlow", theirs)


def kernels():
    volume = normal(1, 128, 128, 128, 16)
    for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d):
        beside_tensorflow(pool.__name__, lambda x, pool=pool: pool(x, 2, 2, "VALID"), volume)
    weight = normal(3, 3, 3, 32, 32)
    beside_tensorflow("conv3d", lambda x: tf.nn.conv3d(x, weight, [1] * 5, "SAME"), normal(1, 64, 64, 64, 32))


def resnet():
    model, x = keras.applications.ResNet50(weights=None), normal(1, 224, 224, 3)
    model.set_weights([each + normal(*each.shape) / 100 for each in model.get_weights()])  # or the biases are splats

    def through_tflite():
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
            command = [arm.script("tosa-converter-for-tflite"), "m.tflite", "--text", "-o", "m.mlir"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        ours = best(lambda: tx.legalize(model).save(Path(folder) / "m.mlir"), 2)
    report("ResNet50 to TOSA text", ours, "TFLite and Arm's converter", best(through_tflite, 1))
    result = tx.legalize(model)
    flatbuffer = arm.serialize(arm.validate(result.to_mlir()))
    ours = best(lambda: tx.run(result, [x], "cpu"), 5)
    report("ResNet50", ours, "Arm's reference model", best(lambda: tosa_reference_model.run(flatbuffer, [x]), 1))


def growth():
    def chain(length):
        def function(x):
            for _ in range(length):
                x = tf.nn.relu(tf.nn.avg_pool2d(x, 3, 1, "SAME")) + x * 0.1
            return x

        return concrete(function, normal(1, 8, 8, 4))

    for name, call in (
        ("legalize", tx.legalize),
        ("verify", tx.verify),
        ("compare", lambda f: tx.compare(f, progress=False)),
    ):
        costs = []
        for function in (chain(40), chain(400)):
            seconds = best(lambda call=call, function=function: call(function), 5)
            tracemalloc.start()
            call(function)
            costs.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        time, memory = (large / small for small, large in zip(*costs))
        print(f"{name}, 1,600 ops against 160: {time:.1f}x the time, {memory:.1f}x the memory")


for part in sys.argv[1:] or ("kernels", "resnet", "growth"):
    globals()[part]()
