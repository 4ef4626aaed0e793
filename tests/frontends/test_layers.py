"""A layer is what the frontend saw: one call of one thing that the user wrote."""

import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import concrete, normal
from keras import layers, ops

import tosa_explore as tx

SHAPE = (6, 6, 4)


def random_model(random, name, depth=0):
    """Every tensor has one shape, so any call may read any. Layers are shared, models nest, and ops stand bare."""
    tensors = [keras.Input(SHAPE, batch_size=1, name=f"{name}_in{index}") for index in range(1 if depth else 2)]
    starts, shared = list(tensors), []

    def new_layer():
        makers = [
            lambda: layers.Conv2D(4, 3, padding="same", bias_initializer="random_normal", activation="tanh"),
            lambda: layers.Dense(4, bias_initializer="random_normal"),
            lambda: layers.BatchNormalization(beta_initializer="random_normal", moving_mean_initializer="ones"),
            lambda: layers.MaxPooling2D(3, 1, "same"),
            lambda: layers.Dropout(0.5),
            layers.LayerNormalization,
        ]
        if depth < 2:
            makers.append(lambda: random_model(random, f"{name}_{len(shared)}", depth + 1))
        shared.append(makers[random.integers(len(makers))]())
        return shared[-1]

    def split(x, _):
        left, right = ops.split(x, [1], axis=-1)
        return layers.Concatenate()([right, ops.sin(left)])

    calls = [
        lambda x, _: new_layer()(x),
        lambda x, _: new_layer()(x),
        lambda x, _: (shared[random.integers(len(shared))] if shared else new_layer())(x),
        lambda x, _: (shared[-1] if shared else new_layer())(x),
        lambda x, y: x + y,
        lambda x, y: ops.maximum(x * 0.5, y),
        split,
    ]
    unread = list(tensors)
    for _ in range(3 if depth else 9):
        x, y = unread.pop(0), tensors[random.integers(len(tensors))]
        tensors.append(calls[random.integers(len(calls))](x, y))
        unread.append(tensors[-1])
    return keras.Model(starts[0], unread[0], name=name) if depth else keras.Model(starts, unread, name=name)


def keras_calls(model, given, path, found):
    """Runs Keras's own graph eagerly. Each tensor goes with the call that made it, and `found` gets every call."""
    made = dict(zip(map(id, model.inputs), given))
    for depth in sorted(model._nodes_by_depth, reverse=True):
        for node in (each for each in model._nodes_by_depth[depth] if not each.is_input):
            layer, read = node.operation, [made[id(each)] for each in node.input_tensors]
            if isinstance(layer, keras.Model):
                results = keras_calls(layer, read, f"{path}{layer.name}/", found)
            else:
                arguments, options = node.arguments.fill_in({id(t): made[id(t)][1] for t in node.input_tensors})
                arrays = [np.asarray(each) for each in keras.tree.flatten(layer(*arguments, **options))]
                results = [(len(found), array) for array in arrays]
                found.append((path + layer.name, type(layer).__name__, {maker for maker, _ in read}, arrays))
            made.update(zip(map(id, node.outputs), results))
    return [made[id(each)] for each in model.outputs]


@pytest.mark.parametrize("seed", range(12))
def test_the_map_is_kerass_own_graph_and_each_layer_has_its_calls_values(seed):
    keras.utils.set_random_seed(seed)
    random = np.random.default_rng(seed)
    model, inputs = random_model(random, "net"), list(random.normal(size=(2, 1, *SHAPE)).astype(np.float32))
    calls = []
    keras_calls(model, [(each.name, x) for each, x in zip(model.inputs, inputs)], "", calls)
    result = tx.legalize(model)
    bench = result.explore(inputs=inputs)._bench
    nodes = [layer for layer in bench.network.layers if not layer.end]
    assert [node.name for node in nodes] == [layer.name for layer in result.layers]
    assert len({node.name for node in nodes}) == len(nodes) == len(calls)

    call_of = {each.name: each.name for each in model.inputs}
    for node in nodes:
        arrays = bench.values.probe.values(node.results)
        wanted = (re.sub(r"#\d+", "", node.name), node.kind, {call_of[each.name] for each in node.sources})
        free = [index for index, call in enumerate(calls) if call[:3] == wanted and index not in call_of.values()]
        same = [i for i in free if all(np.allclose(*pair, atol=1e-4) for pair in zip(calls[i][3], arrays, strict=True))]
        assert same, node.name
        call_of[node.name] = same[0]
    assert tx.compare(result, inputs).ok


def siamese(k):
    tower = k.Sequential(
        [k.Input((8, 8, 1)), k.layers.Conv2D(2, 3, name="conv"), k.layers.ReLU(name="act")], name="tower"
    )
    left, right = k.Input((8, 8, 1), name="left"), k.Input((8, 8, 1), name="right")
    return k.Model([left, right], k.layers.Subtract(name="gap")([tower(left), tower(right)]), name="twins")


def edges(result):
    network = result.explore()._bench.network
    return {(source.name, layer.name) for layer in network.layers for source in layer.sources if not layer.end}


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras 3", "keras 2"])
def test_a_siamese_model_has_two_towers(k):
    result = tx.legalize(siamese(k))
    first, second = (name for name, layer in sorted(edges(result), key=lambda edge: edge[1]) if layer.endswith("conv"))
    assert {first, second} == {"left", "right"}
    assert edges(result) >= {
        ("tower/conv", "tower/act"),
        ("tower#2/conv", "tower#2/act"),
        ("tower/act", "gap"),
        ("tower#2/act", "gap"),
    }
    for name in ("tower", "tower#2", "tower/act"):
        [start] = tx.legalize(siamese(k), outputs=name).graph.inputs
        assert result.reach(name).mask.sum() == 9 and start.name in result.reach(name).masks
    assert list(result.reach("tower").masks)[-1] != list(result.reach("tower#2").masks)[-1]


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras 3", "keras 2"])
def test_a_saved_siamese_model_has_two_towers(k, tmp_path):
    siamese(k).export(str(tmp_path))
    result = tx.legalize(tmp_path)
    towers = [layer for layer in result.layers if layer.kind == "Conv2D"]
    assert sorted(value.name for layer in towers for value in layer.inputs) == ["left", "right"]
    assert len({layer.name for layer in result.layers}) == 5 and len(edges(result)) == 6


class Block(keras.layers.Layer):
    def __init__(self):
        super().__init__(name="block")
        self.attend, self.add = layers.MultiHeadAttention(2, 2, name="attend"), layers.Add(name="add")

    def call(self, x):
        return self.add([x, tf.nn.gelu(x + self.attend(x, x))])


def test_a_layer_of_the_users_own_is_opened_and_kerass_own_are_not():
    model = keras.Sequential([keras.Input((3, 4)), Block(), layers.Dense(2, name="top")])
    found = [(layer.name, layer.kind) for layer in tx.legalize(model).layers]
    assert found == [
        ("block/attend", "MultiHeadAttention"),
        ("block/add#op", "AddV2"),
        ("block/Gelu", "5 ops"),
        ("block/add", "Add"),
        ("top", "Dense"),
    ]
    assert tx.legalize(model, outputs="block").graph.outputs[0].shape == (1, 3, 4)


def test_a_call_that_is_a_tf_function_keeps_its_layers_apart():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.first, self.second = layers.Dense(3, name="first"), layers.Dense(2, name="second")

        @tf.function
        def call(self, x):
            return self.second(self.first(x))

    model = Net()
    model(normal(1, 4))
    assert [layer.name.partition("_")[0] for layer in tx.legalize(model, (1, 4)).layers] == ["first", "second"]


def test_tracing_leaves_keras_as_it_was_even_if_it_fails():
    before = keras.Layer.__call__, keras.Operation.__call__, tf_keras.layers.Layer.__call__
    assert tx.legalize(layers.Lambda(lambda x: 1 / 0), (1, 2)).has("trace-failed")
    assert (keras.Layer.__call__, keras.Operation.__call__, tf_keras.layers.Layer.__call__) == before


def test_a_mask_passes_through_a_layer_that_computes_nothing():
    stack = [layers.Embedding(5, 3, mask_zero=True), layers.Dropout(0.5), layers.GlobalAveragePooling1D()]
    model, words = keras.Sequential([keras.Input((4,), dtype="int32"), *stack]), np.int32([[3, 1, 0, 0]])
    np.testing.assert_allclose(tx.run(model, words)[0], model(words), rtol=1e-6)


def test_the_table_the_search_and_the_captions_have_the_kinds_that_the_user_knows():
    start = keras.Input((8, 8, 2))
    x = layers.BatchNormalization(name="norm")(layers.Conv2D(6, 3, name="conv")(start))
    small, large = ops.split(layers.MaxPooling2D(name="pool")(x), [2], axis=-1)
    result = tx.legalize(keras.Model(start, [layers.Dense(5, name="top")(large), small]))
    assert [(layer.kind, layer.multiply_adds) for layer in result.layers] == [
        ("Conv2D", 6 * 6 * 6 * 18),
        ("BatchNormalization", 0),
        ("MaxPooling2D", 0),
        ("Split", 0),
        ("Dense", 9 * 4 * 5),
    ]
    assert re.search(r"Split +1x3x3x2xf32, 1x3x3x4xf32", repr(result.layers)) and "3,888" in result.layers._repr_html_()
    state = json.loads(result.explore().page)
    assert [layer["name"] for layer in state["layers"] if "maxpooling2d" in layer["words"]] == ["pool"]
    assert "✓ BatchNormalization" in [words for _, words in state["maps"]["layers"]["shades"]["status"]["nodes"]]


def test_one_wrong_op_is_one_layer():
    start = keras.Input((4,))
    result = tx.legalize(keras.Model(start, ops.tanh(ops.erfinv(start + 1) * 2)))
    found = {layer.kind: layer.status for layer in result.explore()._bench.network.layers if not layer.end}
    assert found == {"Add": "converted", "Erfinv": "blocked", "Multiply": "converted", "Tanh": "converted"}


def test_each_op_of_a_plain_function_is_a_layer():
    result = tx.legalize(concrete(lambda x: tf.nn.relu(x + x) * 2, normal(3)))
    assert [(layer.name, layer.kind) for layer in result.layers] == [("add", "AddV2"), ("Relu", "Relu"), ("mul", "Mul")]


def test_a_tflite_op_is_a_layer_with_its_authors_name(tmp_path):
    start = tf_keras.Input((4,), batch_size=1)
    x = tf_keras.layers.Dense(4, name="hidden")(start)
    converter = tf.lite.TFLiteConverter.from_keras_model(
        tf_keras.Model(start, tf_keras.layers.Dense(2, name="out")(tf.sin(x)), name="net")
    )
    converter.optimizations, converter.target_spec.supported_types = [tf.lite.Optimize.DEFAULT], [tf.float16]
    (tmp_path / "m.tflite").write_bytes(converter.convert())
    found = [(layer.name.partition("_")[0], layer.kind) for layer in tx.legalize(tmp_path / "m.tflite").layers]
    assert found == [("hidden", "fully_connected"), ("tf.math.sin", "sin"), ("out", "fully_connected")]
