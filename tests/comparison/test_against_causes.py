"""One edit in someone's TOSA is blamed on its own line, with both values, even if the inputs hide it."""

import re
import time
from dataclasses import replace

import keras
import numpy as np
import pytest
from edited_numbers import edits, sweep
from helpers import normal
from keras import layers
from needs import DEVICE
from planted_faults import as_tflite, branching, by_arm, network, residual, with_operand, without_names

import tosa_explore as tx
from tosa_explore.ir import Type, Value
from tosa_explore.views.scenes.comparison_chart import most_telling_channel

X = normal(1, 8, 8, 4)


def compare(source, against, inputs=None):
    return tx.compare(source, inputs, DEVICE, against=against, progress=False)


def sequence(shape, *stack):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input(shape, batch_size=1), *stack])


def with_change(model, layer, kind, change):
    """Our TOSA as nameless text, in which one op has gone through a function."""
    graph = tx.legalize(model).graph
    [op] = [op for op in graph.ops if (op.layer, op.kind) == (layer, kind)]
    return without_names(
        replace(graph, ops=tuple(new for each in graph.ops for new in (change(op) if each is op else [each])))
    )


def with_added(index, place, amount):
    def change(op):
        data = op.inputs[index].data.copy()
        data[place] += amount
        return with_operand(op, index, data)

    return change


@pytest.mark.parametrize("maker", ["ours", "Arm's"])
def test_edits_of_one_number_are_blamed_on_their_lines(maker):
    source = network(branching) if maker == "ours" else as_tflite(residual, True)
    outcomes = sweep(source, tx.legalize(source).to_mlir() if maker == "ours" else by_arm(source), every=7)
    assert not outcomes["wrong"] and outcomes["on its line, with a cause"] > 15, outcomes


def test_every_edit_of_a_pad_gives_both_pads():
    stack = [layers.Conv2D(4, 3, 2, "same"), layers.MaxPool2D(3, 1, "same"), layers.DepthwiseConv2D(2, padding="same")]
    model = sequence(X.shape[1:], *stack)
    result = tx.legalize(model)
    text, tried = result.to_mlir(), 0
    for edited, guilty in edits(text):
        line = min(guilty)
        pads = [re.search(r"pad = array<i64: (.*?)>", each.split("\n")[line - 1]) for each in (edited, text)]
        if pads[0] and pads[0][1] != pads[1][1]:
            check, tried = compare(result, edited), tried + 1
            if pads[0][1] in ("0, 2, 0, 1", "0, 1, 0, 2") and "tosa.conv2d" in pads[0].string:  # no window gets there
                assert check.ok and check.has("not-legal")
                continue
            [(layer, fault)] = check.faults
            assert (fault.op.line, fault.cause) == (line, "padding") and f'loc("{layer.layer}")' in pads[0].string
            assert f"The padding is [{pads[0][1]}] and not [{pads[1][1]}]." in fault.sentence
            assert len(check.layers) == 3  # the layers after it are still compared
    assert tried == 24


def test_an_illegal_op_that_ours_cannot_mend_is_blamed_and_shown(tmp_path):
    model = sequence(X.shape[1:], layers.Conv2D(4, 3, name="one"), layers.Conv2D(4, 3, name="two"))
    text = tx.legalize(model).to_mlir().replace("stride = array<i64: 1, 1>", "stride = array<i64: 0, 1>", 1)
    check = compare(model, text.replace("dilation = array<i64: 1, 1>", "dilation = array<i64: 1, 0>", 1))
    [(layer, fault)] = check.faults
    assert (layer.layer, fault.cause) == ("one", "illegal op") and check.has("not-compared") and not check.outputs
    assert "stride = array<i64: 0, 1>" in tx.shrink(check).to_mlir()
    for name in ("r.html", "r.json", "r.ipynb"):
        tx.report(check, tmp_path / name)
        assert "illegal op" in (tmp_path / name).read_text()


@pytest.fixture(scope="module")
def confident():
    model = sequence((6,), layers.Dense(5, name="logits"), layers.Softmax())
    model.layers[0].bias.assign([0, 1, 2, 3, -20])
    return model


def test_a_bias_is_found_behind_a_softmax(confident):
    [op] = [op for op in tx.legalize(confident).graph.ops if op.layer == "logits" and op.kind == "add"]
    text = with_change(confident, "logits", "add", with_added(1, (..., 4), 2))
    [(layer, fault)] = compare(confident, text).faults
    assert (layer.layer, fault.cause) == ("logits", "bias")
    assert f"The bias at {[0] * (op.output.rank - 1) + [4]} is -18 and not -20." == fault.sentence
    x = normal(1, 6)
    assert not compare(confident, tx.run(text, x), x).ok and compare(confident, confident(x), x).ok


@pytest.mark.parametrize("maker", ["ours", "Arm's"])
def test_a_relu6_that_lost_its_limit_is_found_although_no_input_reaches_6(maker):
    def build():
        return sequence(X.shape[1:], layers.Conv2D(4, 3, activation="relu6", name="one"), layers.Conv2D(2, 1))

    source = build() if maker == "ours" else as_tflite(build, False)
    text = tx.legalize(source).to_mlir() if maker == "ours" else by_arm(source)
    edited = re.sub(r"max_val = 6\S*", "max_val = 3.40282347E+38", text)
    assert np.array_equal(tx.run(edited, X), tx.run(text, X)) and compare(source, text, X).ok
    check = compare(source, edited, X)
    [(layer, fault)] = check.faults
    assert layer.layer.startswith("one") and "max_val" in edited.split("\n")[fault.op.line - 1]
    assert fault.cause == "clamp limit" and "`max_val` is 3.40282347e+38 and not 6." in fault.sentence
    assert layer.isolated.expected == 6 < layer.isolated.got and "inputs do not show it" in fault.sentence
    assert "on other inputs" in check.explore()._bench.part("values:1")


@pytest.mark.parametrize("channel", range(8))
def test_both_windows_show_an_edited_weight(channel):
    model = sequence((8, 8, 8), layers.Conv2D(6, 3, name="conv"), layers.MaxPool2D())
    right = float(model.layers[0].kernel[2, 1, channel, 4])
    check = compare(model, with_change(model, "conv", "conv2d", with_added(1, (4, 2, 1, channel), 1)))
    [(_, fault)] = check.faults
    assert fault.sentence == f"The weight at [4, 2, 1, {channel}] is {np.float32(right + 1):.9g} and not {right:.9g}."
    drawn = [each.example.weight[2, 1, most_telling_channel(fault), 0] for each in fault.windows]
    assert drawn == [right, np.float32(right + 1)]
    assert fault.sentence in check.explore()._bench.part("layer:1")


def test_a_weight_that_reads_only_zeros_is_found_too():
    model = sequence(X.shape[1:], layers.Conv2D(4, 3, name="conv"))
    text, x = with_change(model, "conv", "conv2d", with_added(1, (0, 0, 0, 3), 1)), X * np.float32([1, 1, 1, 0])
    [(_, fault)] = compare(model, text, x).faults
    assert fault.is_hidden and fault.sentence.startswith("The weight at [0, 0, 0, 3] is")


def test_one_f16_tensor_loosens_only_its_own_layer():
    model = sequence(X.shape[1:], *(layers.Conv2D(4, 3, padding="same", name=name) for name in ("one", "two", "three")))
    graph = tx.legalize(model).graph
    one, two, three = graph.ops
    wide, half = Value(one.output.type), Value(Type(one.output.shape, "f16"))
    rounded = [
        replace(one, outputs=(wide,)),
        one.derived("tosa.cast", [wide], [half]),
        one.derived("tosa.cast", [half], one.outputs),
    ]
    assert compare(model, without_names(replace(graph, ops=(*rounded, two, three)))).ok
    wrong = with_operand(three, 1, three.inputs[1].data * 1.001)
    check = compare(model, without_names(replace(graph, ops=(*rounded, two, *wrong))))
    assert [(layer.layer, fault.cause) for layer, fault in check.faults] == [("three", "weight")]


def test_channels_that_they_scaled_and_scaled_back_are_no_fault():
    def build():
        return sequence(X.shape[1:], *(layers.Conv2D(4, 3, padding="same", activation="relu") for _ in range(3)))

    source, theirs = build(), build()
    theirs.layers[0].kernel.assign(theirs.layers[0].kernel * 4)
    theirs.layers[1].kernel.assign(theirs.layers[1].kernel / 4)
    assert compare(source, tx.legalize(theirs)).ok


def test_the_time_grows_in_step_with_the_length_of_an_lstm():
    def seconds(steps):
        result = tx.legalize(sequence((steps, 4), layers.LSTM(8, return_sequences=True)))
        text = result.to_mlir().replace("tosa.tanh", "tosa.sigmoid", 1)
        start = time.process_time()
        check = compare(result, text)
        [(_, fault)] = check.faults
        assert fault.op.name == "tosa.sigmoid" and len(check.matches) > 10 * steps
        return time.process_time() - start

    assert seconds(300) < 2.1 * seconds(200)  # a square would give 2.25


def test_steps_that_share_their_weights_are_not_taken_for_each_other():
    def recurrent():
        return sequence((4, 3), layers.GRU(4, unroll=True, return_sequences=True), layers.LSTM(2, unroll=True))

    text = by_arm(as_tflite(recurrent, False))
    lines = text.split("\n")
    for place in [place for place, line in enumerate(lines) if "tosa.conv2d" in line][-4:]:
        edited = [*lines[:place], lines[place].replace("0, 0, 0, 0", "0, 0, 1, 0"), *lines[place + 1 :]]
        assert [fault.op.line for _, fault in compare(network(recurrent), "\n".join(edited)).faults] == [place + 1]


def test_a_raised_relu_before_a_reshape_is_one_fault():
    model = sequence((1, 1, 8), layers.Conv2D(32, 1), layers.ReLU(name="relu"), layers.Flatten(), layers.Dense(3))
    theirs = with_change(model, "relu", "clamp", lambda op: [replace(op, attrs={**op.attrs, "min_val": 0.5})])
    assert [(layer.layer, fault.cause) for layer, fault in compare(model, theirs).faults] == [("relu", "clamp limit")]


def test_an_op_that_cannot_run_is_blamed_although_the_batch_is_open():
    model = sequence(X.shape[1:], layers.Conv2D(4, 3, name="conv"), layers.DepthwiseConv2D(2))
    text = re.sub(r"tensor<1x(\dx\dx4xf32)>", r"tensor<?x\1>", tx.legalize(model).to_mlir())
    assert "?x" in text and compare(model, text).ok
    for wrong in ("stride = array<i64: 0, 1>", "stride = array<i64: 1, 5>"):
        [(layer, fault)] = compare(model, text.replace("stride = array<i64: 1, 1>", wrong, 1)).faults
        assert (layer.layer, fault.cause) == ("conv", "stride")
