"""ResNet50 compared with Arm's conversion of it, beside a plain comparison with ours."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import keras
import tensorflow as tf
from helpers import normal
from networks import calibrate
from timing import best
from tosa_converter_for_tflite import TosaConverterOutputFormat, tflite_flatbuffer_to_tosa_mlir

import tosa_explore as tx

model = keras.applications.ResNet50(weights=None, classifier_activation=None)
calibrate(model, normal(4, 224, 224, 3))
with tempfile.TemporaryDirectory() as folder:
    lite, sound, faulty = (Path(folder) / name for name in ("m.tflite", "sound.mlir", "faulty.mlir"))
    with contextlib.redirect_stdout(io.StringIO()):
        lite.write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    tflite_flatbuffer_to_tosa_mlir(str(lite), str(sound), TosaConverterOutputFormat.Text)
    faulty.write_text(sound.read_text().replace("pad = array<i64: 1, 1, 1, 1>", "pad = array<i64: 2, 0, 2, 0>", 2))
    for name, source in (("the Keras model", model), ("the .tflite file", lite)):
        plain = best(lambda source=source: tx.compare(source, progress=False), 3)
        for other in (sound, faulty):
            seconds = best(lambda source=source, other=other: tx.compare(source, against=other, progress=False), 3)
            faults = len(tx.compare(source, against=other, progress=False).faults)
            print(f"{name} against {other.name}: {seconds:.2f} s, {faults} faults; plain {plain:.2f} s")
