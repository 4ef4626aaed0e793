"""One way to hold any TensorFlow function against TensorFlow, Arm's reference model and our runtime."""

from pathlib import Path

import arm
import numpy as np
import tensorflow as tf
from needs import DEVICE

import tosa_explore as tx
from tosa_explore.comparison.bounds import unit
from tosa_explore.ir import dtypes

CASES = Path(__file__).parents[1] / "cases"
MODELS = Path(__file__).parents[1] / "reported_models"


def normal(*shape, dtype="f32", seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtypes.to_numpy(dtype))


def concrete(function, *arrays):
    specs = [tf.TensorSpec(array.shape, array.dtype) for array in arrays]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def assert_close(got, expected, roundings, cancelling=0):
    """Equal, or each element within a number of roundings of its own size.

    Where a result is a difference of larger terms, `cancelling` is their size. Smaller elements count as that large.
    """
    expected = np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    dtype = dtypes.from_name(got.dtype.name)
    if not roundings or not dtypes.is_float(dtype):
        wide = np.float64 if dtypes.is_float(dtype) else got.dtype
        np.testing.assert_array_equal(got.astype(wide), expected.astype(wide))
        return
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    size = np.where(np.isfinite(expected), np.maximum(np.abs(expected), cancelling), 0)
    close = np.isclose(got, expected, rtol=0, atol=roundings * unit(dtype) * size, equal_nan=True)
    assert close.all(), f"{got[~close][:5]} for {expected[~close][:5]}"


def passes_but_for_nan(check, arrays):
    """Inputs that are not finite on purpose can leave a result with no number in it, and that is not a pass."""
    return check.ok or (codes(check) == ["not-finite"] and not all(np.isfinite(array).all() for array in arrays))


def agree(function, *arrays, roundings=0, cancelling=0, expected=None):
    """Legalize, and check the result three ways. Returns it."""
    result = tx.legalize(concrete(function, *arrays))
    assert result.ok, result
    check = tx.compare(result, list(arrays), device=DEVICE)
    assert passes_but_for_nan(check, arrays), check
    expected = tf.nest.flatten(function(*map(tf.constant, arrays)) if expected is None else expected)
    by_arm = arm.run(result.graph, result.carried(arrays), result.extensions)
    by_arm = [each.astype(dtypes.to_numpy(value.dtype)) for each, value in zip(by_arm, result.model.graph.outputs)]
    for outputs in (tx.run(result, list(arrays), device=DEVICE), by_arm):
        assert len(outputs) == len(expected)
        for got, wanted in zip(outputs, expected):
            assert_close(got, wanted, roundings, cancelling)
    return result


def parts(z):
    return tf.math.real(z), tf.math.imag(z)


def kinds(result):
    return [op.kind for op in result.graph.ops]


def codes(result):
    return [each.code for each in result.diagnostics if each.blocks]
