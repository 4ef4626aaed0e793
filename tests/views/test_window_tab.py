"""The Window tab goes all the way from a window to its layer's result, in layers that have real biases and norms."""

import html
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from helpers import normal
from needs import outside

import tosa_explore as tx
from tosa_explore.teaching.excerpts import output_shape
from tosa_explore.views.workbench.values import layer_window, step_window

layers = keras.layers
ENDING = re.compile(r"The result of (\S+?)(?:, into which it was merged,)? at (\[.*?\]) is (?:.*code )?(\S+)\.$")


def endings(result, x, random):
    """For a few places in each window: the layer that it names, the place, and the last number that it shows."""
    bench = result.explore(inputs=[x])._bench
    for layer in bench.network.layers:
        for op in dict.fromkeys(filter(None, [layer_window(layer), *map(step_window, layer.steps)])):
            for place in random.integers(output_shape(op), size=(3, op.output.rank)).tolist():
                [way] = re.findall('<p class="tx-way">(.*?)</p>', bench.values.window(op, [*place, 0]))
                text = html.unescape(re.sub("<.*?>", "", way)).strip()
                if found := ENDING.search(text):
                    yield found[1], tuple(eval(found[2])), float(found[3])
                else:
                    assert op is not layer_window(layer), text


def trained(seed):
    random = np.random.default_rng(seed)

    def options():
        activation = random.choice(["relu", "relu6", "swish", "tanh", "softmax", "linear", "linear"])
        return {"kernel_size": int(random.integers(1, 4)), "padding": "same", "activation": str(activation)}

    windows = [
        lambda: layers.Conv2D(4, strides=int(random.integers(1, 3)), **options()),
        lambda: layers.Conv2D(4, dilation_rate=2, **options()),
        lambda: layers.DepthwiseConv2D(depth_multiplier=2, **options()),
        lambda: layers.Conv2DTranspose(3, strides=2, **options()),
        lambda: layers.AveragePooling2D(3, 2, "same"),
        lambda: layers.MaxPooling2D(2, 1),
    ]
    x = y = keras.Input((9, 10, 3), 1)
    for index in random.integers(len(windows), size=3):
        y = windows[index]()(y)
        y = layers.BatchNormalization()(y) if random.random() < 0.5 else y
    model = keras.Model(x, y)
    for weight in model.weights:
        weight.assign(
            random.uniform(0.5, 2, weight.shape) if "variance" in weight.name else random.normal(size=weight.shape)
        )
    return model, random


def assert_ends_as_keras_does(model, source, x, random):
    found = list(endings(tx.legalize(source), x, random))
    results = keras.Model(model.inputs, {name: model.get_layer(name).output for name, _, _ in found})([x])
    assert len(found) >= 9
    for name, place, number in found:
        assert number == pytest.approx(results[name].numpy()[place], rel=2e-3, abs=1e-5), (name, place)


def assert_ends_as_litert_does(path, random):
    result = tx.legalize(path)
    [source], ops = result.source.inputs, result.source.ops
    x = normal(*source.shape) if source.dtype == "f32" else random.integers(-128, 128, source.shape, np.int8)
    options = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF, "experimental_preserve_all_tensors": True}
    litert = Interpreter(str(path), **options)
    litert.allocate_tensors()
    litert.set_tensor(litert.get_input_details()[0]["index"], x)
    litert.invoke()
    tensors = {each["name"]: each["index"] for each in litert.get_tensor_details()}
    last_of = {op.layer: tensors[op.output.name] for op in ops}
    found = list(endings(result, x, random))
    assert len(found) >= 9
    for name, place, number in found:
        exact = litert.get_tensor(last_of[name])[place]
        assert number == (exact if exact.dtype == np.int8 else pytest.approx(exact, rel=2e-3, abs=1e-5)), (name, place)


@pytest.mark.parametrize("seed", range(6))
def test_the_last_number_is_what_keras_gives(seed):
    model, random = trained(seed)
    assert_ends_as_keras_does(model, model, normal(1, 9, 10, 3), random)


@pytest.mark.parametrize("seed", range(3))
def test_the_last_number_is_literts_code(seed, tmp_path):
    model, random = trained(seed)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[normal(1, 9, 10, 3)]]
    (tmp_path / "m.tflite").write_bytes(converter.convert())
    assert_ends_as_litert_does(tmp_path / "m.tflite", random)


@pytest.mark.parametrize("name", ["kws_ref_model", "pretrainedResnet"])
def test_the_last_number_in_a_published_model(name):
    assert_ends_as_litert_does(outside(f"models/{name}.tflite"), np.random.default_rng(0))


def test_each_thing_on_the_way_is_named_with_its_number():
    one, hundred = (keras.initializers.Constant(each) for each in (1, 100))
    convolution = layers.Conv2D(1, 1, kernel_initializer=one, bias_initializer=hundred, name="conv")
    norm = layers.BatchNormalization(epsilon=3, name="norm")
    bench = (
        tx.legalize(keras.Sequential([keras.Input((1, 1, 1)), convolution, norm])).explore(inputs=[[[[[-9]]]]])._bench
    )
    text = bench.values.window(layer_window(bench.network.layers[1]))
    assert "the bias 100 gives 91. Then comes norm. Mul(91, 0.5) = 45.5." in text and "is 45.5." in text
