"""TFLite files, through Arm's converter, and the ops that it leaves behind while it reports success."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .. import oracle
from ..errors import InputError
from ..ir import Diagnostic, Op, Value
from .graphdef import node_attrs
from .model import Model

_CONVERTER = "tosa-converter-for-tflite"
_ACTIVATIONS = {"NONE": None, "RELU": "tf.Relu", "RELU6": "tf.Relu6", "TANH": "tf.Tanh"}


def converted_text(path: Path) -> str:
    program = shutil.which(_CONVERTER, path=Path(sys.executable).parent) or shutil.which(_CONVERTER)
    if not program:
        raise InputError(f"Reading {path.name} needs Arm's converter: pip install {_CONVERTER}")
    done = subprocess.run([program, "--text", "--emit-debug-info", path.resolve()], capture_output=True, check=False)
    if done.returncode or not done.stdout:
        reason = next(filter(None, done.stderr.decode(errors="replace").splitlines()), "it gave no reason")
        raise InputError(f"Arm's converter cannot read {path} as a TFLite model: {reason[:300]}")
    return done.stdout.decode(errors="replace")


def _flex(op: Op) -> Iterator[Op]:
    """A Flex op is a TensorFlow op, whose NodeDef is the second string of a flexbuffer."""
    from flatbuffers import flexbuffers
    from google.protobuf.message import DecodeError

    node = oracle.tensorflow().compat.v1.NodeDef()
    try:
        packed = op.attrs["implementation_attrs"].encode(errors="surrogateescape")
        node.ParseFromString(bytes(flexbuffers.GetRoot(packed).AsVector[1].AsStringBytes))
    except (DecodeError, LookupError, TypeError, ValueError, AttributeError):
        return
    yield replace(op, name=f"tf.{node.op}", attrs=node_attrs(node, oracle.op_def(node.op)))


def _transposed_conv3d(op: Op) -> Iterator[Op]:
    activation = _ACTIVATIONS.get(op.attrs.get("fused_activation_function", ""), "unknown")
    if activation == "unknown" or len(op.inputs) != 4 or len(op.outputs) != 1:
        return
    attrs = {
        "strides": (1, *(op.attrs.get(f"stride_{axis}", 1) for axis in "dhw"), 1),
        "dilations": (1, *(op.attrs.get(f"dilation_{axis}_factor", 1) for axis in "dhw"), 1),
        "padding": op.attrs.get("padding"),
    }
    tail: list[tuple[str, tuple[Value, ...]]] = [("tf.BiasAdd", op.inputs[3:])] * (op.inputs[3].dtype != "none")
    tail += [(activation, ())] if activation else []
    results = [*(Value(op.output.type) for _ in tail), op.output]
    yield Op("tf.Conv3DBackpropInputV2", op.inputs[:3], (results[0],), attrs, op.layer, op.line)
    for (name, extra), x, result in zip(tail, results, results[1:]):
        yield Op(name, (x, *extra), (result,), {}, op.layer, op.line)


def with_leftovers_named(model: Model) -> Model:
    """Restate what the converter left as the TensorFlow ops that they are, and report each."""
    ops: list[Op] = []
    findings = []
    for op in model.graph.ops:
        custom = op.name == "tosa.custom" and op.attrs.get("domain_name") == "TFL"
        name = str(op.attrs.get("operator_name")) if custom else op.name
        restated = list(_flex(op)) if custom and name.startswith("Flex") else []
        restated += _transposed_conv3d(op) if op.name == "tfl.conv_3d_transpose" else ()
        if restated:
            text = f"The TFLite converter left {name} unconverted. It is read as {restated[0].name}."
            findings.append(Diagnostic("left-by-converter", text, None, op.layer, op.line, severity="note"))
        elif custom:
            text = f"The TFLite converter left the custom op {name} unconverted, and only TFLite knows what it does."
            findings.append(Diagnostic("left-by-converter", text, None, op.layer, op.line))
        ops += restated or [op] * (op.name != "tfl.no_value")
    if len(ops) == len(model.graph.ops) and not findings:
        return model
    read = {value for op in ops for value in op.inputs}
    nothing = [op for op in model.graph.ops if op.name == "tfl.no_value" and read.intersection(op.outputs)]
    return replace(model, graph=replace(model.graph, ops=(*nothing, *ops)), diagnostics=(*model.diagnostics, *findings))
