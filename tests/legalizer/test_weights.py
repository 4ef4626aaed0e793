import numpy as np
import pytest
import tensorflow as tf
from helpers import agree, codes, concrete, kinds, normal

import tosa_explore as tx
from tosa_explore.legalizer.rules import weights

KERNEL, SCALE, OFFSET = normal(3, 3, 2, 4), normal(4, seed=1) * 50, normal(4, seed=2) * 50
X = normal(2, 6, 7, 2)


def conv(x, kernel=KERNEL, **options):
    return tf.nn.conv2d(x, kernel, 1, "SAME", **options)


def normed(y, **options):
    return tf.compat.v1.nn.fused_batch_norm(y, SCALE, OFFSET, -OFFSET, SCALE**2, is_training=False, **options)[0]


FOLDED = {
    "batch norm": (lambda x: normed(tf.nn.bias_add(conv(x), OFFSET)), ["conv2d"]),
    "every arithmetic": (lambda x: 3 - (SCALE * (conv(x) - OFFSET) + 1e4) / SCALE[::-1], ["conv2d"]),
    "depthwise": (
        lambda x: tf.nn.depthwise_conv2d(x, KERNEL[..., :2], [1] * 4, "SAME") * SCALE + OFFSET,
        ["depthwise_conv2d"],
    ),
    "transposed": (
        lambda x: tf.nn.conv2d_transpose(x, np.swapaxes(KERNEL, 2, 3), (2, 12, 14, 4), 2) * SCALE,
        ["transpose_conv2d"],
    ),
    "1-D": (lambda x: tf.nn.conv1d(x[0], KERNEL[0], 1, "SAME") * SCALE, ["slice", "reshape", "conv2d", "reshape"]),
    "channels first": (
        lambda x: normed(conv(tf.transpose(x, (0, 3, 1, 2)), data_format="NCHW"), data_format="NCHW"),
        ["conv2d", "transpose"],
    ),
    "dense": (
        lambda x: (tf.reshape(x, (-1, 2)) @ KERNEL[0, 0] + OFFSET) * SCALE - OFFSET,
        ["reshape", "matmul", "add", "reshape"],
    ),
}


@pytest.mark.parametrize("name", FOLDED)
def test_scales_and_offsets_go_into_the_layer_before_them(name):
    function, left = FOLDED[name]
    expected = tf.function(function, jit_compile=True)(X)
    assert kinds(agree(function, X, roundings=32, cancelling=np.abs(expected).max(), expected=expected)) == left


def read_twice(x):
    y = conv(x)
    return y * SCALE, y


KEPT = {
    "the result is read twice": read_twice,
    "the scale varies over the image": lambda x: conv(x) * normal(7, 1),
    "the weights would underflow": lambda x: conv(x * 1e30, KERNEL * 1e-10) * 1e-35,
    "the weights would overflow": lambda x: conv(x * 1e-30, KERNEL * 1e10) * 1e35,
    "the scale is infinite": lambda x: conv(x) / np.float32([1, 0, 1, 1]),
    "the layer is in f16": lambda x: conv(tf.cast(x, tf.float16), KERNEL.astype(np.float16)) * 3,
}


@pytest.mark.parametrize("reason", KEPT)
def test_a_scale_stays_where_folding_would_change_the_result(reason):
    result = tx.legalize(concrete(KEPT[reason], X))
    assert "mul" in kinds(result)[kinds(result).index("conv2d") :] and tx.compare(result, X).ok


@pytest.mark.parametrize("layer", [conv, lambda x: x @ KERNEL[0, 0]], ids=["conv", "dense"])
def test_adding_and_subtracting_a_large_number_still_rounds(layer):
    def rounded(x):
        return layer(x) + 1.5 * 2**23 - 1.5 * 2**23

    np.testing.assert_array_equal(tx.run(concrete(rounded, X), X)[0], rounded(tf.constant(X)))


@pytest.mark.parametrize("name", ["batch norm", "every arithmetic", "dense"])
def test_a_small_fault_in_folding_fails_the_comparison(name, monkeypatch):
    scaled = weights._scaled
    monkeypatch.setattr(weights, "_scaled", lambda weight, scale: scaled(weight, scale * 1.001))
    assert "mismatch" in codes(tx.compare(concrete(FOLDED[name][0], X), X))


def test_a_huge_scale_stays_out_of_the_weights_where_the_terms_would_overflow():
    x = np.float32([[3e30, -2e30, -2e30]])
    result = tx.run(concrete(lambda x: x @ np.ones((3, 2), np.float32) * 1e9, x), x)
    assert result[0].tolist() == [[-np.inf, -np.inf]]
