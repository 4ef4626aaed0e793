"""fft2d against TensorFlow, and its constraints. test_arm_generator.py holds it against Arm's checker."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, codes, normal

import tosa_explore as tx


def fft2d(attributes="inverse = false", real="2x4x8", imaginary=None):
    first, second = f"tensor<{real}xf32>", f"tensor<{imaginary or real}xf32>"
    return f'%0:2 = "tosa.fft2d"(%x, %y) {{{attributes}}} : ({first}, {second}) -> ({first}, {first})'


@pytest.mark.parametrize("shape", [(2, 4, 8), (3, 1, 4), (1, 1, 1)], ids=str)
@pytest.mark.parametrize("inverse", ["false", "true"])
def test_it_is_tensorflows_transform_but_the_inverse_is_not_scaled(inverse, shape):
    real, imaginary = normal(*shape), normal(*shape, seed=1)
    x, cells = tf.complex(real, imaginary), real[0].size
    spectrum = (tf.signal.ifft2d(x) * cells if inverse == "true" else tf.signal.fft2d(x)).numpy()
    outputs = tx.run(fft2d(f"inverse = {inverse}", "x".join(map(str, shape))), [real, imaginary])
    for got, expected in zip(outputs, (spectrum.real, spectrum.imag), strict=True):
        assert_close(got, expected, roundings=32, cancelling=np.sqrt(cells))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (fft2d("inverse = true, local_bound = true", "1x8192x2"), []),
        (fft2d(""), ["attribute"]),
        (fft2d("inverse = 1"), ["attribute"]),
        (fft2d(real="4x8"), ["rank", "rank"]),
        (fft2d(imaginary="1x4x8"), ["dimension-mismatch"]),
        (fft2d(real="2x6x8"), ["power-of-two"]),
        (fft2d(real="2x4x6"), ["power-of-two"]),
        (fft2d(real="1x16384x2"), ["level"]),
        (fft2d(real="1x2x16384"), ["level"]),
    ],
)
def test_each_constraint_is_checked(text, found):
    assert codes(tx.verify(text)) == found
