"""TFLite files, through Arm's converter, and the ops that it leaves behind while it reports success."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .. import reference
from ..dialects import as_current
from ..errors import InputError
from ..ir import Diagnostic, Op, Value, constant
from .graphdef import node_attrs
from .model import Model

_CONVERTER = "tosa-converter-for-tflite"
_ACTIVATIONS = {"NONE": None, "RELU": "tf.Relu", "RELU6": "tf.Relu6", "TANH": "tf.Tanh"}


def converted_text(path: Path, flatbuffer: bytes) -> str:
    program = shutil.which(_CONVERTER, path=Path(sys.executable).parent) or shutil.which(_CONVERTER)
    if not program:
        raise InputError(f"Reading {path.name} needs Arm's converter: {sys.executable} -m pip install {_CONVERTER}")
    command = [program, "--text", "--emit-debug-info"]  # on standard input, so that the text names no folder
    done = subprocess.run(command, input=flatbuffer, capture_output=True, check=False)
    if done.returncode or not done.stdout:
        reason = re.search(r"(?:error:|\[ERROR\]) (.{1,300})", done.stderr.decode(errors="replace"))
        raise InputError(
            f"Arm's converter cannot read {path} as a TFLite model: {reason[1] if reason else 'it crashed'}"
        )
    return done.stdout.decode(errors="replace")


def _flex(op: Op) -> Iterator[Op]:
    """A Flex op is a TensorFlow op, whose NodeDef is the second string of a flexbuffer."""
    from flatbuffers import flexbuffers
    from google.protobuf.message import DecodeError

    node = reference.tensorflow().compat.v1.NodeDef()
    try:
        packed = op.attrs["implementation_attrs"].encode(errors="surrogateescape")
        node.ParseFromString(bytes(flexbuffers.GetRoot(packed).AsVector[1].AsStringBytes))
    except (DecodeError, LookupError, TypeError, ValueError, AttributeError):
        return
    yield replace(op, name=f"tf.{node.op}", attrs=node_attrs(node, reference.op_def(node.op)))


def _transposed_conv3d(op: Op) -> Iterator[Op]:
    activation = _ACTIVATIONS.get(op.attrs.get("fused_activation_function", ""), "unknown")
    if activation == "unknown" or len(op.inputs) != 4 or len(op.outputs) != 1:
        return
    attrs = {
        "strides": (1, *(op.attrs.get(f"stride_{axis}", 1) for axis in "dhw"), 1),
        "dilations": (1, *(op.attrs.get(f"dilation_{axis}_factor", 1) for axis in "dhw"), 1),
        "padding": op.attrs.get("padding"),
    }
    tail: list[tuple[str, tuple[Value, ...]]] = []
    if op.inputs[3].dtype != "none":
        tail.append(("tf.BiasAdd", op.inputs[3:]))
    if activation:
        tail.append((activation, ()))
    results = [*(Value(op.output.type) for _ in tail), op.output]
    yield op.derived("tf.Conv3DBackpropInputV2", op.inputs[:3], results[:1], attrs)
    for (name, extra), x, result in zip(tail, results, results[1:]):
        yield op.derived(name, (x, *extra), [result])


def _shape_arithmetic(op: Op, shapes: set[Value]) -> Iterator[Op]:
    """A shape, and the slices and joins of it, as ops that TensorFlow folds once the batch is known."""
    if op.name == "tfl.shape":
        yield replace(op, name="tf.Shape")
    elif op.name == "tosa.slice" and shapes.intersection(op.inputs[:1]):
        cut = (constant(each.data, "i32") for each in op.inputs[1:] if each.data is not None)
        yield replace(op, name="tf.Slice", inputs=(op.inputs[0], *cut))
    elif op.name == "tosa.concat" and shapes.intersection(op.inputs):
        yield replace(op, name="tf.ConcatV2", inputs=(*op.inputs, constant(0, "i32")), attrs={})


def with_leftovers_named(model: Model) -> Model:
    """Restate what the converter left as the TensorFlow ops that they are, and report each."""
    ops: list[Op] = []
    findings = []
    shapes: set[Value] = set()
    for op in model.graph.ops:
        op = as_current(op)[-1] if op.name == "tosa.custom" else op
        custom = op.name == "tosa.custom" and op.attrs.get("domain_name") == "TFL"
        name = str(op.attrs.get("operator_name")) if custom else op.name
        restated = list(_flex(op)) if custom and name.startswith("Flex") else []
        restated += _transposed_conv3d(op) if op.name == "tfl.conv_3d_transpose" else ()
        if folded := list(_shape_arithmetic(op, shapes)):
            shapes.update(op.outputs)
        elif restated:
            text = f"The TFLite converter left {name} unconverted. It is read as {restated[0].name}."
            findings.append(Diagnostic("left-by-converter", text, None, op.layer, op.line, severity="note"))
        elif custom:
            text = f"The TFLite converter left the custom op {name} unconverted, and only TFLite knows what it does."
            findings.append(Diagnostic("left-by-converter", text, None, op.layer, op.line))
        if op.name != "tfl.no_value":
            ops += folded or restated or [op]
    if len(ops) == len(model.graph.ops) and not findings and not shapes:
        return model
    read = {value for op in ops for value in op.inputs}
    nothing = [op for op in model.graph.ops if op.name == "tfl.no_value" and read.intersection(op.outputs)]
    return replace(model, graph=replace(model.graph, ops=(*nothing, *ops)), diagnostics=(*model.diagnostics, *findings))
