"""Pools and convolutions, 1-D to 3-D: TensorFlow, Arm's reference model and our runtime must agree."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import CASES, agree, codes, kinds, normal
from needs import DEVICE

import tosa_explore as tx
from tosa_explore.ir import dtypes

OPS = ["MaxPool", "MaxPoolV2", "AvgPool", "MaxPool3D", "AvgPool3D", "Conv2D", "Conv3D"]
OPS += ["DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3DBackpropInputV2"]
EXPLICIT = ("MaxPool", "Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput")


def random_window(kind, rng):
    """A call of the raw op with random settings, and the shapes of its operands."""
    rank, pool = 3 if "3D" in kind else 2, "Pool" in kind
    kernel, stride = rng.integers(1, 5, rank), rng.integers(1, 5, rank)
    dilation = np.ones(rank, int) if pool or rng.random() < 0.5 else rng.integers(1, 4, rank)
    span = (kernel - 1) * dilation + 1
    padding = str(rng.choice(["SAME", "VALID", "EXPLICIT"][: 2 + (kind in EXPLICIT)]))
    pads = rng.integers(0, kernel[:, None] + (0 if pool else 3), (rank, 2))
    if padding != "EXPLICIT":
        pads[:] = 0
    size = np.maximum(1 if padding == "SAME" else span - pads.sum(1), 1) + rng.integers(0, 7, rank)
    if rank == 2 and rng.random() < 0.25:  # the 1-D form
        size[0] = kernel[0] = stride[0] = dilation[0] = span[0] = 1
        pads[0] = 0
    first = rng.random() < 0.3
    batch, inputs, outputs = map(int, rng.integers(1, 4, 3))

    def laid_out(spatial, batch=1, channels=1):
        return [batch, channels, *spatial.tolist()] if first else [batch, *spatial.tolist(), channels]

    layout = ("NCDHW" if first else "NDHWC").replace("D", "D" if rank == 3 else "")
    attrs = {"strides": laid_out(stride), "padding": padding, "data_format": layout}
    attrs |= {"ksize": laid_out(kernel)} if pool else {"dilations": laid_out(dilation)}
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = np.ravel(laid_out(pads, [0, 0], [0, 0])).tolist()
    op, data, weight = getattr(tf.raw_ops, kind), laid_out(size, batch, inputs), [*kernel, inputs, outputs]
    if pool:
        return lambda x: op(**{"value" if kind == "AvgPool" else "input": x}, **attrs), [data], attrs
    if "Backprop" not in kind:
        return lambda x, w: op(input=x, filter=w, **attrs), [data, weight], attrs
    out = -(-size // stride) if padding == "SAME" else (size + pads.sum(1) - span) // stride + 1
    shapes = [laid_out(out, batch, outputs), weight]
    return lambda x, w: op(input_sizes=data, out_backprop=x, filter=w, **attrs), shapes, attrs


def by_tensorflow(kind, function, attrs, arrays):
    """In f32 through XLA, which has none of the stock kernels' faults. It lacks only explicit pads in pools."""
    wide = [tf.constant(array.astype(np.float32)) for array in arrays]
    if kind != "MaxPool" or attrs["padding"] != "EXPLICIT":
        return tf.function(function, jit_compile=True, autograph=False)(*wide).numpy()
    padded = tf.pad(wide[0], np.reshape(attrs["explicit_paddings"], (4, 2)), constant_values=-np.inf)
    plain = attrs | {"padding": "VALID", "explicit_paddings": []}
    return tf.function(lambda x: tf.raw_ops.MaxPool(input=x, **plain), jit_compile=True, autograph=False)(
        padded
    ).numpy()


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("kind", OPS)
def test_random_windows_agree_three_ways(kind, seed):
    rng = np.random.default_rng([OPS.index(kind), seed])
    dtype = dtypes.to_numpy(("f32", "f16", "bf16")[seed % 3])
    function, shapes, attrs = random_window(kind, rng)
    arrays = [rng.integers(-9, 10, shape).astype(dtype) for shape in shapes]  # whole numbers, so that sums are exact
    expected = by_tensorflow(kind, function, attrs, arrays).astype(dtype)
    if len(arrays) == 2 and seed % 2:  # a constant weight
        weight, call = arrays.pop(), function

        def function(x):
            return call(x, weight)

    # An average rounds once for each pool and may multiply by a rounded reciprocal. Its terms can cancel, so the
    # roundings are of the largest term, 9, not of the largest result.
    roundings = 4 if "Avg" in kind else 0
    result = agree(function, *arrays, expected=expected, roundings=roundings, cancelling=9)
    assert tx.compare(result, device=DEVICE, seed=seed).ok


LAYERS = [
    (keras.layers.MaxPool1D(3, 2, "same"), (10, 3), ["reshape", "max_pool2d", "reshape"]),
    (keras.layers.AveragePooling1D(2), (9, 3), ["reshape", "slice", "avg_pool2d", "reshape"]),
    (keras.layers.Conv1D(4, 3, strides=2), (9, 3), ["reshape", "conv2d", "reshape"]),
    (keras.layers.Conv1D(4, 3, dilation_rate=2, padding="causal"), (9, 3), ["pad", "reshape", "conv2d", "reshape"]),
    (keras.layers.DepthwiseConv1D(3, padding="same"), (9, 3), ["reshape", "depthwise_conv2d", "reshape"]),
    (keras.layers.Conv1DTranspose(2, 3, 2, "same"), (5, 3), ["reshape", "transpose_conv2d", "reshape"]),
    (keras.layers.Conv2D(4, 3, dilation_rate=(2, 3), padding="same"), (9, 8, 3), ["conv2d"]),
    (keras.layers.Conv2D(4, 3, groups=2), (5, 5, 4), ["slice", "conv2d", "slice", "conv2d", "concat", "add"]),
    (keras.layers.DepthwiseConv2D(3, dilation_rate=2, depth_multiplier=2), (9, 8, 3), ["depthwise_conv2d"]),
    (keras.layers.Conv3D(2, 2, dilation_rate=2, padding="same"), (5, 6, 7, 2), ["conv3d"]),
    (keras.layers.MaxPool3D(2), (4, 6, 8, 2), ["reshape", "max_pool2d", "reshape", "max_pool2d", "reshape"]),
]


@pytest.mark.parametrize(("layer", "shape", "ops"), LAYERS, ids=[layer.name for layer, *_ in LAYERS])
def test_keras_layers_become_the_fewest_ops(layer, shape, ops):
    layer.build((2, *shape))
    layer.set_weights([np.round(4 * normal(*weight.shape)) for weight in layer.get_weights()])
    assert kinds(agree(layer, np.round(4 * normal(2, *shape)))) == ops


def test_a_remainder_comes_off_the_trailing_pad_before_any_cell_is_sliced():
    def conv(x):
        return tf.nn.conv2d(x, np.ones((3, 3, 1, 1), np.float32), 4, [[0, 0], [1, 3], [0, 1], [0, 0]])

    result = agree(conv, np.round(normal(1, 8, 9, 1)))
    assert kinds(result) == ["slice", "conv2d"]
    assert result.graph.ops[0].output.shape == (1, 8, 7, 1)
    assert result.graph.ops[1].attrs["pad"] == (1, 2, 0, 0)
    [step] = [step for step in result.steps if step.rule == "trim_remainder"]
    assert "(9 + 0 + 1 - 3) / 4 leaves 3" in step.explanation
    failed, holding = step.constraints()
    assert [(each.subject, each.holds) for each in failed] == [("height", False), ("width", False)]
    assert [(each.subject, each.holds) for each in holding] == [("height", True), ("width", True)]


def test_windows_that_read_only_padding():
    pads = [[0, 0], [3, 0], [0, 0], [0, 0]]
    agree(lambda x: tf.nn.conv2d(x, np.ones((1, 1, 1, 1), np.float32), [5, 1], pads), normal(1, 1, 2, 1))


def test_a_channels_first_network_keeps_one_transpose_in_and_one_out():
    first = {"data_format": "channels_first"}
    start = keras.Input((3, 9, 9))
    x = keras.layers.Conv2D(4, 3, padding="same", activation="relu", bias_initializer="ones", **first)(start)
    y = keras.layers.BatchNormalization(axis=1)(keras.layers.Conv2D(4, 1, **first)(x))
    x = keras.layers.Concatenate(axis=1)([x, x + y])
    x = keras.layers.MaxPool2D(**first)(keras.layers.ZeroPadding2D(((0, 1), (2, 1)), **first)(x))
    result = tx.legalize(keras.Model(start, x))
    assert [index for index, kind in enumerate(kinds(result)) if kind == "transpose"] == [0, len(kinds(result)) - 1]
    assert tx.compare(result).ok


def test_the_gpu_trained_graph():
    result = tx.legalize(CASES / "gpu_trained.pbtxt")
    assert kinds(result) == ["transpose", "slice", "max_pool2d", "avg_pool2d", "transpose"]
    assert str(result.graph.outputs[0].type) == "1x4x4x4xf16"
    assert [check.layer for check in tx.compare(result).layers if check.ok] == ["stem/pool", "stem/smooth"]


REFUSED = [
    (lambda x: tf.nn.max_pool2d(x, 5, 2, "VALID"), (1, 4, 4, 1), "f32", "spans 5 cells of height, but the input has 4"),
    (lambda x: tf.nn.max_pool2d(x, [2, 1, 1, 1], 1, "VALID"), (2, 4, 4, 1), "f32", "acts on the batch"),
    (lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"), (1, 4, 4, 1), "f64", "no max_pool2d of (f64)"),
    (lambda x: tf.nn.conv2d(x, tf.ones((1, 1, 1, 1), tf.int32), 1, "SAME"), (1, 4, 4, 1), "i32", "widen their result"),
    (lambda x: tf.nn.max_pool1d(x, 9000, 1, "VALID"), (1, 9000, 1), "f32", "up to 8192; it is 9000"),
]


@pytest.mark.parametrize(("function", "shape", "dtype", "reason"), REFUSED)
def test_refusals_say_why(function, shape, dtype, reason):
    signature = [tf.TensorSpec([None] * 4 if reason.startswith("spans") else shape, dtypes.to_numpy(dtype))]
    result = tx.legalize(tf.function(function, input_signature=signature, autograph=False), [shape])
    assert len(codes(result)) == 1
    assert reason in result.blockers[0].message


@pytest.mark.parametrize("pads", [(0, 0), (6, 1), (2, 7)])
def test_a_dilated_transposed_convolution_keeps_an_infinity_to_its_own_cells(pads):
    weight, x = np.abs(normal(3, 3, 1, 1)), normal(1, 8 + sum(pads) - 4, 4, 1)
    x[0, -1 - pads[1] // 2, 1] = np.inf
    padding = [[0, 0], list(pads), [0, 0], [0, 0]]

    @tf.function(jit_compile=True)
    def function(x):
        return tf.nn.conv2d_transpose(x, weight, [1, 8, 8, 1], 1, padding, dilations=2)

    expected = function(x).numpy()
    assert np.isinf(expected).any() and not np.isnan(expected).any()
    agree(function, x, roundings=8, cancelling=1, expected=expected)
