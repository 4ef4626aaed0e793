"""A float model against its quantized form. LiteRT and Keras, called directly, give the right figures."""

import sys
import tracemalloc

import keras
import numpy as np
import pytest
import quantization_faults
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from helpers import MODELS, concrete, normal
from needs import DEVICE
from quantization_faults import converted
from tensorflow.lite.tools import flatbuffer_utils

import tosa_explore as tx

layers = keras.layers
DETECTOR, PHOTO = MODELS / "detector.keras", np.load(MODELS / "detector_input.npy")
INT16 = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
SAMPLES = [normal(1, 6, 6, 3, seed=seed) for seed in range(20)]


def compare(source, other, samples=SAMPLES, **options):
    return tx.compare(source, against=other, samples=samples, device=DEVICE, progress=False, **options)


def decibels(expected, got, axis=None):
    expected, got = np.asarray(expected, np.float64), np.asarray(got)
    return 10 * np.log10((expected**2).sum(axis) / ((expected - got) ** 2).sum(axis))


def by_litert(content, samples, name=None, device="cpu"):
    """The numbers of the tensor whose name has this in it, or of the output. A GPU gives the reference kernels'."""
    kernels = OpResolverType.BUILTIN_REF if device == "cuda" else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    lite = Interpreter(
        model_content=content, experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=True
    )
    lite.allocate_tensors()
    named = (each for each in lite.get_tensor_details() if name in each["name"] and len(each["shape"]) == 4)
    wanted, found = next(named) if name else lite.get_output_details()[0], []
    scale, zero_point = wanted["quantization"]
    for sample in samples:
        lite.set_tensor(lite.get_input_details()[0]["index"], sample)
        lite.invoke()
        found.append((lite.get_tensor(wanted["index"]).astype(np.float64) - zero_point) * (scale or 1))
    return np.concatenate(found)


def network(loudness=1):
    keras.utils.set_random_seed(0)
    first, second = (
        layers.Conv2D(8, 3, activation="relu", bias_initializer="random_normal", name=name) for name in ("c_1", "c")
    )
    model = keras.Sequential(
        [keras.Input((6, 6, 3), batch_size=1), first, second, layers.Flatten(), layers.Dense(5, name="scores")]
    )
    gains = np.where(np.arange(8) == 2, loudness, 1).astype(np.float32)
    first.set_weights([each * gains for each in first.get_weights()])
    second.kernel.assign(second.kernel / gains[:, None])
    return model


def converter_of(model, calibrated=True):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if calibrated:
        converter.representative_dataset = lambda: ([sample] for sample in SAMPLES)
    return converter


def saved(content, folder):
    (folder / "int8.tflite").write_bytes(content)
    return folder / "int8.tflite"


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    model = network()
    return model, saved(converted(converter_of(model)), tmp_path_factory.mktemp("healthy"))


@pytest.fixture(scope="module")
def loud(tmp_path_factory):
    model = network(400)
    return model, saved(converted(converter_of(model)), tmp_path_factory.mktemp("loud"))


def test_every_figure_is_one_that_litert_and_keras_give(healthy):
    model, path = healthy
    check, content, batch = compare(model, path), path.read_bytes(), np.concatenate(SAMPLES)
    expected, got = np.concatenate([model(each) for each in SAMPLES]), by_litert(content, SAMPLES, None, check.device)
    [output], second = check.outputs, next(each for each in check.ranking if each.layer == "c")
    assert check.ok and DEVICE in (check.device, "auto") and check.sample_count == 20 and not check.keep_in_float
    assert output.sqnr == pytest.approx(decibels(expected, got), abs=0.01)
    assert output.error == pytest.approx(np.abs(expected - got).max(), rel=1e-3)
    assert output.top_class == np.mean(expected.argmax(1) == got.argmax(1))
    assert check.worst_sample == decibels(expected, got, 1).argmin()
    np.testing.assert_array_equal(check.given[0], SAMPLES[check.worst_sample])

    floats, before, after = (
        model.layers[1](model.layers[0](batch)),
        *(by_litert(content, SAMPLES, name, check.device) for name in ("/c_1/Relu", "/c/Relu")),
    )
    own_errors = np.asarray(model.layers[1](before)) - after
    assert second.sqnr_so_far == pytest.approx(decibels(floats, after), abs=0.01)
    assert second.sqnr == pytest.approx(decibels(floats, floats - own_errors), abs=0.01)
    assert second.by_channel == pytest.approx(decibels(floats, floats - own_errors, (0, 1, 2)), abs=0.01)
    assert second.by_channel_so_far == pytest.approx(decibels(floats, after, (0, 1, 2)), abs=0.01)
    assert second.cause == "" and "ordinary" in second.sentence


def test_the_layers_to_keep_in_float_mend_the_model_in_tflites_converter(loud):
    model, path = loud
    check, expected = compare(model, path), np.concatenate([model(each) for each in SAMPLES])
    worst = check.ranking[0]
    assert not check.ok and (worst.layer, worst.cause) == ("c_1", "loud channel") and "Channel 2 " in worst.sentence
    assert worst.sqnr > 35 and worst.worst < 5 and check.has("keep-in-float")
    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=check.keep_in_float)
    converter = converter_of(model)
    debugger = tf.lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=converter.representative_dataset, debug_options=options
    )
    assert decibels(expected, by_litert(path.read_bytes(), SAMPLES)) < 10
    assert decibels(expected, by_litert(debugger.get_nondebug_quantized_model(), SAMPLES)) > 30


def test_a_file_with_no_names_is_paired_by_structure_and_value(loud, tmp_path):
    model, path = loud
    file = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    flatbuffer_utils.strip_strings(file)
    nameless = compare(model, saved(flatbuffer_utils.convert_object_to_bytearray(file), tmp_path))
    assert [each.to_dict() for each in nameless.ranking] == [each.to_dict() for each in compare(model, path).ranking]


def test_scores_that_share_a_scale_with_boxes_fail_although_the_whole_output_is_clean():
    check = compare(DETECTOR, MODELS / "detector_int8.tflite", [PHOTO])
    [blocker], worst = check.blockers, check.ranking[0]
    assert check.outputs[0].sqnr > 35 and blocker.layer == "head" and "the part from score" in blocker.message
    assert (worst.layer, worst.cause) == ("head", "shared scale") and check.has("keep-in-float")
    as_tosa = compare(DETECTOR, tx.legalize(MODELS / "detector_int8_float_ends.tflite").to_mlir(), [PHOTO])
    assert [each.message for each in as_tosa.blockers] == [blocker.message] and not as_tosa.ranking


@pytest.mark.parametrize("kind", ["dynamic range", "f16", "int16"])
def test_other_kinds_of_quantizing_pass_with_literts_figure(kind, tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((6, 6, 3), batch_size=1), layers.Conv2D(40, 3, name="c")])
    converter = converter_of(model, calibrated=kind == "int16")
    if kind == "f16":
        converter.target_spec.supported_types = [tf.float16]
    if kind == "int16":
        converter.target_spec.supported_ops = [INT16]
    content = converted(converter)
    check = tx.compare(model, against=saved(content, tmp_path), samples=SAMPLES, device="cpu")
    assert check.ok and check.ranking[0].layer == "c"
    expected = np.concatenate([model(each) for each in SAMPLES])
    assert check.outputs[0].sqnr == pytest.approx(decibels(expected, by_litert(content, SAMPLES)), abs=0.1)


def test_planted_faults_of_each_kind_are_ranked_first_and_a_healthy_model_passes():
    assert quantization_faults.sweep(range(6)) == {"right": 5, "healthy passed": 1}


def test_memory_does_not_grow_with_the_samples(healthy):
    result = tx.legalize(healthy[0])

    def peak(count):
        tracemalloc.start()
        tx.compare(result, against=healthy[1], samples=(SAMPLES[at % 20].copy() for at in range(count)), device="cpu")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(300) < 1.2 * peak(70)


def test_a_gpu_is_sent_only_the_sample_and_returns_only_scalars(healthy):
    driver = sys.modules.get("emulated_driver") or pytest.skip("needs the emulated GPU, which counts copies")

    def copies(count):
        before = driver.events.copy()
        compare(*healthy, SAMPLES[:count])
        return driver.events - before

    copies(1)
    more = copies(3) - copies(2)
    assert more["memcpy1"] == 2 and more["memcpy2"] <= 6  # up and down. There are more layers' sums than that


def test_a_part_of_a_model_is_held_against_the_tensor_inside_theirs(healthy):
    model, path = healthy
    check = compare(model, path, outputs=["c"])
    expected = model.layers[1](model.layers[0](np.concatenate(SAMPLES)))
    got = by_litert(path.read_bytes(), SAMPLES, "/c/Relu", check.device)
    assert check.ok and check.outputs[0].sqnr == pytest.approx(decibels(expected, got), abs=0.01)


def test_weights_that_are_rounded_inside_a_loop_are_noise_too(tmp_path):
    model = keras.Sequential([keras.Input((3, 6), batch_size=1), layers.LSTM(32, name="memory")])
    samples = [normal(1, 3, 6, seed=seed) for seed in range(4)]
    check = compare(model, saved(converted(converter_of(model, calibrated=False)), tmp_path), samples)
    assert check.ok and [each.layer for each in check.ranking] == ["memory"] and 30 < check.ranking[0].sqnr < 80


def quantized_function(function, folder):
    traced = concrete(function, SAMPLES[0])
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample] for sample in SAMPLES)
    return saved(converted(converter), folder)


MEANS = np.float32([2, 9, 20])


def two_parts(x):
    return tf.concat([tf.sigmoid(x), 600 * x], 1) * 2


@pytest.mark.parametrize(
    ("source", "other", "words"),
    [
        (lambda x: {"a": tf.tanh(x), "b": x * x}, lambda x: {"b": tf.tanh(x), "a": x * x}, "The output 'a' keeps"),
        (lambda x: tf.tanh(x) + MEANS, lambda x: tf.tanh(-x) + MEANS, "more noise than its values vary"),
        (two_parts, two_parts, "the part from"),
        (lambda x: tf.cast(x * 2 > 4, tf.int32), lambda x: tf.cast(x * 2 > 6, tf.int32), "integers"),
        (lambda x: tf.sigmoid(x - np.float32([0, 0, 2])), lambda x: tf.sigmoid(x - np.float32([0, 0, 9])), "channel 2"),
    ],
    ids=["swapped", "only the means", "scaled after a join", "sparse mask", "dead label"],
)
def test_an_output_that_a_figure_for_the_whole_would_pass_fails(source, other, words, tmp_path):
    check = compare(concrete(source, SAMPLES[0]), quantized_function(other, tmp_path))
    assert words in check.blockers[0].message


def test_a_sample_with_nan_spoils_no_figure(loud):
    spoilt = SAMPLES[0].copy()
    spoilt[0, 0, 0, 0] = np.nan
    worst = compare(*loud, [*SAMPLES, spoilt]).ranking[0]
    assert (worst.layer, worst.cause) == ("c_1", "loud channel") and 30 < worst.sqnr < 60
