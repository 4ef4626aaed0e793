import arm
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, codes, normal
from networks import calibrate

import tosa_explore as tx


def saved(model, path, **options):
    arm.script("tosa-converter-for-tflite")
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    vars(converter).update(options)
    path.write_bytes(converter.convert())
    return path


def test_an_int8_mobilenet_is_bit_for_bit_with_arms_model_and_the_interpreter(tmp_path):
    keras.utils.set_random_seed(0)
    model, batch = (
        keras.applications.MobileNet((64, 64, 3), 0.25, weights=None, classifier_activation=None),
        normal(8, 64, 64, 3),
    )
    calibrate(model, batch)
    path = saved(
        model,
        tmp_path / "m.tflite",
        optimizations=[tf.lite.Optimize.DEFAULT],
        representative_dataset=lambda: ([image[None]] for image in batch),
        inference_input_type=tf.uint8,
        inference_output_type=tf.int8,
    )
    result, x = tx.legalize(path), np.uint8(np.clip(batch[:1] * 30 + 128, 0, 255))
    assert result.ok and tx.verify(result.to_mlir()).ok
    [ours] = tx.run(result, x)
    assert len(np.unique(ours)) > 30
    np.testing.assert_array_equal(ours, arm.run(result.graph, result.carried([x]), result.extensions)[0])
    check = tx.compare(result, x)
    assert check.ok and check.reference == "the TFLite interpreter" and check.outputs[0].error == 0


def test_what_the_converter_leaves_is_reported_and_finished(tmp_path):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((5, 6, 7, 2), 1),
            layers.MaxPool3D(),
            layers.AvgPool3D(2, 1, "same"),
            layers.Conv3DTranspose(2, 2, 2, activation="relu", bias_initializer="ones"),
        ]
    )
    path, x = saved(model, tmp_path / "m.tflite"), normal(1, 5, 6, 7, 2)
    assert codes(tx.verify(path)).count("not-tosa") >= 3
    result = tx.legalize(path)
    assert [each.code for each in result.diagnostics] == ["left-by-converter"] * 3
    assert_close(arm.run(result.graph, [x])[0], model(x), roundings=16)
    check = tx.compare(result)
    assert check.ok and "interpreter cannot run this model" in repr(check)


def test_a_float_model_agrees_with_the_interpreter_and_a_broken_file_is_named(tmp_path):
    path = saved(
        keras.Sequential([keras.Input((9, 8, 2)), keras.layers.Conv2D(3, 3, 2), keras.layers.Softmax()]),
        tmp_path / "m.tflite",
    )
    check = tx.compare(path)
    assert check.ok and check.reference == "the TFLite interpreter"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(tx.InputError, match="as a TFLite model"):
        tx.legalize(path)
