"""Seeded damage to a file of each binary format. It must give an InputError or findings, and never anything else.

`python tests/support/damaged_files.py COUNT [FORMAT ...]` tries COUNT files of each format.
"""

import sys
import tempfile
import traceback
import zipfile
from collections import Counter
from pathlib import Path

import arm
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from helpers import concrete, normal

import tosa_explore as tx

X = normal(1, 6, 6, 2)


def network(package=keras):
    layers = package.layers
    parts = [layers.Conv2D(2, 3, activation="relu"), layers.MaxPool2D(), layers.Flatten(), layers.Dense(3, "softmax")]
    return package.Sequential([package.Input(X.shape[1:], 1), *parts])


def tflite(path, quantized):
    converter = tf.lite.TFLiteConverter.from_keras_model(network())
    if quantized:
        converter.optimizations, converter.representative_dataset = [tf.lite.Optimize.DEFAULT], lambda: [[X]]
    path.write_bytes(converter.convert())


def graph_def(path):
    function = concrete(lambda x: tf.nn.avg_pool2d(tf.nn.conv2d(x, normal(3, 3, 2, 2), 1, "SAME"), 2, 2, "VALID"), X)
    path.write_bytes(function.graph.as_graph_def().SerializeToString())


def unzipped(path):
    network().save(archive := path.with_suffix(".keras"))
    with zipfile.ZipFile(archive) as parts:
        parts.extractall(path)


def saved_model(path):
    network().export(path, verbose=False)


FORMATS = {
    "float.tflite": (lambda path: tflite(path, False), ""),
    "int8.tflite": (lambda path: tflite(path, True), ""),
    "keras_2.h5": (lambda path: network(tf_keras).save(path), ""),
    "keras_3.h5": (lambda path: network().save(path), ""),
    "model.keras": (lambda path: network().save(path), ""),
    "unzipped": (unzipped, "model.weights.h5"),
    "frozen.pb": (graph_def, ""),
    "saved_graph": (saved_model, "saved_model.pb"),
    "saved_index": (saved_model, "variables/variables.index"),
    "model.tosa": (lambda path: tx.legalize(network()).save(path), ""),
    "model.mlirbc": (lambda path: path.write_bytes(arm.validate(tx.legalize(network()).to_mlir())), ""),
    "tensors.npz": (lambda path: np.savez_compressed(path, x=X, output_0=np.abs(X)), ""),
    "tensor.npy": (lambda path: np.save(path, np.abs(X)), ""),
}
"""How to write each, and which file to damage if it is a folder."""


def outcome(path):
    try:
        if path.suffix in (".npz", ".npy"):
            found = tx.compare(concrete(tf.abs, X), X, against=path, progress=False)
        else:
            found = tx.legalize(path)
            found = tx.compare(found, progress=False) if found.ok else found
    except tx.InputError:
        return "refused"
    return "ok" if found.ok else "findings"


def sweep(name, seeds, folder):
    make, part = FORMATS[name]
    keras.utils.set_random_seed(0)
    make(path := folder / name)
    whole, outcomes = (path / part).read_bytes(), Counter()
    for seed in seeds:
        random, damaged = np.random.default_rng(seed), np.frombuffer(whole, np.uint8).copy()
        places = random.choice(np.flatnonzero(damaged) if seed % 2 else len(damaged), random.integers(1, 4))
        damaged[places] = random.integers(0, 256, len(places))
        (path / part).write_bytes(damaged.tobytes())
        try:
            outcomes[outcome(path)] += 1
        except Exception:
            outcomes["RAISED"] += 1
            print(f"{name}, seed {seed}: {traceback.format_exc(-2)}", flush=True)
    return outcomes


if __name__ == "__main__":
    total = Counter()
    for name in sys.argv[2:] or FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            total += (found := sweep(name, range(int(sys.argv[1])), Path(folder)))
        print(name, dict(found), flush=True)
    sys.exit(1 if total["RAISED"] else 0)
