"""Arm's validator and reference model, from the tosa-tools package."""

import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from needs import need

from tosa_explore.ir import Graph, Op, Type, Value, dtypes
from tosa_explore.mlir import module_lines


def tool(name):
    return Path(need(find_spec("tosa_tools"), "tosa-tools").submodule_search_locations[0]) / "bin" / name


def tosa_opt(text, extensions=(), profiles="pro_int,pro_fp", level="8k"):
    target = f"specification_version=1.0 profiles={profiles} level={level}"
    target += f" extensions={','.join(extensions)}" if extensions else ""
    command = [tool("tosa-opt"), f"--tosa-attach-target={target}", "--tosa-validate=strict-op-spec-alignment"]
    return subprocess.run([*command, "--emit-bytecode"], input=text.encode(), capture_output=True)


def validate(text, extensions=()):
    """Strict TOSA 1.0 validation at level 8K, with no extension but these. Returns the bytecode."""
    done = tosa_opt(text, extensions)
    assert done.returncode == 0, done.stderr.decode()[:2000]
    return done.stdout


def serialize(bytecode):
    return subprocess.run(
        [tool("tosa-translate"), "--serialize"], input=bytecode, capture_output=True, check=True
    ).stdout


def _with_f32_interface(graph):
    """The reference model's binding takes no bf16 arrays, so casts stand at the graph's boundary."""

    def outer(value):
        return Value(Type(value.shape, "f32")) if value.dtype == "bf16" else value

    inputs, outputs = tuple(map(outer, graph.inputs)), tuple(map(outer, graph.outputs))
    entry = [Op("tosa.cast", (a,), (b,)) for a, b in zip(inputs, graph.inputs) if a is not b]
    leave = [Op("tosa.cast", (a,), (b,)) for a, b in zip(graph.outputs, outputs) if a is not b]
    return Graph(inputs, (*entry, *graph.ops, *leave), outputs)


def run(graph, arrays, extensions=()):
    outer = _with_f32_interface(graph)
    flatbuffer = serialize(validate("".join(module_lines(outer)), extensions))
    from tosa_tools import tosa_reference_model as model

    fed = [np.ascontiguousarray(a, dtypes.to_numpy(v.dtype)).reshape(v.shape) for a, v in zip(arrays, outer.inputs)]
    raw, status = model.run(flatbuffer, fed, tosa_level="EIGHTK")
    assert status == model.GraphStatus.TOSA_VALID
    return [
        np.frombuffer(data, dtypes.to_numpy(wide.dtype)).reshape(value.shape).astype(dtypes.to_numpy(value.dtype))
        for data, wide, value in zip(raw, outer.outputs, graph.outputs)
    ]
