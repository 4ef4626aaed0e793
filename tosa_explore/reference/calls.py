"""Calls an op in TensorFlow, and asks for its result types."""

import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from ..ir import Array, Op, Type, TypeName
from .library import op_def, plain_message, tensorflow, tf_dtype


class Rejected(Exception):
    """TensorFlow cannot or must not run this op. The message says why."""


@cache
def _renamed(kind: str) -> dict[str, str]:
    """Python's names for the few arguments that it does not call as the op's definition does, such as `axis`."""
    definition = op_def(kind)
    parameters = inspect.signature(getattr(tensorflow().raw_ops, kind)).parameters
    own = [arg.name for arg in definition.input_arg] + [
        attr.name for attr in definition.attr if attr.type == "list(int)"
    ]
    known = {*own, *(attr.name for attr in definition.attr)}
    return dict(
        zip((name for name in own if name not in parameters), (name for name in parameters if name not in known))
    )


class _Argument(NamedTuple):
    name: str
    type_attr: str
    number_attr: str
    type_list_attr: str


class _Definition(NamedTuple):
    input_arg: list[_Argument]
    output_arg: list[_Argument]
    attr_names: list[str]


@cache
def _definition(kind: str) -> _Definition:
    """A plain copy, because reading a protocol buffer takes longer than a small op runs."""
    definition = op_def(kind)
    inputs, outputs = (
        [_Argument(arg.name, arg.type_attr, arg.number_attr, arg.type_list_attr) for arg in args]
        for args in (definition.input_arg, definition.output_arg)
    )
    return _Definition(inputs, outputs, [attr.name for attr in definition.attr])


def call_raw(op: Op, tensors: Sequence[Any]) -> list[Any]:
    """Call the raw op. Attributes that follow from the operands or the results are not stored, so derive them."""
    tf, definition = tensorflow(), _definition(op.kind)
    arguments: dict[str, Any] = {}
    implied = set()
    lists = sum(1 for arg in definition.input_arg if arg.number_attr or arg.type_list_attr)
    length = (len(tensors) - len(definition.input_arg) + lists) // max(lists, 1)
    rest = list(tensors)
    for arg in definition.input_arg:
        if arg.number_attr or arg.type_list_attr:
            arguments[arg.name], rest = rest[:length], rest[length:]
        else:
            arguments[arg.name], *rest = rest
        implied |= {arg.type_attr, arg.number_attr, arg.type_list_attr}
    for name in definition.attr_names:
        if name in op.attrs and name not in implied:
            value = op.attrs[name]
            arguments[name] = tf_dtype(value) if isinstance(value, TypeName) else value
    for arg, value in zip(definition.output_arg, op.outputs):
        if arg.type_attr and arg.type_attr not in implied:
            arguments[arg.type_attr] = tf_dtype(value.dtype)
        if arg.number_attr and arg.number_attr not in implied:
            arguments[arg.number_attr] = len(op.outputs)
    renamed = _renamed(op.kind)
    results = getattr(tf.raw_ops, op.kind)(**{renamed.get(name, name): each for name, each in arguments.items()})
    return list(results) if isinstance(results, list | tuple) else [results]


def infer(op: Op, known: Sequence[Array | None]) -> list[Type]:
    """The result types by TensorFlow's shape functions, given the inputs whose values are `known`. Runs nothing."""
    tf = tensorflow()
    if op_def(op.kind) is None or not hasattr(tf.raw_ops, op.kind):
        raise Rejected("TensorFlow does not know this op.")
    try:
        with tf.Graph().as_default():
            tensors = [
                tf.raw_ops.Placeholder(dtype=tf_dtype(value.dtype), shape=value.type.dims)
                if data is None
                else tf.constant(data)
                for value, data in zip(op.inputs, known)
            ]
            shapes = [result.shape for result in call_raw(op, tensors)]
    except (ValueError, TypeError, OverflowError, tf.errors.OpError) as error:
        raise Rejected(plain_message(error)) from error
    dims = [None if shape.rank is None else tuple(shape.as_list()) for shape in shapes]
    return [Type(shape, value.dtype) for shape, value in zip(dims, op.outputs)]
