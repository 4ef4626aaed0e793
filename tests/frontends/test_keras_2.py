"""Models of Keras 2, in memory and in files, held against the outputs of tf_keras itself."""

import json
import shutil
import sys
import zipfile

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import assert_close, normal
from needs import outside
from tf_keras import layers

import tosa_explore as tx

pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5 file")


def sequence(shape, *steps):
    return tf_keras.Sequential([tf_keras.Input(shape, name="start"), *steps])


def convolutions():
    return sequence(
        (9, 9, 2),
        layers.DepthwiseConv2D(3, depth_multiplier=2, name="conv1/depthwise"),
        layers.BatchNormalization(name="norm"),
        layers.SeparableConv2D(3, 2, strides=2, name="separable"),
        layers.Conv2DTranspose(2, 3, strides=2, padding="same", name="up"),
        layers.Dropout(0.5),
    )


def op_layers():
    x, y = tf_keras.Input((4, 6), name="zebra"), tf_keras.Input((4, 6), name="apple")
    z = tf.nn.relu(x + y)[:, 1:, ::2] * tf.constant([1.0, 2.0, 3.0])
    z = tf.reshape(1 - z, (tf.shape(z)[0], 9))
    return tf_keras.Model(
        [x, y], [tf.concat([z, tf_keras.backend.batch_flatten(x)], 1), tf.transpose(x - y, (0, 2, 1))]
    )


def nested():
    shared, start = layers.Dense(3, bias_initializer=tf.constant_initializer(1), name="dense"), tf_keras.Input((3,))
    base = tf_keras.Sequential([tf_keras.Input((3,)), layers.Dense(3, "hard_sigmoid", name="inner")], name="base")
    return tf_keras.Model(start, layers.ReLU(name="dense_1")(shared(shared(base(start)))))


def recurrent():
    return sequence(
        (2, 3),
        layers.Bidirectional(layers.LSTM(2, unroll=True, return_sequences=True), name="both"),
        layers.GRU(2, unroll=True, name="gru"),
    )


def with_weights(model):
    for seed, weight in enumerate(model.weights):
        values = normal(*weight.shape, seed=seed) / 2
        weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    return model


def assert_agrees(source, model):
    inputs = [normal(1, *each.shape[1:], seed=seed) for seed, each in enumerate(model.inputs)]
    result = tx.legalize(source)
    assert [value.name for value in result.graph.inputs] == model.input_names
    assert list(result.graph.output_names) == model.output_names
    for got, expected in zip(tx.run(result, inputs), tf.nest.flatten(model(inputs)), strict=True):
        assert_close(got, expected, roundings=32, cancelling=1)
    assert tx.compare(result, inputs, progress=False).ok
    return result


@pytest.mark.parametrize("build", [convolutions, op_layers, nested, recurrent])
def test_a_model_and_its_files_give_what_tf_keras_gives(build, tmp_path):
    model = with_weights(build())
    text = assert_agrees(model, model).to_mlir()
    for name in ("m.h5", "m.keras"):
        model.save(tmp_path / name)
        assert tx.legalize(tmp_path / name).to_mlir() == text


def test_layers_keep_their_names():
    def names(model):
        return list(dict.fromkeys(op.layer for op in tx.legalize(with_weights(model)).graph.ops))

    assert names(convolutions()) == ["conv1/depthwise", "separable", "up"]
    assert names(nested()) == ["base/inner", "dense", "dense#2", "dense_1"]
    assert names(recurrent()) == ["both", "gru"]


def test_files_under_any_name_or_unzipped_keep_the_meaning_of_keras_2(tmp_path):
    model = with_weights(sequence((3,), layers.Dense(3, "hard_sigmoid")))  # which Keras 3 defines differently
    for name in ("m.h5", "m.keras"):
        model.save(tmp_path / name)
    shutil.copyfile(tmp_path / "m.h5", tmp_path / "hdf5.keras")
    shutil.copyfile(tmp_path / "m.keras", tmp_path / "M.KERAS")
    shutil.unpack_archive(tmp_path / "m.keras", tmp_path / "unzipped", "zip")
    for name in ("m.h5", "hdf5.keras", "M.KERAS", "unzipped"):
        assert_agrees(tmp_path / name, model)


def test_a_trained_model():
    path = outside("models/str_ww_ref_model.h5")
    model = tf_keras.saving.load_model(path, compile=False)
    result = assert_agrees(path, model)
    assert {op.layer for op in result.graph.ops} <= {layer.name for layer in model.layers}
    assert [seed for seed in range(10) if not tx.compare(result, seed=seed, progress=False).ok] == []


def test_a_subclassed_model_and_a_single_layer():
    class Net(tf_keras.Model):
        def __init__(self):
            super().__init__()
            self.head, self.drop = layers.Dense(2, name="head"), layers.Dropout(0.5)

        def call(self, x, training=True):
            return self.drop(self.head(x), training=training)

    x = normal(2, 3)
    for model in (Net(), layers.Dense(2, name="head")):
        result = tx.legalize(model, [x])
        assert {op.layer for op in result.graph.ops} == {"head"}
        assert_close(tx.run(result, x)[0], model(x, training=False), roundings=8, cancelling=1)


def rewrite_config(path, change):
    """Pass the layers of a file's configuration to `change`, and store what it makes of them."""

    def changed(text):
        config = json.loads(text)
        change(config["config"]["layers"])
        return json.dumps(config)

    if path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs["model_config"] = changed(file.attrs["model_config"])
        return
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, changed(content) if name == "config.json" else content)


@pytest.fixture(params=["h5", "keras"])
def path(request, tmp_path):
    """A file whose layers are an input, a Dense and an op layer."""
    start, path = tf_keras.Input((4,)), tmp_path / f"m.{request.param}"
    tf_keras.Model(start, tf.abs(layers.Dense(2)(start))).save(path)
    return path


def test_a_lambda_is_never_run(path, tmp_path):
    marker = tmp_path / "ran"
    layer = layers.Lambda(eval(f"lambda x: (open({str(marker)!r}, 'w').close(), x)[1]"))
    sequence((3, 2), layers.TimeDistributed(layer)).save(path)
    marker.unlink()
    with pytest.raises(tx.InputError, match=r"holds a Lambda layer.*load it yourself with tf_keras"):
        tx.legalize(path)
    assert not marker.exists()


def test_a_model_that_was_compiled_with_a_loss_of_its_own_opens(path):
    model = with_weights(sequence((3,), layers.Dense(2)))
    model.compile("adam", lambda wanted, got: tf.abs(wanted - got), ["mae"])
    model.save(path)
    assert_agrees(path, model)


def test_an_op_layer_may_only_compute(path, tmp_path):
    marker = tmp_path / "written"
    call = ["_CONSTANT_VALUE", -1, str(marker), {"contents": "text"}]
    rewrite_config(path, lambda found: found[2].update(config={"function": "io.write_file"}, inbound_nodes=[call]))
    with pytest.raises(tx.InputError, match=r"holds a layer that calls tf\.io\.write_file"):
        tx.legalize(path)
    assert not marker.exists()


def test_a_module_that_a_file_names_is_never_imported(path, tmp_path, monkeypatch):
    (tmp_path / "my_layers.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    rewrite_config(path, lambda found: found[1]["config"]["bias_initializer"].update(module="my_layers"))
    with pytest.raises(tx.InputError, match="from the module 'my_layers'"):
        tx.legalize(path)
    assert "my_layers" not in sys.modules


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class_name": "Mine"}, "the custom object 'Mine'"),
        ({"registered_name": "get_file"}, "the custom object 'get_file'"),
        ({"class_name": "StringLookup"}, "a StringLookup layer"),
        ({"config": {"units": 2, "activation": {"class_name": "function", "config": "f"}}}, "custom function 'f'"),
        ({"config": {"units": 2, "activation": {"class_name": "__lambda__"}}}, "holds a lambda"),
        ({"config": {"units": 2, "activation": "mine"}}, "Unknown activation function:? 'mine'"),
        ({"config": {"units": 100_000_000_000}}, r"exceeds the limit of 2 GiB: \[4, 1"),
    ],
)
def test_layers_that_are_refused(change, message, path):
    rewrite_config(path, lambda found: found[1].update(change))
    with pytest.raises(tx.InputError, match=message):
        tx.legalize(path)


def test_the_op_layers_of_early_tensorflow_2(tmp_path):
    def saved_with(op):
        config = {"name": "op", "node_def": {"name": "op", "op": op, "attr": {"T": {"type": "DT_FLOAT"}}}}
        start = tf_keras.Input((2,))
        tf_keras.Model(start, layers.ReLU()(start)).save(path := tmp_path / "m.h5")
        rewrite_config(path, lambda found: found[1].update(class_name="TensorFlowOpLayer", config=config))
        return path

    assert tx.run(saved_with("Neg"), [[[1, -2]]])[0].tolist() == [[-1, 2]]
    with pytest.raises(tx.InputError, match="a layer that runs the op WriteFile"):
        tx.legalize(saved_with("WriteFile"))


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda file: file.create_dataset("w", (1 << 20, 1 << 20), "f4", chunks=True), "exceeds the limit of 2 GiB"),
        (lambda file: file.create_dataset("w", (2,), "f4", external="other.bin"), "keeps 'w' in another file"),
        (lambda file: file.update(w=h5py.ExternalLink("other.h5", "w")), "keeps 'w' in another file"),
        (lambda file: file.attrs.pop("model_config"), "a file of weights, with no graph"),
    ],
)
def test_weights_that_are_refused(add, message, tmp_path):
    sequence((4,), layers.Dense(2)).save(tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5", "r+") as file:
        add(file)
    with pytest.raises(tx.InputError, match=message):
        tx.legalize(tmp_path / "m.h5")


def test_a_gru_that_resets_before_its_product_converts():
    model, x = (
        tf_keras.Sequential([tf_keras.Input((3, 2), 1), tf_keras.layers.GRU(4, reset_after=False)]),
        normal(1, 3, 2),
    )
    assert_close(tx.run(model, x)[0], model(x), roundings=64, cancelling=0.1)
    assert tx.compare(model, x).ok
