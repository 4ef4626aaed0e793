"""TFLite's float ops for signals, sorting and sparse tensors, against LiteRT."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import concrete, normal, parts

import tosa_explore as tx
from tosa_explore.ir import Op, Type, Value
from tosa_explore.reference import litert

X = normal(2, 3, 4, 12)
EDGES = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])


def to_dense(indices, values):
    return tf.raw_ops.SparseToDense(
        sparse_indices=indices, output_shape=[3, 4], sparse_values=values, default_value=7.0
    )


CASES = {
    "atan2": (tf.atan2, *(np.float32([*np.ravel(each), *X.ravel()]) for each in np.meshgrid(EDGES, EDGES))),
    "topk_v2": (lambda x: [tuple(tf.math.top_k(x, k)) for k in (3, 10)], np.round(X)),
    "rfft2d": (lambda x: parts(tf.signal.rfft2d(x, [2, 16])), X),
    "real": (lambda x: tf.math.real(tf.signal.rfft(x, [16]) * np.complex64(np.exp(1j * np.arange(9)))), X),
    "imag": (lambda x: tf.math.imag(tf.signal.rfft(x, [8])), X),
    "complex_abs": (lambda x: tf.abs(tf.signal.stft(x, 50, 20)), normal(2, 130)),
    "local_response_normalization": (lambda x: (tf.nn.lrn(x), tf.nn.lrn(x, 2, 2, 0.1, 0.75)), X),
    "bucketize": (lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[-1, 0, 0.5]), EDGES),
    "sparse_to_dense": (to_dense, np.int32([[0, 1], [2, 0], [2, 3]]), normal(3)),
}


def compared(folder, flatbuffer, kind, arrays):
    path = folder / "model.tflite"
    path.write_bytes(flatbuffer)
    result = tx.legalize(path)
    assert f"tfl.{kind}" in [op.name for op in result.model.graph.ops]
    return tx.compare(result, list(arrays))


@pytest.mark.parametrize("kind", CASES)
def test_converted_functions(kind, tmp_path):
    function, *arrays = CASES[kind]
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete(function, *arrays)], tf.Module())
    check = compared(tmp_path, converter.convert(), kind, arrays)
    assert check.ok, check


@pytest.mark.parametrize(
    ("padding", "size", "activation"), [("SAME", (2, 4), "NONE"), ("VALID", (1, 2), "RELU_N1_TO_1")]
)
def test_l2_pool(padding, size, activation, tmp_path):
    """TensorFlow's converter never writes this op."""
    attrs = {"filter_height": 2, "filter_width": 3, "stride_h": 2, "stride_w": 1}
    attrs |= {"padding": padding, "fused_activation_function": activation}
    op = Op("tfl.l2_pool_2d", (Value(Type(X.shape, "f32")),), (Value(Type((2, *size, 12), "f32")),), attrs)
    check = compared(tmp_path, litert.as_file(op, [None]), "l2_pool_2d", [X])
    assert check.ok, check
