"""Running and comparing whole networks on the CPU, beside TensorFlow with oneDNN, LiteRT and IREE."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("notebooks", "tests/support")]

import keras
import numpy as np
import tensorflow as tf
import voxelmorph
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from helpers import concrete, normal
from networks import calibrate
from timing import best, report

import tosa_explore as tx
from tosa_explore.runtime.threads import CORES

PHOTO = normal(1, 224, 224, 3)


def application(build):
    model = build(weights=None, classifier_activation=None)
    calibrate(model, normal(2, 224, 224, 3))
    return model, [PHOTO]


def transformer():
    """Four encoder layers of BERT's form, with 128 tokens of width 512."""
    x = tokens = keras.Input((128, 512))
    for _ in range(4):
        x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(8, 64)(x, x))
        x = keras.layers.LayerNormalization()(x + keras.layers.Dense(512)(keras.layers.Dense(2048, "gelu")(x)))
    return keras.Model(tokens, x), [normal(1, 128, 512)]


MODELS = {
    "ResNet50": lambda: application(keras.applications.ResNet50),
    "MobileNetV2": lambda: application(keras.applications.MobileNetV2),
    "VoxelMorph at 80": lambda: (voxelmorph.build(80), [normal(1, 80, 80, 80, 1, seed=seed) for seed in (0, 1)]),
    "A transformer": transformer,
    "EfficientNetB0": lambda: application(keras.applications.EfficientNetB0),
}


def both_sides(name):
    model, arrays = MODELS[name]()
    traced, tensors = concrete(lambda *x: model(list(x) if x[1:] else x[0]), *arrays), [*map(tf.constant, arrays)]
    return tx.legalize(model), arrays, lambda: traced(*tensors)


def tensorflow():
    for name in MODELS:
        result, arrays, forward = both_sides(name)
        repeats = 3 if arrays[1:] else 15
        theirs = best(forward, repeats)
        report(name, best(lambda: tx.run(result, arrays, "cpu"), repeats), "TensorFlow", theirs)  # noqa: B023
        taken = best(lambda: tx.compare(result, arrays, "cpu", progress=False), 3)  # noqa: B023
        print(f"{name}: compare takes {taken:.2f} s, or {taken / theirs:.1f} forward passes", flush=True)


def samples():
    """The time between the samples that are asked for, which leaves out the check of the first one's layers."""
    for name in ("ResNet50", "MobileNetV2"):
        result, _, forward = both_sides(name)
        asked = []

        def stream(asked=asked):
            for seed in range(23):
                sample = normal(1, 224, 224, 3, seed=seed)
                asked.append(time.perf_counter())
                yield sample

        tx.compare(result, samples=stream(), device="cpu", progress=False)
        taken, theirs = np.median(np.diff(asked[2:])), best(forward, 15)
        print(f"{name}: a further sample takes {taken:.3f} s, or {taken / theirs:.1f} forward passes", flush=True)


def busy():
    """Another process spins on each core. A mean is taken, because the best run would be a lucky one."""
    result, arrays, forward = both_sides("ResNet50")
    sides = (lambda: tx.run(result, arrays, "cpu"), forward)
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(CORES)]
    try:
        ours, theirs = (best(lambda side=side: [side() for _ in range(10)], 2) / 10 for side in sides)
    finally:
        for spinner in spinners:
            spinner.kill()
    report("ResNet50 on a busy machine", ours, "TensorFlow", theirs)


def int8():
    for name in ("ResNet50", "MobileNetV2"):
        converter = tf.lite.TFLiteConverter.from_keras_model(MODELS[name]()[0])
        converter.optimizations, converter.representative_dataset = [tf.lite.Optimize.DEFAULT], [[PHOTO]].copy
        converter.inference_input_type = converter.inference_output_type = tf.int8
        with tempfile.TemporaryDirectory() as folder:
            path, x = Path(folder) / "m.tflite", (PHOTO * 30).astype(np.int8)
            path.write_bytes(converter.convert())
            result = tx.legalize(path)
            ours = best(lambda: tx.run(result, x, "cpu"), 5)  # noqa: B023
            for kernels, resolver in (("reference", OpResolverType.BUILTIN_REF), ("usual", OpResolverType.AUTO)):
                peer = Interpreter(str(path), num_threads=CORES, experimental_op_resolver_type=resolver)
                peer.allocate_tensors()
                peer.set_tensor(peer.get_input_details()[0]["index"], x)
                report(f"{name} in int8", ours, f"LiteRT's {kernels} kernels", best(peer.invoke, 2))


def iree():
    from iree import compiler, runtime

    result, arrays, _ = both_sides("ResNet50")
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder) / "m.mlir")
        start = time.perf_counter()
        options = {"target_backends": ["llvm-cpu"], "extra_args": ["--iree-llvmcpu-target-cpu=host"]}
        compiled = compiler.compile_file(str(Path(folder) / "m.mlir"), input_type="tosa", **options)
        compiling = time.perf_counter() - start
    first = best(lambda: tx.run(result, arrays, "cpu"), 1)
    module = runtime.load_vm_flatbuffer(compiled, driver="local-task")
    report("Planning and first running ResNet50", first, "IREE's compiler", compiling)
    theirs = best(lambda: module.main(*arrays).to_host(), 5)
    report("ResNet50", best(lambda: tx.run(result, arrays, "cpu"), 5), "IREE", theirs)


for part in sys.argv[1:] or ("tensorflow", "samples", "busy", "int8", "iree"):
    globals()[part]()
