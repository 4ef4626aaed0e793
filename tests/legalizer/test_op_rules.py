"""Every rule other than the windows', against TensorFlow and Arm's reference model. One row for each case."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import agree, concrete, kinds, normal, parts

import tosa_explore as tx

X, Y, ROW = normal(2, 3, 4), normal(2, 3, 4, seed=1), normal(4)
POSITIVE = np.abs(X) + np.float32(0.5)
WHOLE, OTHER = (np.round(each * 20).astype(np.int32) for each in (X, Y))
SPECIAL = np.float32([np.nan, np.inf, -np.inf, -0.0, 2.5, -2.5, 7, 0])
HALF = normal(3, 600, dtype="f16")
INDEX = np.int32([[2, 0], [1, 1]])
IMAGES = normal(2, 7, 8, 2)
BOXES = np.float32([[0, 0, 1, 1], [0.1, 0.3, 1, 0.9], [0.9, 1.2, -0.2, 0.25], [0.25, 0.5, 0.25, 0.5], [0, 1e20, 1, 0]])
BOX_IMAGES = np.int32([1, 0, 1, 1, 0])
TIES = np.float32([[-np.inf, 2, -0.0, 0, np.inf, 2, -np.inf, -0.0, 7, -np.inf, 2], [-np.inf] * 10 + [1]])
EDGES = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 3e38, -2e38, 1e-30, -3e-30])


def patches(x, size, stride, rate, padding):
    return tf.image.extract_patches(x, [1, *size, 1], [1, *stride, 1], [1, *rate, 1], padding)


EXACT = {
    "abs": (tf.abs, X),
    "add broadcasts": (tf.add, X, ROW),
    "add scalar": (lambda x: x + 2, WHOLE),
    "sub": (tf.subtract, ROW, X),
    "mul": (tf.multiply, X, Y),
    "mul int": (tf.multiply, WHOLE, OTHER),
    "square": (tf.square, X),
    "neg": (lambda x, y: (-x, -y), X, WHOLE),
    "floor and ceil": (lambda x: (tf.floor(x), tf.math.ceil(x)), X * 3),
    "comparisons": (
        lambda x, y: (x < y, x <= y, x > y, x >= y, tf.equal(x, y), tf.not_equal(x, y)),
        WHOLE // 9,
        OTHER // 9,
    ),
    "logic": (lambda x, y: (x & y, x | y, ~x), X > 0, Y > 0),
    "extremes": (lambda x: (tf.maximum(x, 1.0), tf.minimum(x, 1.0)), SPECIAL),
    "select": (lambda x, y: tf.where(x > 0, x, y), X, ROW),
    "relu": (lambda x: (tf.nn.relu(x), tf.nn.relu6(x), tf.nn.leaky_relu(x, 0.25)), SPECIAL),
    "relu int": (lambda x: (tf.nn.relu(x), tf.nn.relu6(x)), WHOLE),
    "clip": (lambda x: tf.raw_ops.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=1.0), X),
    "bias channels first": (lambda x, b: tf.nn.bias_add(x, b, "NCHW"), X, normal(3)),
    "cast truncates": (lambda x: tf.cast(x, tf.int32), np.float32([2.7, -2.7, 0.5, -0.5, 1.5, 3, -3])),
    "cast to bool": (lambda x, y: (tf.cast(x, tf.bool), tf.cast(y, tf.bool)), SPECIAL, WHOLE // 9),
    "cast from bool": (lambda x: (tf.cast(x, tf.float32), tf.cast(x, tf.int32)), X > 0),
    "cast wraps": (lambda x: tf.cast(x * 50, tf.int8), WHOLE),
    "cast a float narrow": (lambda x: tf.cast(x, tf.int16), np.float32([-2.7, 300.9])),
    "64-bit indices": (lambda x, i: (tf.gather(x, (i + 1) * 1 - 1, axis=1), tf.reshape(i, [-1])), X, np.int64(INDEX)),
    "64-bit class numbers": (lambda x: tf.argmax(x, 1) * 10 + 1, X),
    "64-bit casts": (
        lambda x: (tf.cast(tf.clip_by_value(x, -99, 99), tf.int64), tf.cast(tf.cast(x, tf.int64), tf.float32)),
        X * 9,
    ),
    "unsigned": (
        lambda x: (tf.cast(x[::-1], tf.float32), tf.cast(tf.cast(x, tf.int32) + 1, tf.uint8)),
        np.uint8([0, 127, 128, 254]),
    ),
    "float to unsigned": (lambda x: tf.cast(x, tf.uint8), np.float32([0, 127.9, 128.1, 255])),
    "bitwise": (lambda x, y: (x & y, x | y, x ^ y, ~x), WHOLE, OTHER),
    "shifts": (lambda x, y: (tf.bitwise.left_shift(x, y), tf.bitwise.right_shift(x, y)), WHOLE, OTHER),
    "floor division": (lambda x, y: (x // y, x % y, tf.raw_ops.Div(x=x, y=y)), WHOLE, OTHER // 4 | 1),
    "floor division of floats": (
        lambda x, y: (x // y, x % y, tf.floor(x / y)),
        np.float32([41, 82, -123, 164, 7, -7]),
        np.float32([41, 41, 41, -41, -2, 2]),
    ),
    "exact remainders": (
        lambda x, y: x % y,
        np.float32([1, 2, 3, 1e9, -1e9, 5, -5, 0.3, 3.3e38, 5e35, *normal(500) * 10.0 ** (np.arange(500) % 7)]),
        np.float32([0.1, 0.1, 0.1, 360, 7, np.inf, np.inf, -0.1, 2e38, 3e35, *normal(500, seed=1)]),
    ),
    "nearest resize of bytes": (lambda x: tf.image.resize(x, (4, 6), "nearest"), np.uint8(WHOLE[None])),
    "round ties": (
        lambda x: (tf.round(x), tf.math.rint(x)),
        np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 0.49999997, 8388609, np.inf]),
    ),
    "sign and tests": (lambda x, y: (tf.sign(x), tf.sign(y), tf.math.is_nan(x), tf.math.is_finite(x)), SPECIAL, WHOLE),
    "squared difference": (tf.math.squared_difference, X, ROW),
    "old select": (lambda c, x, y: tf.raw_ops.Select(condition=c, x=x, y=y), np.array([True, False]), X, Y),
    "arg extremes": (
        lambda x, y: (tf.argmax(x, -1), tf.argmin(x, 1, tf.int32), tf.argmax(y, 1), tf.argmin(y, -1)),
        np.round(X),
        WHOLE // 20,
    ),
    "one hot": (lambda i: (tf.one_hot(i - 1, 3), tf.one_hot(i, 2, 5, -1, axis=0)), INDEX),
    "scatter": (
        lambda x, i: (
            tf.scatter_nd([[2, 0], [0, 1]], x[:, 0], [3, 2, 4]),
            tf.scatter_nd(i[..., None], x[:, :2], [3, 4]),
        ),
        WHOLE,
        INDEX,
    ),
    "scatter update": (
        lambda x, i: (
            tf.tensor_scatter_nd_update(x, [[1, 2], [0, 1]], -x[:, 0]),
            tf.tensor_scatter_nd_update(x, [[1, 2], [1, 2]], -x[:, 0]),
            tf.tensor_scatter_nd_update(x, i[1:], -x[:1, 0]),
            tf.tensor_scatter_nd_update(x[0], i[..., None], -x[:, :2]),
            tf.tensor_scatter_nd_update(x[0] > 0, i[..., None], x[:, :2] < 0),
        ),
        X,
        INDEX,
    ),
    "scatter update with bad indices": (
        lambda x, i: tf.raw_ops.TensorScatterUpdate(
            tensor=x[0], indices=i, updates=x[1, 0], bad_indices_policy="IGNORE"
        ),
        WHOLE,
        np.int64([[2, 3], [2, 4], [0, 1], [-1, 1]]),
    ),
    "sparse to dense": (
        lambda x, i: [
            tf.raw_ops.SparseToDense(
                sparse_indices=at, output_shape=shape, sparse_values=values, default_value=x[3], validate_indices=False
            )
            for at, shape, values in ((i, [3, 2], x[:2]), (i[1], [4], x[:2]), (i[0], [3], x[0]), (i[0, 0], [3], 1.5))
        ],
        ROW,
        INDEX,
    ),
    "top k in rounds": (lambda x: [tuple(tf.math.top_k(x, k)) for k in (1, 3, 8)], TIES),
    "top k by ranks": (lambda x: (*tf.math.top_k(x, 9), tf.sort(x), tf.argsort(x, 0, stable=True)), TIES),
    "top k of other types": (
        lambda *each: [tuple(tf.math.top_k(x, 3)) for x in each],
        np.int32([5, -(2**31), -(2**31), -(2**31)]),
        np.uint8([200, 3, 200, 127]),
        np.int8(WHOLE // 9),
        np.int64(WHOLE // 9),
        HALF,
    ),
    "top k with 64-bit indices": (lambda x: tuple(tf.math.top_k(x, 2, index_type=tf.int64)), X),
    "the top one skips NaN": (lambda x: tuple(tf.math.top_k(x)), SPECIAL),
    "buckets": (
        lambda *each: [tf.raw_ops.Bucketize(input=x, boundaries=[-2.5, 0, 0, 1.5, 2**24 + 4]) for x in each],
        SPECIAL,
        np.int32([-3, -2, 0, 1, 2, 2**24 + 2, 2**24 + 3]),
    ),
    "Keras's arg extremes": (
        lambda x: (keras.ops.argmax(x, -1), keras.ops.argmin(x, -1)),
        np.float32([[-0.0, 0, -1], [0, -0.0, 1], [-1, -0.0, -np.inf]]),
    ),
    "band": (
        lambda x, n: [
            tf.linalg.band_part(each, *limits)
            for each in (x, x > 0)
            for limits in ((-1, 0), (0, -1), (1, 2), (4, 2), (n[0], n[1]), (n[1], n[0]))
        ],
        np.stack([SPECIAL, -SPECIAL]).reshape(2, 4, 2),
        np.int64([1, -5]),
    ),
    "patches": (
        lambda x, y: [
            patches(x, (2, 4), (2, 4), (1, 1), "VALID"),
            patches(x, (3, 2), (2, 1), (2, 3), "SAME"),
            patches(x, (1, 2), (4, 5), (1, 1), "SAME"),
            patches(y, (2, 3), (1, 2), (1, 1), "SAME"),
        ],
        np.where(IMAGES > 1.5, np.float32(np.nan), IMAGES),
        np.uint8(WHOLE[None]),
    ),
    "nearest crops": (
        lambda x, boxes, i: [tf.image.crop_and_resize(x, boxes, i, size, "nearest", -2) for size in ((5, 3), (1, 8))],
        IMAGES,
        BOXES,
        BOX_IMAGES,
    ),
    "bicubic resize to bytes": (
        lambda x: tf.saturate_cast(tf.image.resize(x, (11, 13), "bicubic"), tf.uint8),
        np.uint8(np.where(IMAGES > -1.5, 201, 0)),
    ),
    "complex parts": (
        lambda x, y: (
            *parts(tf.transpose(tf.concat([tf.complex(x, y), -tf.math.conj(tf.complex(y, x))], 0))[1:, ::2]),
            *parts(tf.pad(tf.complex(x, 2.0), [[0, 1]] * 3) - (1 + 3j)),
            tf.cast(tf.cast(x, tf.complex64) + tf.complex(y, x), tf.float32),
        ),
        X,
        Y,
    ),
    "matmul of bytes": (
        lambda x, y: tf.matmul(x, y, adjoint_b=True, output_type=tf.int32),
        np.int8(WHOLE * 3),
        np.int8(OTHER[:1] * 3),
    ),
    "gather booleans": (lambda x, i: tf.gather(x, i, axis=1), X > 0, INDEX),
    "mirror": (lambda x: [tf.pad(x, [[0, 1], [2, 0], [1, 3]], mode) for mode in ("REFLECT", "SYMMETRIC")], X),
    "depth and space": (lambda x: (tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 2)), normal(2, 4, 6, 8)),
    "batch and space": (
        lambda x: (
            tf.space_to_batch(x, [2, 3, 2], [[1, 0], [0, 2], [1, 1]]),
            tf.batch_to_space(x, [2, 3], [[1, 0], [0, 2]]),
        ),
        normal(6, 3, 4, 2, 2),
    ),
    "dilated pool": (lambda x: tf.nn.pool(x, [2, 3], "MAX", dilations=[2, 2]), normal(1, 7, 8, 2)),
    "channel pool": (lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 3], [1, 1, 1, 3], "VALID"), normal(2, 2, 3, 6)),
    "rank 8": (
        lambda x: tf.reshape(
            tf.reduce_max(
                tf.tile(tf.transpose(tf.reshape(x, [2] * 8), [7, 0, 5, 2, 3, 1, 6, 4])[:, :1] + 1, [1] * 7 + [2]), 2
            ),
            [-1],
        ),
        normal(256),
    ),
    "cast halves": (lambda x: tf.cast(tf.cast(x, tf.float16), tf.bfloat16), X),
    "max and min": (lambda x: (tf.reduce_max(x, [0, -1]), tf.reduce_min(x, 1, keepdims=True)), X),
    "all and any": (lambda x: (tf.reduce_all(x, 1), tf.reduce_any(x, -1)), X > 0),
    "integer sum and mean": (lambda x: (tf.reduce_sum(x), tf.reduce_mean(x, 1)), WHOLE),
    "running sums": (
        lambda x, y: [
            tf.cumsum(each, axis, exclusive, reverse)
            for each, axis in ((x, 0), (x, -1), (x[:1], 0), (y, 1), (tf.argmax(y, 0), 0))
            for exclusive in (False, True)
            for reverse in (False, True)
        ],
        WHOLE,
        np.round(normal(2, 37) * 9),
    ),
    "reshapes": (lambda x: tf.squeeze(tf.reshape(x, [-1, 1, 4]), 1)[None], X),
    "transpose": (lambda x: tf.transpose(x, [2, 0, 1]), X),
    "concat": (lambda x, y: tf.concat([x, y, x], -2), X, Y),
    "long concat": (lambda x, y: tf.concat([x, y] * 70, 0), X, Y),
    "stack": (lambda x, y: tf.stack([x, y], -1), X, Y),
    "stack scalars": (lambda x: tf.stack([x[1], x[0]]), ROW),
    "unstack": (lambda x: tf.unstack(x, axis=-2), X),
    "split": (lambda x: tf.split(x, 2, -1) + tf.split(x, [1, -1], 1), X),
    "pad": (lambda x: (tf.pad(x, [[0, 1], [2, 0], [1, 1]]), tf.pad(x, [[1, 0]] * 3, constant_values=-2)), X),
    "tile": (lambda x: tf.tile(x, [2, 1, 3]), X),
    "broadcast": (lambda x: tf.broadcast_to(x, [2, 3, 4]), ROW),
    "fill": (lambda x: tf.fill([2, 3], x[0]) + tf.ones_like(x)[:3], ROW),
    "reverse": (lambda x: tf.reverse(x, [0, -1]), X),
    "roll": (
        lambda x: [
            tf.roll(x, shift, axis)
            for shift, axis in ((1, 0), (-1, -1), (14, 1), (8, 2), ([1, -9, 6], [1, 2, 0]), ([3, -1, 7], [2, 1, -1]))
        ],
        X,
    ),
    "roll at run time": (
        lambda x, s, t: (tf.roll(x, s, -1), tf.roll(x, t, [1, 2, -2, 1]), tf.roll(x > 0, t, [0, 1, 2, 2])),
        X,
        np.array(-9, np.int32),
        np.int64([14, -1, 0, -7]),
    ),
    "roll by the limits": (
        lambda x, s: (tf.roll(x, s, [0, 1]), tf.roll(x, [2**31 - 1, -(2**31)], [0, 1])),
        normal(5, 7),
        np.int32([2**31 - 1, -(2**31)]),
    ),
    "roll by 64-bit shifts": (
        lambda x, s: (tf.roll(x, np.int64(2**40 + 1), 0), tf.roll(x, tf.cast(s, tf.int64), 0)),
        normal(7),
        np.array(2**33 + 2**10, np.float32),
    ),
    "roll 64-bit and unsigned data": (
        lambda x, y, z, s: [tf.roll(each, shift, 0) for each in (x, y, z) for shift in (-5, s)],
        np.int64([-(2**31), 0, 7, 2**31 - 1]),
        np.uint8([0, 127, 128, 255]),
        np.uint16([0, 32767, 32768, 65535]),
        np.array(5, np.int64),
    ),
    "roll class numbers": (lambda x, s: tf.roll(tf.argmax(x, 1), s, 1) + 1, X, np.array(3, np.int64)),
    "slice": (lambda x: tf.slice(x, [1, 0, 1], [-1, 2, 2]), X),
    "strided slice": (lambda x: (x[..., ::-1], x[-1, None, 1:], x[:, ::2, 3:0:-2], x[..., None, 1::2]), X),
    "gather": (lambda x, i: (tf.gather(x, i, axis=1), tf.gather(x, [1, 0, 1]), tf.gather(x, 2, axis=-1)), X, INDEX),
    "gather batched": (lambda x, i: (tf.gather(x, i, batch_dims=1), tf.gather(x, i, axis=2, batch_dims=1)), X, INDEX),
    "gather_nd": (lambda x, i: tf.gather_nd(x, i), normal(3, 2, 5), INDEX),
    "upsampling": (keras.layers.UpSampling3D((2, 1, 3)), normal(1, 2, 3, 2, 2)),
    "shape arithmetic": (lambda x: tf.reshape(x, [tf.size(x) // tf.shape(x)[1], tf.rank(x)]), X),
    "identities": (lambda x: tf.identity_n([tf.stop_gradient(x), tf.ensure_shape(x + 1, [2, 3, 4])]), X),
}
ROUNDED = {
    "exp": (tf.exp, X),
    "log": (tf.math.log, POSITIVE),
    "rsqrt": (tf.math.rsqrt, POSITIVE),
    "reciprocal": (tf.math.reciprocal, POSITIVE),
    "divide": (tf.divide, Y, POSITIVE),
    "sigmoid": (tf.sigmoid, X * 5),
    "tanh": (tf.tanh, X * 3),
    "waves and erf": (lambda x: (tf.sin(x), tf.cos(x), tf.math.erf(x), tf.math.erfc(x)), X * 2),
    "sqrt": (lambda x: (tf.sqrt(x), tf.math.log1p(x), tf.math.expm1(x), tf.raw_ops.Inv(x=x)), POSITIVE),
    "activations": (
        lambda x: [f(x) for f in (tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.nn.log_softmax)],
        X * 4,
    ),
    "activations f16": (lambda x: (tf.nn.selu(x), tf.nn.softplus(x), tf.sqrt(tf.abs(x))), HALF),
    "power": (
        lambda x, y: (x**3, tf.pow(x, y)),
        np.float32([-2, -2, -2, 0, 0, 0, 1.5]),
        np.float32([3, 2, 0.5, 2, 0, -1, -0.7]),
    ),
    "divide or zero": (tf.math.divide_no_nan, X, np.round(Y)),
    "fake quant": (
        lambda x: (
            tf.quantization.fake_quant_with_min_max_args(x, -1.1, 2, 4, True),
            tf.quantization.fake_quant_with_min_max_vars(x, 0.3, 1.7),
        ),
        X,
    ),
    "batch norm": (
        lambda x, v: tf.compat.v1.nn.fused_batch_norm(x, v, -v, v, v * v, is_training=False),
        normal(2, 3, 5, 4),
        ROW,
    ),
    "batch norm in training": (
        lambda x, v: tf.compat.v1.nn.fused_batch_norm(x, v, -v, v, v * v, exponential_avg_factor=0.25),
        normal(2, 3, 5, 4),
        ROW,
    ),
    "pool gradient": (
        lambda g: tf.raw_ops.AvgPoolGrad(
            orig_input_shape=[1, 6, 7, 2], grad=g, ksize=[1, 3, 2, 1], strides=[1, 2, 3, 1], padding="SAME"
        ),
        normal(1, 3, 3, 2),
    ),
    "pool gradient 3-D": (
        lambda g: tf.raw_ops.AvgPool3DGrad(
            orig_input_shape=[1, 5, 4, 6, 2], grad=g, ksize=[1, 2, 3, 2, 1], strides=[1, 2, 1, 2, 1], padding="VALID"
        ),
        normal(1, 2, 2, 3, 2),
    ),
    "add_n": (lambda x, y: tf.add_n([x, y, x]), X, Y),
    "sum and mean": (lambda x: (tf.reduce_sum(x, [0, 2]), tf.reduce_mean(x, -2, keepdims=True)), POSITIVE),
    "mean f16": (lambda x: tf.reduce_mean(x + 1, 1), HALF),
    "running sum": (lambda x: tf.cumsum(x, 1), np.abs(normal(2, 30))),
    "product": (lambda x: tf.reduce_prod(x, 1), X),
    "softmax": (tf.nn.softmax, X * 30),
    "softmax f16": (tf.nn.softmax, HALF),
    "matmul": (lambda x, y: tf.matmul(x, y, transpose_a=True, transpose_b=True), normal(4, 3), normal(5, 4)),
    "matmul bf16": (tf.matmul, normal(3, 4, dtype="bf16"), normal(4, 5, dtype="bf16")),
    "batched matmul": (lambda x, y: tf.matmul(x, y, adjoint_b=True), normal(2, 1, 3, 4), normal(5, 6, 4)),
    "bilinear resize of bytes": (lambda x: tf.image.resize(x, (4, 6)), np.uint8(WHOLE[None])),
    "einsum": (
        lambda x, y, z: [
            tf.einsum("abc,adc->dab", x, y),
            tf.einsum("...c,...c->...", x, y[:1]),
            tf.einsum("a...c,cd->...d", x, z),
            tf.einsum("abc,cd->abcd", x, z),
            tf.einsum("abc->ca", x),
            tf.einsum("abc,abc", tf.abs(x), tf.abs(y)),
        ],
        X,
        Y,
        normal(4, 5),
    ),
    "typed matmul": (lambda x, y: tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=tf.float32, adj_x=True), X, Y),
    "typed matmul bf16": (
        lambda x: tf.raw_ops.BatchMatMulV3(x=x, y=x, Tout=tf.bfloat16, adj_y=True),
        np.abs(normal(2, 3, 4, dtype="bf16")),
    ),
    "atan2": (tf.atan2, normal(3000) * np.exp(normal(3000, seed=2) * 3), normal(3000, seed=1)),
    "atan2 at the edges": (tf.atan2, EDGES[:7, None], EDGES[:7]),
    "atan2 of extremes": (tf.atan2, EDGES[7:], EDGES[[8, 7, 10, 9]]),
    "atan2 f16": (tf.atan2, HALF, HALF[::-1]),
    "complex length": (lambda x, y: tf.abs(tf.complex(x, y)), EDGES[:, None], EDGES),
    "complex angle": (lambda x, y: tf.math.angle(tf.complex(x, y)), X, Y),
    "complex product": (lambda x, y: parts(tf.complex(x, y) * tf.complex(y[0], x[1]) * (0.5 - 1j)), X, Y),
    "local response": (
        lambda x: (tf.nn.lrn(x), tf.nn.lrn(x, 2, 2, 1e-2, 0.75), tf.nn.lrn(x, 0, beta=1), tf.nn.lrn(x, 99, 0.5)),
        normal(2, 2, 3, 13) * 3,
    ),
    "crops": (
        lambda x, boxes, i: [
            tf.image.crop_and_resize(x, boxes, i, (6, 4), extrapolation_value=-2),
            tf.image.crop_and_resize(x, boxes, i, (3, 1)),
            tf.image.crop_and_resize(tf.cast(x * x, tf.uint8), BOXES[:4], BOX_IMAGES[:4], (4, 11)),
        ],
        IMAGES,
        BOXES,
        BOX_IMAGES,
    ),
    "dense": (keras.layers.Dense(5, bias_initializer="ones"), X),
}


CANCELLING = {"activations f16", "batch norm", "batch norm in training", "pool gradient"}
CANCELLING |= {"matmul", "batched matmul", "einsum", "dense", "typed matmul", "complex product"}
"""The cases in ROUNDED whose small results are differences of terms that are 0.5 or more in size."""


@pytest.mark.parametrize("name", EXACT)
def test_exact(name):
    agree(*EXACT[name])


@pytest.mark.parametrize("name", ROUNDED)
def test_rounded(name):
    agree(*ROUNDED[name], roundings=8, cancelling=0.5 if name in CANCELLING else 0)


def test_random_strided_slices():
    rng = np.random.default_rng(0)

    def entry(size):
        low, high = sorted(rng.choice(size + 1, 2, replace=False).tolist())
        step = int(rng.integers(1, 4))
        backwards = slice(high - 1, low - 1 if low else None, -step)
        return [slice(low, high, step), backwards, slice(None, None, -step), low - size][rng.integers(4)]

    keys = [(entry(5), ..., None, entry(7)) for _ in range(15)] + [(None, entry(5), entry(6)) for _ in range(15)]
    agree(lambda x: [x[key] for key in keys], normal(5, 6, 7))


@pytest.mark.parametrize("convention", [{}, {"align_corners": True}, {"half_pixel_centers": True}], ids=str)
@pytest.mark.parametrize(
    ("size", "out"), [((4, 5), (8, 15)), ((7, 9), (3, 4)), ((1, 6), (5, 1)), ((40, 2), (2, 700)), ((14, 22), (46, 26))]
)
def test_resizing(size, out, convention):
    x = normal(2, *size, 2)
    agree(lambda x: tf.raw_ops.ResizeNearestNeighbor(images=x, size=out, **convention), x)
    # TensorFlow rounds each position, which can be as large as the image.
    agree(lambda x: tf.raw_ops.ResizeBilinear(images=x, size=out, **convention), x, roundings=8 + 4 * max(size))
    agree(lambda x: tf.raw_ops.ResizeBicubic(images=x, size=out, **convention), x)


def test_atan2_keeps_the_sign_of_a_zero():
    y, x = np.float32([0, -0.0, 1, -1]), np.float32([1, 1, np.inf, np.inf])
    assert np.signbit(tx.run(concrete(tf.atan2, y, x), [y, x])[0]).tolist() == [False, True, False, True]


def test_a_box_that_ends_on_the_edge_is_inside_just_where_tensorflow_finds_it_so():
    boxes = np.hstack([np.abs(normal(200, 2)) / 4, np.ones((200, 2), np.float32)])
    images, first = np.ones((1, 30, 50, 1), np.float32), np.zeros(200, np.int32)
    assert not tf.image.crop_and_resize(images, boxes, first, (7, 14)).numpy().all()
    agree(lambda x, boxes: tf.image.crop_and_resize(x, boxes, first, (7, 14)), images, boxes)


@pytest.mark.parametrize(
    ("given", "weight", "out", "dilation", "convolutions"),
    [
        ((1, 3, 4, 6), (3, 2, 2, 6), (1, 6, 7, 4), 1, ["transpose_conv2d"] * 2),
        ((2, 3, 4, 5), (4, 3, 1, 5), (2, 6, 8, 5), 1, ["depthwise_conv2d"]),
        ((1, 3, 4, 4), (2, 3, 1, 4), (1, 6, 8, 2), 2, ["conv2d"] * 2),
        ((1, 2, 2, 3, 4), (2, 3, 2, 3, 4), (1, 4, 4, 5, 6), 1, ["conv3d"] * 2),
    ],
)
def test_grouped_transposed_convolutions(given, weight, out, dilation, convolutions):
    def function(x, weight):
        return tf.nn.conv_transpose(x, weight, out, 2, dilations=dilation)

    x, weight = normal(*given), normal(*weight)
    expected = tf.function(function, jit_compile=True)(x, weight)  # the stock kernel refuses groups
    result = agree(function, x, weight, roundings=32, cancelling=0.5, expected=expected)
    assert [kind for kind in kinds(result) if "conv" in kind] == convolutions


ACTIVATIONS = """
    celu elu exponential gelu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid log_softmax mish
    relu6 selu silu soft_shrink softplus softsign sparse_plus squareplus tanh_shrink
""".split()
KERAS = {
    **{name: (keras.layers.Activation(name), (5,)) for name in ACTIVATIONS},
    "glu": (keras.layers.Activation("glu"), (6,)),
    "prelu": (keras.layers.PReLU("ones"), (5,)),
    "layer norm": (keras.layers.LayerNormalization(), (3, 8)),
    "group norm": (keras.layers.GroupNormalization(2), (3, 3, 4)),
    "rms norm": (keras.layers.RMSNormalization(), (3, 8)),
    "unit norm": (keras.layers.UnitNormalization(), (3, 8)),
    "separable": (keras.layers.SeparableConv2D(3, 3, 2), (8, 7, 2)),
    "one channel a group": (keras.layers.Conv2D(8, 3, groups=4), (5, 5, 4)),
    "grouped 3-D": (keras.layers.Conv3D(4, 2, groups=2), (3, 4, 5, 4)),
    "transposed 3-D": (keras.layers.Conv3DTranspose(2, (3, 2, 1), (2, 3, 2), "same"), (2, 3, 4, 2)),
    "transposed 3-D valid": (keras.layers.Conv3DTranspose(2, 3, 2), (2, 3, 2, 2)),
    "global pools": (keras.layers.GlobalMaxPool3D(), (2, 3, 4, 2)),
    "bilinear upsampling": (keras.layers.UpSampling2D(3, interpolation="bilinear"), (3, 4, 2)),
    "upsampling 1-D": (keras.layers.UpSampling1D(3), (4, 2)),
    "resizing": (keras.layers.Resizing(5, 9), (3, 4, 2)),
    "cropping": (keras.layers.Cropping3D(1), (3, 4, 5, 2)),
}


@pytest.mark.parametrize("name", KERAS)
def test_stock_keras_layers(name):
    layer, shape = KERAS[name]
    x = normal(2, *shape) * 2
    layer(x)
    cancels = name == "tanh_shrink" or name not in ACTIVATIONS
    agree(layer, x, roundings=32, cancelling=0.5 if cancels else 0)


def test_a_half_einsum_sums_in_f32():
    wide = HALF.astype(np.float32)  # TensorFlow's own kernel rounds as it goes
    agree(lambda x: tf.einsum("ab,cb->ac", x, x), HALF, roundings=2, expected=(wide @ wide.T).astype(np.float16))


def test_attention():
    layer = keras.layers.MultiHeadAttention(2, 3)
    layer(X, Y)
    agree(lambda x, y: (layer(x, y), layer(x, x, use_causal_mask=True)), X, Y, roundings=32, cancelling=0.5)


REFUSED = {
    "64-bit": (lambda x: tf.cast(x, tf.float64) + 1, [X], "no cast of (f32) -> f64"),
    "run-time axis": (
        lambda x, a: tf.ensure_shape(tf.reverse(x, a), X.shape),
        [X, np.int32([1])],
        "computed at run time",
    ),
    "run-time axis of a roll": (lambda x, a: tf.roll(x, [1], a), [X, np.int32([1])], "computed at run time"),
    "bad axis of a roll": (lambda x: tf.roll(x, 1, 3), [X], "axis 3 lies outside a rank of 3"),
    "truncating cast": (lambda x: tf.raw_ops.Cast(x=x, DstT=tf.bfloat16, Truncate=True), [X], "cuts off low bits"),
    "integer matmul": (tf.matmul, [INDEX, INDEX], "widens its result"),
    "empty": (lambda x: x[1:1], [X], "at least 1"),
    "empty mean": (lambda x: tf.reduce_mean(x[:0]), [X], "at least 1"),
    "constant index": (lambda x: tf.gather_nd(x, [[0, 3]]), [X], "index 3 lies outside a size of 2 by 3"),
    "unsigned sum": (lambda x: x + x, [np.uint8([1])], "no arithmetic on ui8"),
    "64-bit product": (lambda x: tf.cast(x, tf.int64) * 100_000, [WHOLE], "may not fit 32 bits"),
    "64-bit constant": (lambda x: x + 2**40, [np.int64([1])], "does not fit 32 bits"),
    "diagonal": (lambda x: tf.einsum("aa->a", x), [normal(3, 3)], "diagonal"),
    "integer power": (tf.pow, [WHOLE, WHOLE], "no integer power"),
    "run-time range": (tf.quantization.fake_quant_with_min_max_vars, [X, normal(), normal()], "needs a constant one"),
    "reserve space": (
        lambda x, v: tf.raw_ops.FusedBatchNormV3(x=x[None], scale=v, offset=v, mean=v, variance=v)[3],
        [X, ROW],
        "reserve spaces",
    ),
    "huge scatter": (
        lambda i, x: tf.scatter_nd(i, x, [1 << 20]),
        [np.zeros((999, 1), np.int32), normal(999)],
        "too large",
    ),
    "unsorted top k": (lambda x: tf.math.top_k(x, 2, sorted=False).values, [X], "Use sorted=True"),
    "huge sort": (tf.sort, [normal(10_000)], "more than 50,000 ops"),
    "huge update": (
        lambda x, i: tf.tensor_scatter_nd_update(x, i, x),
        [normal(20_000), np.zeros((20_000, 1), np.int32)],
        "too large",
    ),
    "unordered sparse indices": (
        lambda x: tf.sparse.to_dense(tf.SparseTensor([[3], [2], [1], [0]], x, [5])),
        [ROW],
        "out of order",
    ),
    "unordered boundaries": (lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[1, 0]), [X], "rising order"),
    "wide band": (lambda x: tf.linalg.band_part(x, 4, 0), [X], "exceeds the matrix's size of 3"),
    "box in no image": (
        lambda x: tf.image.crop_and_resize(x, BOXES[:1], [2], (2, 2)),
        [IMAGES],
        "index 2 lies outside",
    ),
    "negative alpha": (lambda x: tf.nn.lrn(x, alpha=-1), [IMAGES], "must not be negative"),
    "mixed matmul": (
        lambda x, y: tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=tf.float32, adj_y=True),
        [X, np.int8(WHOLE)],
        "no product of f32 and i8",
    ),
    "sign bit alone": (keras.ops.signbit, [X], "No rule converts tf.Bitcast"),
    "sign bit of another": (
        lambda x, y: tf.equal(x, 0.0) & keras.ops.signbit(y),
        [X, Y],
        "No rule converts tf.Bitcast",
    ),
    "complex output": (tf.signal.rfft, [X], "cannot be an output"),
    "complex input": (tf.abs, [np.complex64(X)], "no complex inputs"),
    "long transform": (lambda x: tf.abs(tf.signal.rfft(x)), [normal(16_000)], "too large"),
    "rank 7": (lambda x: x[..., None, None, None, None], [X], "a rank up to 6; it is 7"),
    "failed assertion": (lambda x: (tf.Assert(False, ["no"]), x + 1)[1], [X], "always fails"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_say_why(name):
    function, arrays, reason = REFUSED[name]
    result = tx.legalize(concrete(function, *arrays))
    assert reason in result.blockers[0].message


def test_constants_fold_and_assertions_go():
    def function(x):
        tf.Assert(tf.reduce_all(x < 100), ["too large", x])
        return x * tf.exp(tf.range(4.0))

    assert kinds(agree(function, X)) == ["mul"]


def test_a_huge_splat_stays_small():
    result = tx.legalize(concrete(lambda x: x + tf.ones([500, 500, 500, 4]), ROW))
    assert len(result.to_mlir()) < 1500
