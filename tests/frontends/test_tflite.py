import arm
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, codes, concrete, normal
from networks import calibrate

import tosa_explore as tx
from tosa_explore.frontends import tflite_casts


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
    assert_close(arm.run(result.graph, [x])[0], model(x), roundings=16, cancelling=0.1)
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
    with pytest.raises(tx.InputError, match="as a TFLite model: couldn't parse flatbuffer"):
        tx.legalize(path)


def small(*layers, shape=(8, 8, 3)):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input(shape), *layers])


def test_a_value_outside_the_quantized_range_is_clamped(tmp_path):
    model, options = small(keras.layers.AvgPool2D(1, 2)), {"optimizations": [tf.lite.Optimize.DEFAULT]}
    data = np.linspace(0, 3, 192, dtype=np.float32).reshape(1, 8, 8, 3)
    path = saved(model, tmp_path / "m.tflite", representative_dataset=lambda: [[data]], **options)
    result = tx.legalize(path)
    assert [tx.run(result, np.full_like(data, x))[0].mean().round(2) for x in (-1, 4)] == [0, 3]
    arm.validate(result.to_mlir())
    assert tx.compare(result).ok and tx.compare(result, (np.arange(192).reshape(data.shape) + 0.5) * 3 / 255).ok
    tx.report(result, tmp_path / "r.html")
    assert str(tmp_path) not in (tmp_path / "r.html").read_text()


def test_a_fault_is_blamed_on_its_layer_and_a_cast_truncates(tmp_path, monkeypatch):
    cast = keras.layers.Lambda(lambda x: tf.argmax(tf.cast(tf.cast(x * 5, tf.int32), tf.float32) + x, -1))
    path = saved(small(cast), tmp_path / "m.tflite")
    assert tx.compare(path).ok
    monkeypatch.setattr(tflite_casts, "corrected", lambda model: model)
    check = tx.compare(path)
    assert ["Cast" in layer.layer for layer in check.layers if not layer.ok] == [True]
    with pytest.raises(tx.InputError, match=r"It is in .*Cast"):
        tx.shrink(check)
    assert tx.report(check, tmp_path / "r.ipynb").companions == ("m.tflite",)  # a copy would agree with itself


@pytest.mark.parametrize(("source", "target"), [("float32", "uint8"), ("int32", "uint8"), ("float32", "int8")])
def test_a_cast_to_bytes_keeps_the_number(source, target, tmp_path):
    model = keras.Sequential([keras.Input((4,), dtype=source), keras.layers.Lambda(lambda x: tf.cast(x, target))])
    x = np.array([[2.7, 100.9, 200.6, 0.5]]).astype(source)
    path = saved(model, tmp_path / "m.tflite")
    assert tx.run(path, x)[0].tolist() == model(x).numpy().tolist() and tx.compare(path, x).ok


def test_each_signature_is_held_against_its_own_graph(tmp_path):
    arm.script("tosa-converter-for-tflite")
    signatures = {"plus": concrete(lambda x: x + 1, normal(4)), "times": concrete(lambda y: y * 3, normal(4))}
    tf.saved_model.save(tf.Module(), tmp_path / "model", signatures)
    (tmp_path / "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "model")).convert())
    for name in signatures:
        check = tx.compare(tx.legalize(tmp_path / "m.tflite", function=name))
        assert check.ok and check.reference == "the TFLite interpreter"
        tx.report(check, tmp_path / "r.ipynb")
        assert f"function={name!r}" in (tmp_path / "r.ipynb").read_text()


def test_dynamic_range_weights_and_cuts_are_held_against_the_interpreter(tmp_path):
    layers = keras.layers
    model = small(
        layers.Conv2D(40, 3),
        layers.Conv2DTranspose(8, 2),
        layers.MaxPool2D(name="pool"),
        layers.Flatten(),
        layers.Dense(9),
        layers.Softmax(),
    )
    path = saved(model, tmp_path / "m.tflite", optimizations=[tf.lite.Optimize.DEFAULT])
    check = tx.compare(path)
    assert check.ok and check.reference == "the TFLite interpreter" and "dynamic-range" in repr(check)
    assert sum(layer.isolated.error > 0 for layer in check.layers) >= 2  # against itself, every one would be 0
    [pool] = (layer.layer for layer in check.layers if "pool" in layer.layer)
    head, tail = tx.compare(path, outputs=[pool]), tx.compare(tx.legalize(path, inputs=[pool]))
    assert (head.ok, head.reference, tail.reference) == (True, "the TFLite interpreter", "the source")


def test_a_transposed_convolution_with_an_unknown_batch_is_finished(tmp_path):
    model, x = small(keras.layers.Conv3DTranspose(2, 2, 2), shape=(2, 3, 2, 2)), normal(3, 2, 3, 2, 2)
    assert_close(tx.run(saved(model, tmp_path / "m.tflite"), x)[0], model(x), roundings=16, cancelling=0.1)


def test_a_result_outlives_its_file(tmp_path):
    path = tmp_path / "m.tflite"
    for seed in (0, 1):
        keras.utils.set_random_seed(seed)
        model = keras.Sequential([keras.Input((4,), batch_size=1), keras.layers.Dense(3)])
        path.write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
        if seed == 0:
            first = tx.legalize(path)
    assert tx.compare(first).ok
    assert tx.report(first, tmp_path / "r.ipynb").companions == ("r.source.tflite",)
    path.unlink()
    assert tx.compare(first).reference == "the TFLite interpreter" and tx.report(first, tmp_path / "r.html").ok
    assert tx.legalize(tmp_path / "r.source.tflite").to_mlir() == first.to_mlir()
