"""Counts the terms that go into each element of a sum. Its error bound grows with that number."""

import math

from ..ir import Op, Value
from .windows import WindowForm, read_window


def of_window(form: WindowForm, op: Op) -> int:
    window = read_window(form, op)
    if form.kind in ("avg", "depthwise"):
        return math.prod(window.each("kernel"))
    channels = op.output.shape[1 if window.channels_first else -1]
    return op.inputs[1].size // channels + 1  # the last term is the bias


def of_reduction(op: Op) -> int:
    return op.inputs[0].size // max(op.output.size, 1)


def along_axis(op: Op) -> int:
    x, axis = op.inputs
    return max(x.shape) if axis.data is None else x.shape[int(axis.data)]


def transposes_left(matmul: Op) -> bool:
    return bool(matmul.attrs.get("transpose_a") or matmul.attrs.get("adj_x"))


def of_matmul(op: Op) -> int:
    return op.inputs[0].shape[-2 if transposes_left(op) else -1]


def of_dense_layer(op: Op) -> int:
    return op.inputs[1].shape[-1] + 1  # the last term is the bias


def of_operands(op: Op) -> int:
    return len(op.inputs)


def of_pool_gradient(op: Op) -> int:
    return int(math.prod(op.attrs["ksize"]))


def of_lite_pool(op: Op) -> int:
    return int(op.attrs["filter_height"] * op.attrs["filter_width"])


def of_scatter(op: Op) -> int:
    return math.prod(op.inputs[0].shape[:-1])


def _labelled(term: str, x: Value) -> list[str]:
    """One label for each axis. Those that an ellipsis stands for are numbered from the last, as broadcasting does."""
    head, dots, tail = term.partition("...")
    return [*head, *map(str, range(x.rank - len(head + tail), 0, -1) if dots else ()), *tail]


def einsum_labels(op: Op) -> tuple[list[list[str]], list[str]]:
    """The labels of each operand's axes, and those of the result's."""
    terms, _, wanted = op.attrs["equation"].replace(" ", "").partition("->")
    return [_labelled(term, x) for term, x in zip(terms.split(","), op.inputs)], _labelled(wanted, op.output)


def of_einsum(op: Op) -> int:
    labels, result = einsum_labels(op)
    sizes = {label: size for own, x in zip(labels, op.inputs) for label, size in zip(own, x.shape)}
    return math.prod(size for label, size in sizes.items() if label not in result)
