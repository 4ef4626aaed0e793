"""Each constraint on the window ops, broken one at a time. Arm's tools must reject it for the same reason."""

import arm
import pytest

from tosa_explore.ir import Graph, Op, Type, Value, constant
from tosa_explore.mlir import module_lines
from tosa_explore.verifier import check_graph

POOL = {"kernel": (2, 2), "stride": (2, 2), "pad": (0, 0, 0, 0)}
CONV = {"dilation": (1, 1), "stride": (1, 1), "pad": (0, 0, 0, 0), "acc_type": "f32"}
LEGAL = {
    "max_pool2d": ([(1, 4, 6, 2)], (1, 2, 3, 2), POOL),
    "avg_pool2d": ([(1, 4, 6, 2)], (1, 2, 3, 2), POOL | {"acc_type": "f32"}),
    "conv2d": ([(1, 5, 6, 2), (4, 3, 3, 2), (4,)], (1, 3, 4, 4), CONV),
    "depthwise_conv2d": ([(1, 5, 6, 2), (3, 3, 2, 2), (4,)], (1, 3, 4, 4), CONV),
    "conv3d": (
        [(1, 4, 5, 6, 2), (4, 2, 3, 3, 2), (1,)],
        (1, 3, 3, 4, 4),
        CONV | {"dilation": (1, 1, 1), "stride": (1, 1, 1), "pad": (0,) * 6},
    ),
    "transpose_conv2d": (
        [(1, 4, 4, 2), (4, 3, 3, 2), (4,)],
        (1, 9, 9, 4),
        {"out_pad": (0, 0, 0, 0), "stride": (2, 2), "acc_type": "f32"},
    ),
}


def graph_of(kind, out=None, dtype="f32", zero_point=0, shapes=None, **changes):
    legal_shapes, legal_out, attrs = LEGAL[kind]
    inputs = tuple(Value(Type((shapes or {}).get(index, shape), dtype)) for index, shape in enumerate(legal_shapes))
    zeros = () if kind == "max_pool2d" else (constant([zero_point], dtype),) * 2
    op = Op(f"tosa.{kind}", inputs + zeros, (Value(Type(out or legal_out, dtype)),), attrs | changes)
    return Graph(inputs, (op,), op.outputs)


def arms_objection(graph, folder):
    """What tosa-opt has against a graph, or else what the reference model has."""
    text = "".join(list(module_lines(graph))[1:-1])
    return arm.objections([text], ())[0] or arm.reference_objection(text, folder)


@pytest.mark.parametrize("kind", LEGAL)
def test_legal(kind, tmp_path):
    assert check_graph(graph_of(kind)) == []
    assert arms_objection(graph_of(kind), tmp_path) is None


@pytest.mark.parametrize(
    ("kind", "changes", "code", "numbers", "arms_reason"),
    [
        ("max_pool2d", {"shapes": {0: (1, 4, 7, 2)}}, "remainder", "(7 + 0 + 0 - 2) / 2 leaves 1", "wholly divisible"),
        (
            "max_pool2d",
            {"pad": (2, 0, 0, 0), "out": (1, 3, 3, 2)},
            "pad-too-large",
            "kernel, 2; they are 2 and 0",
            "less than the height of the kernel",
        ),
        (
            "max_pool2d",
            {"out": (1, 2, 3, 3)},
            "dimension-mismatch",
            "input has 2 and the output has 3",
            "channel mismatch 2 != 3",
        ),
        ("max_pool2d", {"out": (2, 2, 3, 2)}, "dimension-mismatch", "batch", "batch mismatch 1 != 2"),
        ("max_pool2d", {"kernel": (6, 2)}, "window-too-large", "spans 6 cells", "calculated=0"),
        ("max_pool2d", {"stride": (0, 2)}, "not-positive", "[0, 2]", "stride values to be >= 1"),
        ("max_pool2d", {"dtype": "i32"}, "type", "(i32) -> i32", "did not align"),
        ("max_pool2d", {"shapes": {0: (4, 6, 2)}}, "rank", "rank 3", "must be 4D"),
        ("max_pool2d", {"stride": (9000, 2), "shapes": {0: (1, 9002, 6, 2)}}, "level", "9000", "MAX_STRIDE"),
        ("avg_pool2d", {"acc_type": "f16"}, "type", "accumulator f16", "accumulator type"),
        ("avg_pool2d", {"zero_point": 1}, "zero-point", "it is 1.0", "zero point must be zero"),
        ("avg_pool2d", {"out": (1, 2, 4, 2)}, "result-shape", "must be 3", "calculated=3, expected=4"),
        ("conv2d", {"stride": (1, 2), "out": (1, 3, 2, 4)}, "remainder", "(6 + 0 + 0 - 3) / 2", "wholly divisible"),
        ("conv2d", {"pad": (-1, 1, 0, 0)}, "negative-pad", "-1 and 1", "padding values to be >= 0"),
        ("conv2d", {"shapes": {1: (4, 3, 3, 5)}}, "dimension-mismatch", "weight has 5", "channel mismatch 5 != 2"),
        ("conv2d", {"shapes": {2: (3,)}}, "bias", "it has 3", "bias channels"),
        ("conv3d", {"dilation": (2, 1, 1)}, "result-shape", "depth must be 2", "calculated=2, expected=3"),
        (
            "depthwise_conv2d",
            {"out": (1, 3, 4, 2), "shapes": {2: (1,)}},
            "dimension-mismatch",
            "weight has 4",
            "channel mismatch 4 != 2",
        ),
        (
            "transpose_conv2d",
            {"out_pad": (0, 0, -3, -2), "out": (1, 9, 4, 4)},
            "crop-too-deep",
            "-3 and -2",
            "out_pad_left > -KW",
        ),
        ("transpose_conv2d", {"out_pad": (0, 1, 0, 0)}, "result-shape", "height must be 10", "expected OH =="),
    ],
)
def test_illegal(kind, changes, code, numbers, arms_reason, tmp_path):
    graph = graph_of(kind, **changes)
    found = check_graph(graph)
    assert {each.code for each in found} == {code}
    assert numbers in found[0].message
    assert arms_reason in arms_objection(graph, tmp_path)
