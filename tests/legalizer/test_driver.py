"""The driver, the trace and the result."""

import ast

import arm
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, codes, concrete, kinds, normal

import tosa_explore as tx
from tosa_explore.comparison.probing import Probe, is_runnable
from tosa_explore.legalizer import RULES
from tosa_explore.runtime import execute
from tosa_explore.runtime.devices import CPU


@pytest.fixture(scope="module")
def small():
    start = keras.Input((5, 6, 7, 2), name="scan")
    x = keras.layers.Conv3D(3, 2, strides=2, activation="relu", bias_initializer="ones", name="conv")(start)
    x = keras.layers.MaxPool3D(2, name="pool")(keras.layers.UpSampling3D(2, name="grow")(x))
    return keras.Model(start, keras.layers.Dense(4, activation="softmax", name="head")(x), name="small")


@pytest.fixture(scope="module")
def blocked():
    def function(x):
        with tf.name_scope("first"):
            x = tf.math.lgamma(tf.nn.relu(x))
        with tf.name_scope("second"):
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        with tf.name_scope("third"):
            return tf.math.digamma(x)

    return tx.legalize(concrete(function, np.abs(normal(1, 5, 5, 1))))


def test_a_float_network_runs_after_every_step_and_gives_the_same_answer(small):
    result, x = tx.legalize(small), normal(1, 5, 6, 7, 2)
    expected = small(x)
    for count in range(len(result.steps) + 1):
        assert_close(execute(result.graph_at(count), [x], CPU)[0], expected, roundings=32)
    assert all(op.dialect == "tf" for op in result.graph_at(0).ops)


def test_every_step_explains_itself_and_agrees_with_itself(small):
    result = tx.legalize(small)
    probe = Probe(result, (), 0, CPU)
    assert all(step.explanation and step.lesson and step.before for step in result.steps)
    runnable = [step for step in result.steps if is_runnable(step)]
    assert {step.layer for step in runnable} >= {"conv", "grow", "pool", "head"}
    assert "fix_batch" not in {step.rule for step in runnable}
    for step in runnable:
        assert probe.step(step)[0].ok, step
    assert {op.layer for op in result.graph.ops} == {"conv", "grow", "pool", "head"}


def test_rules_have_distinct_names_and_lessons():
    assert len({rule.name for rule in RULES}) == len(RULES)
    assert all(rule.lesson for rule in RULES)


def test_every_blocker_is_listed_and_the_rest_still_converts(blocked):
    assert not blocked.ok
    assert [(each.code, each.layer, each.op.name) for each in blocked.diagnostics] == [
        ("no-rule", "first", "tf.Lgamma"),
        ("no-rule", "third", "tf.Digamma"),
    ]
    assert kinds(blocked) == ["clamp", "Lgamma", "slice", "max_pool2d", "Digamma"]


def test_a_blocked_result_is_never_written_as_legal(blocked, tmp_path):
    path = tmp_path / "out.mlir"
    path.write_text("earlier work")
    for attempt in (blocked.to_mlir, lambda: blocked.save(path), lambda: tx.run(blocked, [normal(1, 5, 5, 1)])):
        with pytest.raises(tx.ConversionError, match=r"(?s)tf\.Lgamma.*tf\.Digamma"):
            attempt()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier work"]
    text = blocked.to_mlir(partial=True)
    assert text.startswith("// PARTIAL") and '"tf.Lgamma"' in text and "tosa.max_pool2d" in text
    assert not tx.compare(blocked).ok


def test_a_shape_that_depends_on_the_data_is_one_blocker():
    result = tx.legalize(concrete(lambda x, n: tf.nn.relu(tf.reshape(x, n)) + 1, normal(4), np.int32([2, 2])))
    assert [(each.code, each.op.name) for each in result.blockers] == [("dynamic-shape", "tf.Reshape")]


def test_an_input_that_tosa_cannot_hold_blocks_even_if_nothing_reads_it():
    assert codes(tx.legalize(concrete(lambda x, y: x + 1, normal(4), np.float64([1])))) == ["type"]


def test_interfaces_survive_repeats_constants_and_pass_throughs():
    def function(x, unused):
        y = x + 1
        return y, x, tf.constant([1, 2]), y

    arrays = [normal(3), normal(2)]
    result = tx.legalize(concrete(function, *arrays))
    arm.validate(result.to_mlir())
    outputs = tx.run(result, arrays)
    for got, expected in zip(outputs, function(*arrays), strict=True):
        assert_close(got, expected, 0)
    outputs[0][:] = outputs[1][:] = outputs[2][:] = 0  # each is the caller's own array
    assert arrays[0].all() and outputs[3].all() and tx.run(result, arrays)[2].all()
    assert tx.compare(result).ok


def test_a_step_on_the_signature_says_which_input_or_output_it_is_about():
    specs = [tf.TensorSpec([2]), tf.TensorSpec([None, 2]), tf.TensorSpec([2], tf.int64)]
    function = tf.function(lambda x, y, unused: (x + y, tf.constant(7, tf.int64), tf.argmax(x)), input_signature=specs)
    assert sorted((step.rule, *step.end) for step in tx.legalize(function).steps if step.end) == [
        ("carry_input", "input", 2),
        ("carry_output", "input", 2),
        ("carry_output", "output", 1),
        ("carry_output", "output", 2),
        ("fix_batch", "input", 1),
    ]


def test_names_stay_text_in_mlir_and_html():
    name = 'a"b\\c <i>$x$ é'
    graph_def = concrete(tf.nn.relu, normal(2)).graph.as_graph_def()
    graph_def.node[1].name = graph_def.node[2].input[0] = name + "!"
    graph_def.node[0].name = graph_def.node[1].input[0] = name
    result = tx.legalize(graph_def)
    arm.validate(result.to_mlir())
    assert "<i>" not in result._repr_html_() and "&lt;i&gt;" in result._repr_html_()


def test_constants_are_written_exactly_and_once():
    odd = np.float32([1e-45, -0.0, 0.0, np.inf, np.nan, 0.1, 3.4028235e38, 1e20])
    wide = normal(5, 8)
    result = tx.legalize(concrete(lambda x: (tf.concat([x, odd], 0), tf.concat([x[None], wide, wide.copy()], 0)), odd))
    assert result.to_mlir().count('dense<"0x') == 1
    first, second = arm.run(result.graph, [odd])
    assert first[8:].tobytes() == odd.tobytes() and second[1:6].tobytes() == wide.tobytes()


def test_verify_changes_nothing(small):
    assert {"dynamic-shape", "not-tosa"} == set(codes(tx.verify(small)))
    assert tx.verify(tx.legalize(small)).ok


def test_a_result_lists_its_extensions():
    result = tx.legalize(concrete(tf.nn.relu, normal(2, dtype="bf16")))
    assert result.extensions == ["bf16"]
    assert b"requires any of [bf16] profiles/extensions" in arm.tosa_opt(result.to_mlir()).stderr
    arm.validate(result.to_mlir(), ["bf16"])


def detected(x):
    boxes, scores = tf.tanh(x[:, :4]), tf.sigmoid(x[:, 4])
    return tf.gather(boxes, tf.image.non_max_suppression(boxes, scores, 3)) * 2


@pytest.mark.parametrize("as_tflite", [False, True])
@pytest.mark.parametrize(
    "function",
    [detected, lambda x: tf.boolean_mask(x, x[:, 0] > 0) + 1, lambda x: tf.unique(tf.round(x[0]))[0]],
    ids=["NMS", "Where", "Unique"],
)
def test_an_op_with_no_static_form_says_where_to_cut(function, as_tflite, tmp_path):
    source = concrete(function, normal(9, 5))
    if as_tflite:
        (tmp_path / "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([source]).convert())
        source = tmp_path / "m.tflite"
    [blocker] = tx.legalize(source).blockers
    assert blocker.code == "no-static-form" and "depends on the data" in blocker.message
    outputs = ast.literal_eval(blocker.repair.partition("outputs=")[2].removesuffix("."))
    before = tx.legalize(source, outputs=outputs)
    assert [value.type for value in before.graph.outputs] == [v.type for v in blocker.op.inputs if v.data is None]
    assert tx.compare(before).ok
