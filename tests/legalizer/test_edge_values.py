"""Inputs on which a short lowering is wrong. Each has TensorFlow's value, and the short lowering fails tx.compare."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import agree, codes, concrete, kinds, normal, passes_but_for_nan
from needs import DEVICE

import tosa_explore as tx
from tosa_explore import frontends, legalizer
from tosa_explore.legalizer.formulas import terms, where
from tosa_explore.legalizer.precision import Narrowings
from tosa_explore.legalizer.rule import rule
from tosa_explore.legalizer.rules import gathers, resizing
from tosa_explore.runtime.kernels import KERNELS

f32, i32, i64 = np.float32, np.int32, np.int64
LOWEST = -(2**31)


def short(kind, formula):
    """A rule that lowers an op by a formula of its operands."""
    return rule(kind)(lambda op, b: formula(*terms(b, op.inputs)).to(op.output.dtype))


def corrected_floor(x, y):
    quotient = (x / y).floor()
    rest = x - quotient * y
    return where(rest < 0, quotient - 1, where(rest >= y, quotient + 1, quotient))


def three_digits(x, y):
    for place in (2**22, 2**11, 1):
        x = x - (x * (1 / place) / y + 0.5).floor() * place * y
    return where(x < 0, x + y, x)


def signed_power(x, y):
    return where(x < 0, np.nan, abs(x).apply("pow", y))


@rule("Mean")
def short_mean(op, b):
    x = op.inputs[0]
    total = b.reshape(b.reduce("sum", x, *range(x.rank)), op.output.shape)
    return b.apply("mul", total, 1 / x.size) if x.dtype == "f32" else b.apply("intdiv", total, x.size)


@rule("ResizeBilinear")
def one_resize(op, b):
    return resizing._in_one_op(b, op, op.inputs[0], "BILINEAR")


SHORT_QUOTIENT = short("RealDiv", lambda x, y: x / y)
BESIDE_A_NAN = f32([1, np.nan, 3]).reshape(1, 1, 3, 1)
CASES = {
    "floor division": (lambda x: x // 0.1, [f32([0.9])], [9], short("FloorDiv", corrected_floor)),
    "floor of a quotient": (
        lambda x: tf.floor(x / 0.1),
        [f32([0.9])],
        [9],
        short("RealDiv", corrected_floor),
    ),
    "floor division of a tiny number": (
        lambda x: x // 1.0,
        [f32([-1e-8])],
        [-1],
        short("FloorDiv", lambda x, y: x * 0),
    ),
    "cast of a quotient": (lambda x, y: tf.cast(x / y, tf.int32), [f32([41]), f32([41])], [1], SHORT_QUOTIENT),
    "comparison of a quotient": (lambda x: x / 41 >= 2, [f32([82])], [True], SHORT_QUOTIENT),
    "cast of a mean": (lambda x: tf.cast(tf.reduce_mean(x), tf.int32), [np.ones(41, f32)], [1], short_mean),
    "scaled to bytes": (
        lambda x: tf.cast(x / tf.reduce_max(x) * 255, tf.uint8),
        [f32([41, 3])],
        [255, 18],
        SHORT_QUOTIENT,
    ),
    "floor of a root": (
        lambda x: tf.floor(tf.sqrt(x)),
        [f32([49])],
        [7],
        short("Sqrt", lambda x: x.apply("rsqrt").apply("reciprocal")),
    ),
    "cast of a 3-D average": (
        lambda x: tf.cast(tf.nn.avg_pool3d(x, 3, 3, "VALID"), tf.uint8),
        [np.pad(f32([[[1]], [[7]], [[19]]]), [(0, 0), (0, 2), (0, 2)])[None, ..., None]],
        [1],
        None,
    ),
    "cast of a resize": (
        lambda x: tf.cast(tf.image.resize(x, (1, 14)), tf.uint8),
        [np.full((1, 1, 3, 1), 255, f32)],
        [255] * 14,
        None,
    ),
    "root of a difference": (lambda x: tf.sqrt(x / 41 - 1), [f32([41])], [0], SHORT_QUOTIENT),
    "divisor that is tested": (
        lambda x: tf.math.divide_no_nan(x - tf.reduce_mean(x), tf.math.reduce_std(x)),
        [np.ones(41, f32)],
        [0] * 41,
        short_mean,
    ),
    "log of softplus": (
        lambda x: tf.math.log(tf.nn.softplus(x)),
        [f32([-20])],
        [-20],
        short("Softplus", lambda x: (x.apply("exp") + 1).apply("log")),
    ),
    "log1p": (tf.math.log1p, [f32([1e-8])], [1e-8], short("Log1p", lambda x: (x + 1).apply("log"))),
    "expm1": (tf.math.expm1, [f32([1e-8])], [1e-8], short("Expm1", lambda x: x.apply("exp") - 1)),
    "erfc": (tf.math.erfc, [f32([4.5])], [1.966160e-10], short("Erfc", lambda x: 1 - x.apply("erf"))),
    "integer mean": (tf.reduce_mean, [np.full((2160, 3840, 3), 200, i32)], [200], short_mean),
    "remainder": (lambda x: x % 60.0, [f32([1.7e15])], [16], short("FloorMod", three_digits)),
    "negative of the lowest byte": (tf.negative, [np.int8([-128])], [-128], short("Neg", lambda x: -x)),
    "negative of the lowest i32": (tf.negative, [i32([LOWEST])], [LOWEST], short("Neg", lambda x: -x)),
    "sign of the lowest i32": (tf.sign, [i32([LOWEST, 0, 5])], [-1, 0, 1], None),
    "the lowest i32 modulo -1": (lambda x, y: x % y, [i32([LOWEST, 7]), i32([-1, -2])], [0, -1], None),
    "root of -inf": (lambda x: tf.pow(x, 0.5), [f32([-np.inf])], [np.inf], short("Pow", signed_power)),
    "divide by a subnormal": (
        tf.math.divide_no_nan,
        [f32([0]), f32([1e-39])],
        [0],
        short("DivNoNan", lambda x, y: where(y.equals(0), 0, x / y)),
    ),
    "resize beside a NaN": (
        lambda x: tf.raw_ops.ResizeBilinear(images=x, size=(1, 5), align_corners=True),
        [BESIDE_A_NAN],
        [1, np.nan, np.nan, np.nan, 3],
        one_resize,
    ),
}
APPROXIMATE = ("log of softplus", "erfc")


def with_rule(extra, function, arrays):
    model = frontends.load(frontends.read(concrete(function, *arrays)))
    return legalizer.legalize(model, (extra, *legalizer.RULES))


def is_wrong_or_undefined(check):
    first = check.blockers[0]
    return first.code in ("mismatch", "output-differs") or "TOSA defines no result" in first.message


@pytest.mark.parametrize("name", CASES)
def test_the_value_is_tensorflows_here_and_in_arms_model(name):
    function, arrays, expected, _ = CASES[name]
    result = agree(function, *arrays, roundings=8 if name in APPROXIMATE else 0)
    [got] = tx.run(result, arrays)
    np.testing.assert_allclose(got.ravel(), np.asarray(expected, got.dtype), rtol=1e-6 if name in APPROXIMATE else 0)
    assert passes_but_for_nan(check := tx.compare(result, arrays), arrays) and not check.has("drift")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[3]])
def test_the_short_lowering_fails_the_comparison(name):
    function, arrays, _, short_rule = CASES[name]
    result = with_rule(short_rule, function, arrays)
    assert result.ok and is_wrong_or_undefined(tx.compare(result, arrays))


def any_floats(count, seed):
    """Every exponent is as likely as any other, and the special numbers are common."""
    rng = np.random.default_rng(seed)
    special = f32([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 41, 49, 0.1, 2**42, 2**-42, 2**-126, 1e-39, 3.4028235e38])
    values = rng.integers(0, 2**32, count, np.uint32).view(f32)
    return np.where((rng.random(count) < 0.2) | np.isnan(values), rng.choice(special, count), values)


@pytest.mark.parametrize("error", [0, 1, -1], ids=["as here", "one place up", "one place down"])
@pytest.mark.parametrize(
    "function",
    [tf.divide, tf.math.floordiv, tf.math.floormod, lambda x, y: tf.sqrt(x), lambda x, y: x % 60.0, lambda x, y: x / 3],
)
def test_exact_forms_have_tensorflows_bits_even_if_the_devices_reciprocal_is_off(function, error, monkeypatch):
    def off(kernel):
        def inexact(xp, op, x):
            [result] = kernel(xp, op, x)
            return [np.where(np.isfinite(result) & (result != 0), np.nextafter(result, f32(error * np.inf)), result)]

        return inexact if error else kernel

    x, y = any_floats(100_000, 0), any_floats(100_000, 1)
    result = tx.legalize(concrete(lambda x, y: (value := function(x, y), value > 0), x, y))
    for kind in ("reciprocal", "rsqrt"):
        monkeypatch.setitem(KERNELS, kind, off(KERNELS[kind]))
    expected = function(tf.constant(x), tf.constant(y)) * 1  # which flushes a subnormal remainder
    np.testing.assert_array_equal(tx.run(result, [x, y], "cpu" if error else DEVICE)[0], expected)


@pytest.mark.parametrize(
    "function", [tf.math.log1p, tf.math.expm1, tf.math.erfc, tf.nn.softplus, tf.math.reciprocal, tf.round, tf.tanh]
)
def test_functions_are_within_a_relative_bound_everywhere(function):
    x = np.concatenate([any_floats(100_000, 2), normal(100_000) * 4, normal(50_000) / 4])
    assert tx.compare(concrete(function, x), [x]).ok


def test_powers_of_special_numbers():
    x, y = np.meshgrid(*[f32([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, np.inf, -np.inf, np.nan])] * 2)
    agree(tf.pow, x, y, roundings=4)


@pytest.mark.parametrize("shape", [(7,), (70_001,), (3, 50_000)])
def test_integer_means_at_the_limits(shape):
    rng = np.random.default_rng(0)
    for x in (rng.integers(LOWEST, 2**31, shape), np.full(shape, LOWEST), rng.choice([2**31 - 1, LOWEST], shape)):
        agree(lambda x: tf.reduce_mean(x, -1), i32(x))


def test_a_plain_network_keeps_the_short_forms():
    def lowered(function, x):
        return kinds(tx.legalize(concrete(function, x)))

    x, weights = normal(2, 4), normal(4, 4)
    assert lowered(lambda x: x / x[::-1], x) == ["reverse", "reciprocal", "mul"]
    assert lowered(lambda x: tf.floor(tf.sqrt(x) @ weights), x)[:3] == ["rsqrt", "reciprocal", "reshape"]
    assert lowered(lambda x: tf.reduce_mean(x, 1, True), x) == ["reduce_sum", "mul"]
    assert lowered(lambda x: tf.reduce_mean(tf.cast(x, tf.int32), 1, True), np.int8(x)) == [
        "cast",
        "reduce_sum",
        "intdiv",
    ]
    assert lowered(lambda x: tf.image.resize(x, (4, 8)), x[None, ..., None]) == ["resize"]
    assert lowered(lambda x: tf.image.resize(x, (6, 12)), np.uint8(abs(x))[None, ..., None])[-2:] == ["cast", "resize"]
    assert len(lowered(keras.layers.LayerNormalization(), x)) < 15
    for gelu in (tf.nn.gelu, keras.activations.gelu):
        assert lowered(gelu, x).count("erf") == 1 and len(lowered(gelu, x)) == 6
    agree(lambda x: 1 / tf.nn.gelu(x), f32([-6]), roundings=100)  # TensorFlow's erfc is itself 36 roundings off there


BEYOND_32_BITS = {
    "einsum": (lambda x: tf.einsum("ab->a", x), i64([[2**30] * 3])),
    "bias": (lambda x: tf.nn.bias_add(x, i64([2**30])), i64([[2**31 - 1]])),
    "abs": (tf.abs, i64([LOWEST])),
    "negative": (tf.negative, i64([LOWEST])),
    "quotient": (lambda x: x // -1, i64([LOWEST])),
    "one hot": (lambda x: tf.one_hot(x * 65536, 3), i64([65536])),
    "shift": (lambda x: tf.bitwise.left_shift(x, i64(1)) > 0, i64([2**30])),
    "remainder of a cast": (lambda x: tf.cast(tf.cast(x, tf.int64) % 1000, tf.float32), f32([3e9])),
    "cast": (lambda x: tf.cast(x, tf.int64), f32([3e9])),
}


@pytest.mark.parametrize("name", BEYOND_32_BITS)
def test_a_64_bit_op_that_may_leave_32_bits_is_declined_and_would_fail_the_comparison(name, monkeypatch):
    function, x = BEYOND_32_BITS[name]
    assert "may not fit 32 bits" in tx.legalize(concrete(function, x)).blockers[0].message
    monkeypatch.setattr(Narrowings, "allows", lambda *_: True)
    monkeypatch.setattr(Narrowings, "is_safe", lambda *_: True)
    result = tx.legalize(concrete(function, x))
    assert result.ok and is_wrong_or_undefined(tx.compare(result, [x]))


WITHIN_32_BITS = {
    "labels from one": (lambda x: tf.one_hot(x - 1, 3), i64([1, 3, 2**31 - 1])),
    "buckets": (lambda x: tf.square(x % 10) * 7 + x // 7 // 2, i64([5, -13, 2**31 - 1])),
    "a count": (lambda x: tf.reduce_sum(tf.cast(x > 0, tf.int64)), normal(9)),
    "a mean": (tf.reduce_mean, i64([2**31 - 1] * 3)),
    "a bounded float": (lambda x: tf.cast(tf.sigmoid(x) * 255, tf.int64), f32([-50, 0, 3e9])),
    "a cast that is clipped": (lambda x: tf.clip_by_value(tf.cast(x, tf.int64), 0, 9), f32([3e9, -3e9, 4.5])),
    "a cast that is compared": (lambda x: tf.cast(x, tf.int64) > 5, f32([3e9, -3e9, 5.5])),
    "a cast and back": (lambda x: tf.cast(tf.cast(x, tf.int64), tf.float32), f32([3e9, -2.5])),
    "a cast that is narrowed": (lambda x: tf.cast(tf.cast(x, tf.int64), tf.int32), f32([3e9, -3e9, 2**31, -2.5])),
    "a product that is narrowed": (lambda x: tf.cast(x * 65537, tf.int32), i64([65536, -3])),
    "a constant": (lambda x: (x + 1, tf.shape(x, tf.int64), tf.constant(200, tf.uint8)), f32([1, 2])),
    "ignored constant indices": (
        lambda x: tf.raw_ops.GatherNd(params=x, indices=i64([[1], [2**32]]), bad_indices_policy="IGNORE"),
        f32([1, 2]),
    ),
    "accuracy": (
        lambda x, labels: [f(tf.cast(x, tf.int64), labels) for f in (tf.equal, tf.less, lambda a, b: b <= a)],
        f32([3e9, -3e9, 2**31, -(2**31), 2.5, 7]),
        i64([2**31 - 1, LOWEST, 2**31 - 1, LOWEST, 2, 9]),
    ),
    "a size that is compared": (lambda x: tf.abs(x) > 2, i64([LOWEST, -3, 2])),
    "an index from either end": (lambda x: keras.ops.take(f32([4, 5, 6]), tf.cast(x, tf.int64), 0), f32([-1.5, 1])),
    "an index": (lambda x: tf.gather(f32([4, 5, 6]), tf.cast(x, tf.int64) * 2), f32([1.5, 0])),
}


@pytest.mark.parametrize("name", WITHIN_32_BITS)
def test_64_bit_ops_convert_where_32_bits_give_the_same(name):
    agree(*WITHIN_32_BITS[name])


INDEXED = {
    "gather": lambda i, **policy: tf.raw_ops.GatherNd(params=normal(2, 3), indices=i, **policy),
    "scatter": lambda i, **policy: tf.raw_ops.ScatterNd(indices=i, updates=f32([5]), shape=[2, 3], **policy),
}


@pytest.mark.parametrize("name", INDEXED)
@pytest.mark.parametrize("index", [[0, 4], [1, -1], [2, 0]])
def test_a_coordinate_outside_its_axis_is_an_error_and_not_another_cell(name, index, monkeypatch):
    indices, function = i32([index]), INDEXED[name]
    with pytest.raises(tx.ConversionError, match=r"is outside its [23] rows"):
        tx.run(concrete(function, indices), [indices])
    agree(lambda i: function(i, bad_indices_policy="IGNORE"), indices)

    def multiplied_out(b, op, indices, sizes):
        return b.reshape(b.tosa("reduce_sum", b.apply("mul", indices, [3, 1]), axis=1), (1, -1)), None

    monkeypatch.setattr(gathers, "_rows", multiplied_out)
    assert codes(tx.compare(concrete(function, indices), [indices])) == ["not-compared"]


def test_a_rounded_integer_is_itself():
    """TensorFlow's stock kernel for the raw op gives zeros."""
    agree(lambda x: tf.raw_ops.Round(x=x) + tf.raw_ops.Round(x=[1, 2]), i32([3, -7]), expected=i32([4, -5]))
