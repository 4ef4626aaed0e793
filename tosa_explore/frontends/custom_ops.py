"""TFLite's custom ops, as the ops that they are. A Flex op is a TensorFlow op that travels inside a TFLite model."""

import struct
from contextlib import suppress
from dataclasses import replace

from .. import reference
from ..dialects import as_current
from ..dialects.tfl.table import MEDIAPIPE_TRANSPOSED
from ..ir import Graph, Op
from ..reference.lite_schema import mediapipe_attrs
from .graphdef import node_attrs


def _flex(op: Op, options: bytes) -> Op:
    """Its NodeDef is the second string of a flexbuffer."""
    from flatbuffers import flexbuffers
    from google.protobuf.message import DecodeError

    node = reference.tensorflow().compat.v1.NodeDef()
    try:
        node.ParseFromString(bytes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes))
    except (DecodeError, LookupError, TypeError, ValueError, AttributeError):
        return op
    return replace(op, name=f"tf.{node.op}", attrs=node_attrs(node, reference.op_def(node.op)))


def named(op: Op, code: str, options: bytes) -> Op:
    """The op under the name that its custom code gives it."""
    op = replace(op, name=f"tfl.custom.{code}", attrs={})
    if op.kind == MEDIAPIPE_TRANSPOSED:
        with suppress(struct.error):
            return replace(op, attrs=mediapipe_attrs(options))
    return _flex(op, options) if code.startswith("Flex") else op


def _named_in_text(op: Op) -> Op:
    if op.name == "tfl.custom":
        options = b""
        with suppress(ValueError):
            options = bytes.fromhex(str(op.attrs.get("custom_option")).removeprefix("0x"))
        return named(op, str(op.attrs.get("custom_code")), options)
    if op.name == "tosa.custom" and (attrs := as_current(op)[-1].attrs).get("domain_name") == "TFL":
        options = str(attrs.get("implementation_attrs")).encode(errors="surrogateescape")
        return named(op, str(attrs.get("operator_name")), options)
    return op


def with_custom_ops_named(graph: Graph) -> Graph:
    """Text has them as `tfl.custom`, or as `tosa.custom` once another converter has passed them on."""
    return replace(graph, ops=tuple(map(_named_in_text, graph.ops)))
