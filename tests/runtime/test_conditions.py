"""The runtime refuses just those values for which TOSA defines no result."""

import arm
import numpy as np
import pytest
import tensorflow as tf
from helpers import agree, concrete
from needs import DEVICE

import tosa_explore as tx
from tosa_explore.ir import Graph, Op, Type, Value, constant, dtypes
from tosa_explore.mlir import module_lines

MOST, LEAST = 2**31 - 1, -(2**31)


def zeros(dtype):
    return [constant([0], dtype)] * 2


def rescale(shift, dtype="i32", zero_point=0, multiplier=2**30):
    scale32 = dtype != "i48"
    constants = [constant([multiplier], "i32" if scale32 else "i16"), constant([shift], "i8")]
    constants += [constant([zero_point], dtype), constant([0], "i32")]
    flags = dict.fromkeys(("per_channel", "input_unsigned", "output_unsigned"), False)
    return "rescale", dtype, "i32", constants, {"scale32": scale32, "rounding_mode": "SINGLE_ROUND", **flags}


STEEP = constant(np.where(np.arange(513) > 256, 30000, -30000), "i16")
POINTWISE = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1), "acc_type": "i32"}
CASES = {
    "add": (("add", "i32", "i32", [], {}), [[MOST], [0]], [[MOST], [1]]),
    "add below": (("add", "i32", "i32", [], {}), [[LEAST], [MOST]], [[LEAST], [-1]]),
    "sub": (("sub", "i32", "i32", [], {}), [[-1], [LEAST]], [[0], [LEAST]]),
    "abs": (("abs", "i32", "i32", [], {}), [[LEAST + 1]], [[LEAST]]),
    "negate": (("negate", "i32", "i32", zeros("i32"), {}), [[LEAST + 1]], [[LEAST]]),
    "mul": (("mul", "i32", "i32", [constant([1], "i8")], {}), [[MOST], [2]], [[MOST], [3]]),
    "intdiv": (("intdiv", "i32", "i32", [], {}), [[LEAST], [1]], [[LEAST], [-1]]),
    "shift": (("logical_left_shift", "i8", "i8", [], {}), [[1], [7]], [[1], [8]]),
    "running sum": (("reduce_sum", "i32", "i32", [], {"axis": 0}), [[MOST, -5, 1]], [[MOST, 1, -5]]),
    "negative base": (("pow", "f32", "f32", [], {}), [[-0.0], [2]], [[-2], [2]]),
    "zero base": (("pow", "f32", "f32", [], {}), [[1e-40], [0]], [[0], [0]]),
    "infinite power": (("pow", "f32", "f32", [], {}), [[1], [1e30]], [[1], [np.inf]]),
    "slope": (("table", "i16", "i32", [STEEP], {}), [[128]], [[127]]),
    "rescale": (rescale(31), [[-(2**30), 2**30 - 1]], [[0, 2**30]]),
    "rescale of a byte": (rescale(8, "i8", 1), [[-127]], [[-128]]),
}
NOT_CHECKED_BY_ARM = {
    "bias": (
        ("conv2d", "i8", "i32", [constant([[[[1]]]], "i8"), constant([MOST], "i32"), *zeros("i8")], POINTWISE),
        [[[[[0]]]]],
        [[[[[1]]]]],
    ),
    "matmul": (
        ("matmul", "i8", "i32", [constant(np.full((1, 2**17, 1), -128), "i8"), *zeros("i8")], {}),
        [np.full((1, 1, 2**17), -127)],
        [np.full((1, 1, 2**17), -128)],
    ),
    "average": (
        (
            "avg_pool2d",
            "i16",
            "i16",
            zeros("i16"),
            {"pad": (0,) * 4, "stride": (1, 1), "kernel": (300, 300), "acc_type": "i32"},
        ),
        [np.full((1, 300, 300, 1), 23000)],
        [np.full((1, 300, 300, 1), 24000)],
    ),
    "rescale of 48 bits": (rescale(14, "i48", multiplier=2**14), [[MOST]], [[MOST + 1]]),
}


def built(form, operands):
    kind, dtype, result_type, constants, attrs = form
    arrays = [np.array(each, dtypes.to_numpy(dtype)) for each in operands]
    inputs = tuple(Value(Type(array.shape, dtype)) for array in arrays)
    shape = (1,) * arrays[0].ndim if kind in ("reduce_sum", "matmul", "avg_pool2d") else arrays[0].shape
    op = Op(f"tosa.{kind}", (*inputs, *constants), (Value(Type(shape, result_type)),), attrs)
    return Graph(inputs, (op,), op.outputs), arrays


@pytest.mark.parametrize("name", CASES | NOT_CHECKED_BY_ARM)
def test_a_run_stops_just_past_each_limit(name):
    form, good, bad = (CASES | NOT_CHECKED_BY_ARM)[name]
    (graph, good), (_, bad) = built(form, good), built(form, bad)
    result = tx.legalize("".join(module_lines(graph)))
    for _ in range(3):  # on a GPU, the later runs are replays
        tx.run(result, good, DEVICE)
        with pytest.raises(tx.ConversionError, match="TOSA defines no result"):
            tx.run(result, bad, DEVICE)


@pytest.mark.parametrize("name", CASES)
def test_arms_model_draws_the_same_line(name):
    form, good, bad = CASES[name]
    arm.run(*built(form, good), ["int16"])
    with pytest.raises(AssertionError, match="UNPREDICTABLE"):
        arm.run(*built(form, bad), ["int16"])


def test_the_comparison_fails_where_tensorflow_wraps_and_tosa_is_undefined():
    x = np.int32([MOST])
    check = tx.compare(concrete(lambda x: x + 1, x), x, device=DEVICE)
    assert not check.ok and "TOSA defines no result" in check.blockers[0].message


@pytest.mark.parametrize(
    "combine", [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: tf.reduce_sum(a), lambda a, b: tf.cumsum(a)]
)
def test_the_low_bits_of_a_64_bit_sum_need_no_overflow(combine):
    def hashed(x):
        wide = tf.cast(x, tf.int64)
        return tf.cast(combine(wide * 1103515245, wide * 214013077), tf.int32)

    agree(hashed, np.arange(-50, 50, dtype=np.int32) * 977)
