"""Tests from Arm's own generator. As a script, it runs every test that the generator has for the six window ops."""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import arm
import numpy as np

import tosa_explore as tx
from tosa_explore.dialects.tosa.target import EXTENSIONS
from tosa_explore.ir import dtypes

WINDOWS = ["max_pool2d", "avg_pool2d", "conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"]
AS_ARM_HOLDS = {"bfloat16": "V2", "float8_e4m3fn": "V1", "float8_e5m2": "uint8"}
TYPES = {"BOOL": "i1", "BF16": "bf16", "FP16": "f16", "FP32": "f32", "FP8E4M3": "f8E4M3FN", "FP8E5M2": "f8E5M2"}
TYPES |= {f"INT{bits}": f"i{bits}" for bits in (4, 8, 16, 32, 48)}


def _can_be_stated(path):
    """In MLIR, which has no negative sizes, and in TOSA 1.0, although the generator also makes later types."""
    description = json.loads(path.read_text())
    extensions = {
        name.removeprefix("tosa-ext-") for name in description["test_requirements"].get("extensions_required", [])
    }
    sizes = [size for shape in description["test_details"]["output_shapes"] for size in shape]
    return extensions <= set(EXTENSIONS) and min(sizes, default=0) >= 0


def generate(folder, ops, kind, *options):
    library = arm.tool("..") / "tosa_reference_model" / "libtosa_reference_generate_lib.so"
    command = [
        arm.script("tosa_verif_build_tests"),
        "-o",
        folder,
        "--filter",
        f"^({'|'.join(ops)})$",
        "--test-type",
        kind,
    ]
    command += ["--tosa-version", "1.0.2", "--seed", "1", "--generate-lib-path", library, "--tensor-dim-range", "1,12"]
    subprocess.run([*command, *options], check=True, capture_output=True)
    return sorted(path.parent for path in Path(folder).glob("*/*/desc.json") if _can_be_stated(path))


def op_of(test):
    return re.sub(r"_[\dx]+$", "", test.parent.name)  # a convolution's folder ends in its kernel


def as_mlir(test):
    """A test as MLIR, from its flatbuffer. Arm's own translator will not write an illegal op."""
    command = [arm.tool("flatc"), "--json", "--strict-json", "--raw-binary", "--defaults-json", "-o", test]
    subprocess.run([*command, arm.tool("tosa.fbs"), "--", test / "test.tosa"], check=True, capture_output=True)
    [block] = json.loads((test / "test.json").read_text())["regions"][0]["blocks"]
    tensors = {each["name"]: each for each in block["tensors"]}
    types = {
        name: f"tensor<{'x'.join(map(str, [*each['shape'], TYPES[each['type']]]))}>" for name, each in tensors.items()
    }
    *constants, op = block["operators"]
    lines = []
    for [name] in (each["outputs"] for each in constants):
        data = np.uint8(tensors[name]["data"])
        if tensors[name]["type"] == "INT4":
            data = np.stack([data & 15, data >> 4], -1).ravel()[: np.prod(tensors[name]["shape"], dtype=int)]
        lines.append(
            f'%{name} = "tosa.const"() <{{values = dense<"0x{data.tobytes().hex()}"> : {types[name]}}}> : () -> {types[name]}'
        )
    spell = {
        list: lambda items: f"array<i64: {str(items)[1:-1]}>",
        bool: json.dumps,
        str: lambda word: TYPES.get(word, word),
    }
    attrs = ", ".join(f"{key} = {spell[type(value)](value)}" for key, value in op["attribute"].items())

    def listed(names, form):
        return ", ".join(form.format(name, types.get(name, "tensor<1xf32>")) for name in names)

    results = op["outputs"]
    lines.append(
        f'{listed(results, "%{}")}{" = " if results else ""}"tosa.{op["op"].lower()}"({listed(op["inputs"], "%{}")}) <{{{attrs}}}>'
        f" : ({listed(op['inputs'], '{1}')}) -> ({listed(results, '{1}')})"
    )
    unknown = [name for name in op["inputs"] if name not in types]
    head = f"func.func @main({listed(block['inputs'] + unknown, '%{}: {}')}) -> ({listed(results, '{1}')}) {{"
    return "\n".join(
        [head, *lines, f"return {listed(results, '%{}')}{' : ' if results else ''}{listed(results, '{1}')}", "}"]
    )


def translated(test):
    """A legal test as today's MLIR, in the spelling of Arm's translator."""
    command = [arm.tool("tosa-translate"), "--deserialize", test / "test.tosa"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


REASONS = {
    "ConvBiasShapeMismatch": {"bias"},
    "ConvOutputShapeMismatch": {"result-shape", "empty-tensor"},
    "PoolingOutputShapeMismatch": {"result-shape"},
    "ConvOutputShapeNonInteger": {"remainder"},
    "PoolingOutputShapeNonInteger": {"remainder"},
    "PadLargerEqualKernel": {"pad-too-large", "crop-too-deep"},
    "BatchMismatch": {"result-shape"},
    "FFTInputShapeMismatch": {"dimension-mismatch"},
    "FFTOutputShapeMismatch": {"result-shape"},
    "KernelNotPowerOfTwo": {"power-of-two"},
    "PadSmallerZero": {"negative-pad"},
    "WrongRank": {"rank"},
    **{f"{name}SmallerOne": {"not-positive"} for name in ("Dilation", "Kernel", "Stride")},
    **{f"{name}ZeroPointNotZero": {"zero-point"} for name in ("Input", "Output", "Weight")},
    **{f"Wrong{name}List": {"operand-count"} for name in ("Input", "Output")},
}


def is_flagged(test):
    """Whether we reject an ERROR_IF test, and for its reason."""
    reason = json.loads((test / "desc.json").read_text())["test_details"]["ERRORIF"]
    return bool(REASONS[reason] & {each.code for each in tx.verify(as_mlir(test)).diagnostics})


def complies(test, text):
    """Whether Arm's checker accepts our output: integers bit for bit, floats within the specification's bounds."""
    from tosa_tools.checker.verifier import VerifierLibrary

    description = json.loads((test / "desc.json").read_text())
    result = tx.legalize(text)
    assert result.ok and tx.verify(text).ok, result
    inputs = []
    for value, name in zip(result.graph.inputs, description["ifm_file"], strict=True):
        raw, dtype = (test / name).read_bytes(), dtypes.to_numpy(value.dtype)
        inputs.append(np.frombuffer(raw[len(raw) - value.size * dtype.itemsize :], dtype).reshape(value.shape))
    results = tx.run(result, inputs, device="cpu")
    compliance = description["meta"].get("compliance")
    exact = results[0].dtype.kind in "ib" and not dtypes.is_float(result.graph.inputs[0].dtype if inputs else "i8")
    command = [arm.tool("tosa_reference_model"), "--test_desc", test / "desc.json"]
    subprocess.run(command if exact else [*command, "--precise_mode=1"], check=True, capture_output=True)
    checker = VerifierLibrary(arm.tool("..") / "tosa_reference_model" / "libtosa_reference_verify_lib.so")

    def accepted(ours, name, file):
        if exact:
            return (test / file).read_bytes().endswith(ours.tobytes())
        bounds = test / f"bounds_{file}"
        held = np.array(ours).view(AS_ARM_HOLDS.get(ours.dtype.name, ours.dtype))
        return checker.verify_data(
            name, compliance, held, np.load(test / file), np.load(bounds) if bounds.exists() else None
        )

    return all(accepted(*each) for each in zip(results, description["ofm_name"], description["ofm_file"], strict=True))


if __name__ == "__main__":
    for op in sys.argv[1:] or WINDOWS:
        for kind, check in (("negative", is_flagged), ("positive", lambda test: complies(test, as_mlir(test)))):
            with tempfile.TemporaryDirectory() as folder:
                outcomes = {test.name: check(test) for test in generate(folder, [op], kind)}
            print(
                op,
                kind,
                dict(Counter(outcomes.values())),
                *[name for name in outcomes if not outcomes[name]][:9],
                flush=True,
            )
