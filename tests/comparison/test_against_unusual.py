"""Comparing with another tool, on models and dumps that are not one chain of layers with one tidy result."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from helpers import codes, concrete, normal
from needs import DEVICE
from planted_faults import as_tflite, without_names

import tosa_explore as tx

X = normal(1, 6, 8, 4)
FIRST, SECOND = (normal(3, 3, 4, 4, seed=seed) / 6 for seed in (1, 2))


def compare(source, against, inputs=None, **options):
    return tx.compare(source, inputs, DEVICE, against=against, progress=False, **options)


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

    source = concrete(settling, X)
    check = tx.compare(
        source, X, "cpu", against=tx.legalize(source)
    )  # the count rests on the last bits of sin and tanh
    assert check.ok and len(check.layers) > 150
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
    assert blamed(compare(path, tensors)) == [check.layers[-1].layer]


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


def test_no_scale_is_fitted_to_codes_that_have_none():
    x = np.abs(X) + 10
    pool = concrete(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), x)
    check = compare(pool, np.int8(np.rint(pool(x) * 8)), x)
    assert codes(check) == ["not-compared"] and not check.faults and "1x3x4x4xi8" in check.blockers[0].message


def test_a_constant_output_is_compared():
    def with_constant(last):
        return lambda x: (tf.constant([1.0, last]), tf.shape(x), x, one(x))

    check = between(with_constant(2), with_constant(2))
    assert check.ok and [each.name for each in check.outputs] == [f"output_{place}" for place in range(4)]
    assert codes(between(with_constant(2), with_constant(3))) == ["output-differs"]


def test_an_empty_output_needs_no_partner():
    assert between(lambda x: (x[:, :0], one(x)), one).ok


def test_one_output_of_theirs_does_not_stand_for_two():
    def twice(x):
        return (one(x),) * 2

    assert between(twice, twice).ok and not between(twice, lambda x: (one(x), two(x))).ok
    text = """func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
      %y = tosa.tanh %x : (tensor<4xf32>) -> tensor<4xf32>
      return %x, %y, %y : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
    }"""
    assert compare(text, text).ok and len(compare(text, text).outputs) == 3
    for wrong in ("%y, %y, %y", "%x, %y, %x"):
        assert codes(compare(text, text.replace("%x, %y, %y", wrong))) == ["output-differs"]


def test_an_output_that_they_lack_is_not_held_against_another():
    check = compare(concrete(lambda x: (one(x), two(x)), X), {"last": two(X)}, X)
    assert check.ok and check.has("not-dumped")
    check = between(lambda x: (one(x), two(x)), lambda x: {"last": two(x)})
    assert codes(check) == ["not-compared"]


def test_swapped_outputs_are_wrong_if_they_have_names_and_are_noted_if_not():
    assert not between(lambda x: {"p": one(x), "q": two(x)}, lambda x: {"p": two(x), "q": one(x)}).ok
    check = between(lambda x: (one(x), two(x)), lambda x: (two(x), one(x)))
    assert check.ok and "'output_0' is their output 1 and not 0" in notes(check, "not-checked")
    check = between(lambda x: tf.transpose(one(x), (0, 3, 1, 2)), one)
    assert check.ok and "axes in another order" in notes(check, "not-checked")


def test_a_source_that_is_cut_short_is_found_inside_their_graph(source):
    check = compare(source, tx.legalize(source), outputs=["block/one"])
    assert check.ok and len(check.outputs) == 1
    wrong = tx.legalize(concrete(lambda x: two(two(x)), X))
    assert blamed(compare(source, wrong, outputs=["block/one"])) == ["block/one"]


def test_a_flat_dump_may_have_its_channels_first(source, dump):
    flat = {name: each.transpose(0, 3, 1, 2).ravel() for name, each in dump.items()}
    assert compare(source, flat, X).ok
    assert blamed(compare(source, flat | {"two": flat["two"] * 1.1}, X)) == ["two"]


@pytest.mark.parametrize("fill", [0, np.nan])
def test_a_last_layer_that_gives_nothing_is_known_by_its_name(fill, source, dump):
    assert blamed(compare(source, dump | {"two": np.full_like(X, fill)}, X)) == ["two"]


def nameless(function, *arrays):
    return without_names(tx.legalize(concrete(function, *arrays)).graph)


def test_two_faults_do_not_make_a_wrong_order_of_the_inputs_look_better():
    def with_factor(factor):
        return lambda a, b: one(two(one(a - 2 * b) * factor)) * factor

    check = compare(concrete(with_factor(2), X, X), nameless(with_factor(3), X, X))
    assert len(check.faults) == 2 and not check.has("input-order")


def test_many_nameless_inputs_keep_their_order_and_few_others_are_tried():
    def weighted(*inputs):
        return sum(each * (place + 1) for place, each in enumerate(inputs))

    source, alike = concrete(lambda first, *rest: weighted(*rest) + first, normal(1), *[X] * 12), [X] * 12
    check = compare(source, nameless(lambda *inputs: weighted(*inputs[:-1]) + inputs[-1], *alike, normal(1)))
    assert check.ok and len(check.layers) >= 24  # the odd one is known by its shape, and the rest keep their order
    check = compare(source, nameless(lambda first, *rest: weighted(*rest[::-1]) + first, normal(1), *alike))
    assert check.faults and "Only 6 orders were tried" in notes(check, "input-order")
    with pytest.raises(tx.InputError, match="does not have one for each"):
        compare(source, nameless(weighted, *alike, X))


def test_their_open_batch_is_the_sources_in_another_layout_too():
    text = """func.func @main(%x: tensor<?x4x6x8xf32>) -> tensor<?x4x6x8xf32> {
      %y = tosa.tanh %x : (tensor<?x4x6x8xf32>) -> tensor<?x4x6x8xf32>
      return %y : tensor<?x4x6x8xf32>
    }"""
    assert compare(concrete(tf.tanh, normal(3, 6, 8, 4)), text).ok


def test_a_dumped_input_that_cannot_be_the_one_used_is_said(source, dump):
    assert compare(source, dump | {"x": np.float16(X).transpose(0, 3, 1, 2)}, X).ok
    with pytest.raises(tx.InputError, match="other numbers for the input 'x'"):
        compare(source, dump | {"x": X}, X + 1)
    with pytest.raises(tx.InputError, match="'x' is 3x6x8x4xf32"):
        compare(source, dump | {"x": normal(3, 6, 8, 4)})


def test_a_name_with_a_slash_is_read_from_its_folder(source, dump, tmp_path):
    (tmp_path / "block").mkdir()
    with pytest.raises(tx.InputError, match="has none"):
        compare(source, tmp_path, X)
    for name, array in dump.items():
        np.save(tmp_path / f"{name}.npy", array)
    assert [layer.layer for layer in compare(source, tmp_path, X).layers] == ["block/one", "two"]


def test_inputs_and_copies_are_not_taken_for_the_layers_that_a_dump_lacks(source, dump):
    check = compare(source, {"x": X, "first": dump["block/one"], "again": dump["block/one"].ravel()})
    assert check.ok and check.has("not-dumped")


def test_a_tensor_with_a_layers_name_is_not_passed_over(source, dump):
    check = compare(source, dump | {"two": dump["two"][:, 1:]}, X)
    assert codes(check) == ["not-compared"] and "The dump could not be compared whole" in check.headline
    check = compare(source, dump | {"block/one": X * 2}, X)
    assert "'block/one'" in notes(check, "not-checked") and "not checked" in check.headline


def test_a_dump_is_not_held_to_tosas_types(source, dump):
    assert not compare(source, np.float64(dump["two"]), X).diagnostics


@pytest.mark.parametrize(("fill", "words"), [(0, "not checked"), (np.nan, "cannot be judged")])
def test_inputs_that_can_show_no_fault_are_noted(fill, words):
    check = between(one, two, np.full_like(X, fill))
    assert "A fault there may not show" in notes(check, "not-checked") and words in check.headline


def test_an_earlier_tensor_of_theirs_is_no_evidence_for_a_later_one():
    def with_factor(factor):
        return lambda x: tf.tanh(tf.negative(tf.multiply(tf.abs(x), factor, name="scaled")) + X[..., ::-1]) * 2

    assert blamed(between(with_factor(-1.1), with_factor(1.3))) == ["scaled"]


def test_a_weight_with_its_layers_name_is_not_a_wrong_result(source, dump):
    check = compare(source, {"first": dump["block/one"], "block/one": FIRST, "two": SECOND.transpose(3, 0, 1, 2)}, X)
    assert check.ok and not check.has("not-checked")


def test_a_layer_that_differs_shows_its_error_although_its_activation_agrees():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(4, 3, 2, "same", activation="relu"), keras.layers.Conv2D(4, 2)]
    model = keras.Sequential([keras.Input(X.shape[1:]), *layers])
    [(layer, _)] = compare(model, tx.legalize(model).to_mlir().replace("0, 1, 0, 1>", "1, 0, 1, 0>")).faults
    assert layer.error > 0.1


def test_the_workbench_shows_layers_whose_inputs_need_64_bits():
    x = np.array([[2**40, 5, -(2**35)]])
    source = concrete(lambda x: tf.cast(x, tf.float32) * 3, x)
    bench = compare(source, {"out": x.astype(np.float32) * 3}, x).explore()._bench
    assert not any("beyond 32 bits" in bench.part(key) for key in bench.every_key())


def test_a_model_that_ignores_its_input_does_not_pass_against_a_constant():
    faint = keras.initializers.RandomNormal(stddev=1e-3, seed=0)
    dense = [keras.layers.Dense(4, kernel_initializer=faint) for _ in range(3)]
    model = keras.Sequential([keras.Input((4,), 1), *dense, keras.layers.Softmax()])
    constant = """func.func @main(%x: tensor<1x4xf32>) -> tensor<1x4xf32> {
      %0 = "tosa.const"() <{values = dense<0.25> : tensor<1x4xf32>}> : () -> tensor<1x4xf32>
      return %0 : tensor<1x4xf32>
    }"""
    check = tx.compare(model, against=constant)
    assert not check.ok and check.has("inconclusive") and "cannot be judged" in check.headline
    assert tx.compare(model, against=tx.legalize(model).to_mlir()).ok  # there each layer has a tensor of its own
