"""Runs a graph's loops and conditionals as TensorFlow means them, with its own kernels for lists of tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import reference
from ..dialects import Trait, branch_taken, has, is_control_flow, row_of
from ..ir import Array, Graph, Op, outputs_of
from ..limits import MAX_PASSES
from ..reference.calls import call_raw


def _loop(op: Op, state: Sequence[Any]) -> Sequence[Any]:
    condition, body = op.regions
    for _ in range(MAX_PASSES + 1):
        if not outputs_of(condition, state, _results)[0]:
            return state
        state = outputs_of(body, state, _results)
    raise reference.Rejected("A loop does not end.")


def _results(op: Op, tensors: Sequence[Any]) -> Sequence[Any]:
    if has(op, Trait.LOOP):
        return _loop(op, tensors)
    if has(op, Trait.BRANCH):
        return outputs_of(op.regions[branch_taken(op, tensors[0])], tensors[1:], _results)
    if not row_of(op).pure and not (is_control_flow(op) and "TensorList" in op.kind):
        raise reference.Rejected(f"It has {op.kind}, which is never run.")
    if not is_control_flow(op) and all(value.type.static for value in (*op.inputs, *op.outputs)):
        return reference.evaluate(op, [np.asarray(each) for each in tensors])
    return call_raw(op, [reference.tensorflow().convert_to_tensor(each) for each in tensors])


def run_with_control_flow(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """Raises Rejected if TensorFlow cannot."""
    tf = reference.tensorflow()
    try:
        with tf.init_scope(), tf.device("/CPU:0"):
            return [np.asarray(each) for each in outputs_of(graph, inputs, _results)]
    except (tf.errors.OpError, ValueError, TypeError) as error:
        raise reference.Rejected(reference.plain_message(error)) from error
