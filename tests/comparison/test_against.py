"""Comparing another tool's TOSA, or its tensors, with the source."""

import json
from dataclasses import replace

import keras
import nbformat
import numpy as np
import pytest
import tensorflow as tf
from helpers import codes, concrete, normal
from keras import layers
from needs import DEVICE
from notebook_runner import execute
from planted_faults import (
    all_files,
    as_tflite,
    branching,
    by_arm,
    is_good_enough,
    network,
    residual,
    sound_graph,
    sweep,
    with_attrs,
    with_operand,
    without_names,
)

import tosa_explore as tx
from tosa_explore.cli import main
from tosa_explore.views.network import Status

X = normal(1, 8, 8, 4)


def compare(source, against, inputs=None, **options):
    return tx.compare(source, inputs, DEVICE, against=against, progress=False, **options)


def blamed(check):
    return [(layer.layer, fault.cause) for layer, fault in check.faults]


@pytest.fixture(scope="module")
def small():
    keras.utils.set_random_seed(0)
    start = keras.Input(X.shape[1:], batch_size=1, name="photo")
    x = layers.Conv2D(4, 3, 2, "same", activation="relu", bias_initializer="random_normal", name="one")(start)
    x = layers.Conv2D(4, 2, padding="same", activation="relu", name="two")(x)
    x = layers.AveragePooling2D(3, 1, "same", name="pool")(x)
    return keras.Model(start, layers.Conv2D(5, 2, name="three")(x))


def changed(source, **changes):
    """Our TOSA as nameless text, in which the first op of each named layer has gone through a function."""
    graph, ops = tx.legalize(source).graph, []
    for op in graph.ops:
        ops += changes.pop(op.layer)(op) if op.layer in changes else [op]
    return without_names(replace(graph, ops=tuple(ops)))


def pads_swapped(op):
    top, bottom, left, right = op.attrs["pad"]
    return with_attrs(op, pad=(bottom, top, right, left))


def transposed(op):
    return with_operand(op, 1, op.inputs[1].data.swapaxes(0, 3))


def test_planted_faults_are_blamed_on_their_layers_and_most_get_their_cause():
    outcomes, causes = sweep(all_files(), range(12))
    assert is_good_enough(outcomes), outcomes
    for kind in ("padding", "padding counted", "transposed weight", "zero point", "missing activation"):
        assert causes[kind, kind] > causes[kind, ""], causes


def test_no_sound_conversion_is_blamed():
    for path in all_files():
        for seed in range(3):
            check = compare(path, without_names(sound_graph(path)), seed=seed)
            assert check.ok and len(check.layers) >= 9 and "agrees with" in check.headline, check


@pytest.mark.parametrize("build", [residual, branching])
def test_a_keras_model_agrees_with_what_tflite_fused_or_quantized(build):
    assert compare(network(build), by_arm(as_tflite(build, False))).ok
    text = by_arm(as_tflite(build, True, float_interface=True))
    for seed in range(3):
        check = compare(network(build), text, seed=seed)
        assert check.ok and not check.layers and 0 < check.outputs[0].share < 0.125
        assert "dB of signal over noise" in check.headline and check.has("quantized")
    before, _, after = text.rpartition("tosa.sub")  # it takes the zero point from their last codes
    wrong = compare(network(build), f"{before}tosa.add{after}")
    assert codes(wrong) == ["output-differs"] and not wrong.faults and not wrong.layers
    with pytest.raises(tx.InputError, match="Give the quantized"):
        compare(network(build), by_arm(as_tflite(build, True)))


def test_arms_dense_layers_round_twice():
    path = as_tflite(
        lambda: keras.Sequential([keras.Input((8,), batch_size=64), layers.Dense(64), layers.Dense(64)]), True
    )
    faults = compare(path, by_arm(path)).faults
    assert faults and {(layer.ops[-1].kind, fault.op.name, fault.cause) for layer, fault in faults} == {
        ("fully_connected", "tosa.rescale", "rounding")
    }
    assert all("DOUBLE_ROUND" in by_arm(path).split("\n")[fault.op.line - 1] for _, fault in faults)


def test_arms_float_modulo_is_wrong(tmp_path):
    function = concrete(lambda x, y: tf.tanh(tf.math.floormod(x, y, name="rest")), X, X)
    (tmp_path / "mod.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    )
    assert blamed(compare(function, by_arm(tmp_path / "mod.tflite"))) == [("rest", "")]


def test_a_second_fault_is_found_behind_one_that_leaves_nothing(small):
    def silenced(op):
        return with_operand(op, 2, op.inputs[2].data - 100)

    check = compare(
        small, changed(small, one=silenced, three=lambda op: with_operand(op, 1, op.inputs[1].data[:, ::-1, ::-1]))
    )
    assert blamed(check) == [("one", "bias"), ("three", "transposed weight")]


def test_layers_that_are_wrong_in_a_row_are_blamed_one_by_one():
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(4, 2, padding="same", name=f"conv{index}") for index in range(8)]
    model = keras.Sequential([keras.Input(X.shape[1:]), *stack])
    check = compare(model, changed(model, **{layer.name: pads_swapped for layer in stack}))
    assert blamed(check) == [(layer.name, "padding") for layer in stack]


def test_their_layout_and_their_precision_may_differ(small):
    def channels_first(x):
        for layer in small.layers[1:]:
            y = tf.transpose(x, (0, 2, 3, 1))
            if isinstance(layer, layers.Conv2D):
                x = layer.activation(
                    tf.transpose(layer.convolution_op(y, layer.kernel), (0, 3, 1, 2)) + layer.bias[:, None, None]
                )
            else:
                x = tf.transpose(layer(y), (0, 3, 1, 2))
        return x

    graph = tx.legalize(concrete(channels_first, X.transpose(0, 3, 1, 2))).graph
    assert len(compare(small, without_names(graph)).layers) == 4 and compare(small, without_names(graph)).ok
    wrong = without_names(graph).replace("pad = array<i64: 0, 1, 0, 1>", "pad = array<i64: 1, 0, 1, 0>", 1)
    assert blamed(compare(small, wrong)) == [("one", "padding")]
    half = keras.models.clone_model(
        small, clone_function=lambda each: type(each).from_config(each.get_config() | {"dtype": "float16"})
    )
    half.set_weights(small.get_weights())
    assert compare(small, tx.legalize(half)).ok
    assert blamed(compare(small, changed(half, two=transposed))) == [("two", "transposed weight")]


def test_nameless_inputs_may_come_in_another_order():
    check = compare(concrete(lambda a, b: a - 2 * b, X, X), changed(concrete(lambda b, a: a - 2 * b, X, X)))
    assert check.ok and check.has("input-order")


def test_a_source_that_we_cannot_convert_can_still_be_compared():
    x = np.int64([-(2**40), 3])
    source = concrete(tf.abs, x)
    assert not tx.legalize(source).ok and compare(source, np.abs(x), x).ok and not compare(source, x, x).ok


def tensors_of(text):
    graph = tx.legalize(text).graph
    return tx.run(without_names(replace(graph, outputs=tuple(op.output for op in graph.ops))), X)


def test_a_dump_as_a_mapping_a_file_or_a_folder(small, tmp_path, capsys):
    dump = {
        f"t{index}": each
        for index, each in enumerate(
            tensors_of(
                changed(small, one=pads_swapped, three=lambda op: with_operand(op, 1, op.inputs[1].data.swapaxes(1, 2)))
            )
        )
    }
    dump = {name: each.transpose(0, 3, 1, 2) for name, each in dump.items()} | {"photo:0": X}
    np.savez(tmp_path / "dump.npz", **dump)
    (tmp_path / "dump").mkdir()
    for name, array in dump.items():
        np.save(tmp_path / "dump" / f"{name.replace(':0', '')}.npy", array)
    dump["three"] = dump.pop("t5")
    for other in (dump, tmp_path / "dump.npz", str(tmp_path / "dump")):
        check = compare(small, other)
        assert blamed(check)[0] == ("one", "padding") and "the tensor 't0'" in check.headline and not check.ok
    assert blamed(compare(small, dump))[1:] == [("three", "transposed weight")]
    small.save(tmp_path / "m.keras")
    assert main(["compare", str(tmp_path / "m.keras"), "--against", str(tmp_path / "dump.npz"), "--json"]) == 1
    facts = json.loads(capsys.readouterr().out)
    assert facts["against"] == "dump.npz" and facts["layers"][0]["fault"]["cause"] == "padding"


def test_a_dump_that_stops_early_says_so_and_one_that_is_far_off_fails(small):
    first, second = tensors_of(changed(small))[1:4:2]
    check = compare(small, {"a": first, "b": second}, X)
    assert check.ok and "does not reach every output" in check.headline
    assert not compare(small, {"a": first, "b": normal(*second.shape)}, X).ok
    assert not compare(small, {"a": normal(7)}, X).ok


def test_outputs_alone_can_give_the_layer_away(small):
    check = compare(small, tx.run(changed(small, two=transposed), X), X)
    assert blamed(check) == [("two", "transposed weight")]
    sound = compare(small, small(X), X)
    statuses = [layer.status for layer in sound.explore()._bench.network.layers if not layer.end]
    assert sound.ok and statuses == [Status.UNCHECKED] * 3 + [Status.AGREES]


def test_what_cannot_be_compared_is_said(small, tmp_path):
    (tmp_path / "bad.npz").write_text("no")
    for other, message in (
        ({"a": X}, "Give 'photo' in `inputs`"),
        ({}, "no tensor"),
        ({"a": "text"}, "real numbers"),
        (tmp_path / "bad.npz", "Cannot read"),
        (tmp_path / "none.mlir", "no file"),
        (changed(concrete(tf.abs, normal(3))), "none of the source's inputs"),
    ):
        with pytest.raises(tx.InputError, match=message):
            compare(small, other)
    assert codes(compare(small, changed(concrete(tf.abs, X)))) == ["not-compared"]
    stuck = compare(small, changed(small, pool=lambda op: [replace(op, name="tosa.blur")]))
    assert codes(stuck) == ["not-compared"] and "stops on line" in stuck.blockers[0].message and len(stuck.layers) == 2


def test_a_fault_is_shrunk_to_one_channel_and_no_file_that_was_read_is_replaced(small, tmp_path):
    (tmp_path / "theirs.mlir").write_text(changed(small, two=pads_swapped))
    case = tx.shrink(compare(small, tmp_path / "theirs.mlir"))
    with pytest.raises(tx.InputError, match="is the model that was read"):
        case.save(tmp_path / "theirs.mlir")
    arrays = np.load(case.save(tmp_path / "case.mlir").with_suffix(".npz"))
    [got] = tx.run(tmp_path / "case.mlir", arrays["input_0"])
    assert got.shape == (1, 4, 4, 1) and np.array_equal(got, arrays["got"]) and not np.allclose(got, arrays["expected"])
    assert "tf.Conv2D" in tx.shrink(compare(small, tx.run(tmp_path / "theirs.mlir", X), X)).to_mlir()
    with pytest.raises(tx.InputError, match="nothing to shrink"):
        tx.shrink(compare(small, changed(small)))


@pytest.mark.parametrize("form", ["TOSA", "tensors"])
def test_the_workbench_and_every_report_show_their_conversion(form, small, tmp_path):
    text = changed(small, two=pads_swapped)
    check = compare(small, text if form == "TOSA" else dict(enumerate(tensors_of(text))), X)
    bench = check.explore()._bench
    assert [layer.status for layer in bench.network.layers[1:-1]] == ["agrees", "differs", "agrees", "agrees"]
    parts = {key: bench.part(key) for key in bench.every_key()}
    assert bench.state["tab"] == "Both windows" and "As they have it" in parts["both:2"]
    assert all("Theirs has" in parts[f"values:{index}"] for index in range(1, 5))
    assert "converts" not in bench.state["verdict"] and "wrong side" in parts["layer:2"]
    for name in ("r.html", "r.json", "r.ipynb"):
        assert tx.report(check, tmp_path / name).check is check and "wrong side" in (tmp_path / name).read_text()
    assert "Cause: padding" in nbformat.writes(execute(tmp_path / "r.ipynb"))
    assert blamed(tx.report(check, tmp_path / "r.json", seed=1).check) == [("two", "padding")]
