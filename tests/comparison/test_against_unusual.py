"""Comparing with another tool, on models and dumps that are not one chain of layers with one tidy result."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from helpers import codes, concrete, normal
from planted_faults import as_tflite

import tosa_explore as tx

X = normal(1, 6, 8, 4)
FIRST, SECOND = (normal(3, 3, 4, 4, seed=seed) / 6 for seed in (1, 2))


def compare(source, against, inputs=None, **options):
    return tx.compare(source, inputs, "cpu", against=against, progress=False, **options)


def between(function, their_function, x=X):
    """The first function against our conversion of the second."""
    return compare(concrete(function, x), tx.legalize(concrete(their_function, x)), x)


def blamed(check):
    return [layer.layer for layer, _ in check.faults]


def notes(check, code):
    return " ".join(each.message for each in check.diagnostics if each.code == code)


def one(x):
    return tf.nn.conv2d(x, FIRST, 1, "SAME", name="block/one")


def two(x):
    return tf.nn.conv2d(x, SECOND, 1, "SAME", name="two")


@pytest.fixture(scope="module")
def source():
    return concrete(lambda x: two(one(x)), X)


@pytest.fixture(scope="module")
def dump():
    return {"block/one": one(X).numpy(), "two": two(one(X)).numpy()}


def test_a_long_run_of_elementwise_ops_is_matched_op_by_op():
    def settling(x):
        for _ in range(60):
            x = tf.sin(tf.tanh(x) + 0.1) * 1.05
        return x

    check = between(settling, settling)
    assert check.ok and len(check.layers) > 200
    assert not compare(concrete(settling, X), X, X).ok


def small_int8():
    layers = [keras.layers.Conv2D(5, 3, activation="relu", name="one"), keras.layers.Conv2D(3, 2, name="two")]
    return keras.Sequential([keras.Input(X.shape[1:], batch_size=1), *layers])


@pytest.mark.parametrize("dequantized", [False, True])
def test_all_of_literts_tensors_as_codes_or_as_the_floats_that_they_stand_for(dequantized):
    path = as_tflite(small_int8, True)
    litert = Interpreter(
        str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF, experimental_preserve_all_tensors=True
    )
    litert.allocate_tensors()
    litert.set_tensor(litert.get_input_details()[0]["index"], (X * 30).astype(np.int8))
    litert.invoke()
    tensors = {}
    for each in filter(lambda each: each["name"], litert.get_tensor_details()):
        tensor, (scale, zero_point) = litert.get_tensor(each["index"]), each["quantization"]
        tensors[each["name"]] = (np.float32(tensor) - zero_point) * scale if dequantized and scale else tensor
    check = compare(path, tensors)
    assert check.ok and len(check.layers) == 2 and len(check.outputs) == 1
    [output] = litert.get_output_details()
    tensors[output["name"]].flat[0] += output["quantization"][0] if dequantized else 1
    assert blamed(compare(path, tensors)) == ["two"]


def test_their_numbers_are_not_cast_into_agreement():
    x, wide = np.int8([1, 2, -3, 100]), np.int64([2**60, 1])
    doubled = concrete(lambda x: x + x, x)
    assert compare(doubled, np.int32([2, 4, -6, -56]), x).ok and compare(doubled, np.float32([2, 4, -6, -56]), x).ok
    assert not compare(doubled, np.int32([2, 4, -6, 200]), x).ok
    assert not compare(doubled, np.float32([2.25, 4, -6, -56]), x).ok
    assert not compare(concrete(lambda x: x > 0, x), np.int32([5, 7, 0, 9]), x).ok
    assert not compare(concrete(lambda x: x + 1, wide), np.int64([2**60, 2]), wide).ok


@pytest.mark.parametrize("weights", [np.int8(FIRST * 100), np.uint8(np.abs(FIRST) * 100), np.float16(FIRST)])
def test_coarse_weights_in_a_dump_do_not_loosen_the_bounds(weights, source, dump):
    assert compare(source, dump | {"weights": weights}, X).ok
    assert blamed(compare(source, dump | {"weights": weights, "two": dump["two"] * 1.001}, X)) == ["two"]


def test_agreeing_as_far_as_quantizing_allows_is_not_called_agreeing():
    x = np.abs(X) + 10
    pool = concrete(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), x)
    check = compare(pool, np.int8(np.rint(pool(x) * 8)), x)
    assert check.ok and "only as much as quantizing does" in check.headline
