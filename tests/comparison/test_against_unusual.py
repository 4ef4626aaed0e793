"""Comparing with another tool, on models and dumps that are not one chain of layers with one tidy result."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import codes, concrete, normal

import tosa_explore as tx

X = normal(1, 6, 8, 4)
FIRST, SECOND = (normal(3, 3, 4, 4, seed=seed) / 6 for seed in (1, 2))


def compare(source, against, inputs=None, **options):
    return tx.compare(source, inputs, "cpu", against=against, progress=False, **options)


def between(function, their_function, x=X):
    """The first function against our conversion of the second."""
    return compare(concrete(function, x), tx.legalize(concrete(their_function, x)), x)


def blamed(check):
    return [layer.layer for layer, _ in check.faults]


def notes(check, code):
    return " ".join(each.message for each in check.diagnostics if each.code == code)


def one(x):
    return tf.nn.conv2d(x, FIRST, 1, "SAME", name="block/one")


def two(x):
    return tf.nn.conv2d(x, SECOND, 1, "SAME", name="two")


@pytest.fixture(scope="module")
def source():
    return concrete(lambda x: two(one(x)), X)


@pytest.fixture(scope="module")
def dump():
    return {"block/one": one(X).numpy(), "two": two(one(X)).numpy()}


def test_a_long_run_of_elementwise_ops_is_matched_op_by_op():
    def settling(x):
        for _ in range(60):
            x = tf.sin(tf.tanh(x) + 0.1) * 1.05
        return x

    check = between(settling, settling)
    assert check.ok and len(check.layers) > 200
    assert not compare(concrete(settling, X), X, X).ok
