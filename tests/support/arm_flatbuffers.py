"""Arm's flatbuffers as MLIR. Arm's own translator will not write an illegal op."""

import json
import subprocess
import tempfile
from pathlib import Path

import arm
import numpy as np

TYPES = {"BOOL": "i1", "BF16": "bf16", "FP16": "f16", "FP32": "f32", "FP8E4M3": "f8E4M3FN", "FP8E5M2": "f8E5M2"}
TYPES |= {f"INT{bits}": f"i{bits}" for bits in (4, 8, 16, 32, 48, 64)}
ENUMS = {"nan_mode": "nan_mode", "mode": "resize_mode", "rounding_mode": "rounding_mode"}
UNDECLARED = "tensor<1xf32>"
"""For the names that the generator adds to a list of operands or results, to make it too long."""


class Inexpressible(Exception):
    """MLIR has no way to say it."""


def _tensor_type(tensor):
    if min(tensor.get("shape", []), default=0) < 0:
        raise Inexpressible("a negative size")
    return f"tensor<{'x'.join(map(str, [*tensor.get('shape', []), TYPES[tensor['type']]]))}>"


def _constant(tensor):
    data = np.uint8(tensor.get("data", []))
    if tensor["type"] == "INT4":
        data = np.stack([data & 15, data >> 4], -1).ravel()[: np.prod(tensor["shape"], dtype=int)]
    return f'dense<"0x{data.tobytes().hex()}"> : {_tensor_type(tensor)}'


def _limit(raw, dtype):
    width = {"i8": 1, "i16": 2, "f16": 2, "bf16": 2, "f32": 4}[dtype]
    bits = int.from_bytes(bytes(raw[:width]), "little", signed=dtype.startswith("i"))
    return f"{bits if dtype.startswith('i') else hex(bits)} : {dtype}"


def _attribute(key, value, result_type):
    if key in ENUMS:
        return f"#tosa.{ENUMS[key]}<{'NEAREST_NEIGHBOR' if value == 'NEAREST' else value}>"
    if key in ("min_val", "max_val"):
        return _limit(value, result_type.removeprefix("tensor<").rpartition("x")[2].removesuffix(">"))
    if isinstance(value, list):
        return f"array<{'i32' if key == 'perms' else 'i64'}{': ' if value else ''}{str(value)[1:-1]}>"
    if key == "axis":
        return f"{value} : i32"
    return TYPES.get(value) or json.dumps(value)


class _Block:
    def __init__(self, blocks, name):
        self.blocks, self.block, self.prefix = blocks, blocks[name], name
        self.tensors = {each["name"]: each for each in self.block.get("tensors", [])}
        self.shapes = {each["name"]: each for each in self.block.get("shapes", [])}
        self.types = {name: _tensor_type(each) for name, each in self.tensors.items()}
        self.types |= {name: f"!tosa.shape<{each['rank']}>" for name, each in self.shapes.items()}

    def names(self, names):
        return ", ".join(f"%{self.prefix}.{name}" for name in names)

    def typed(self, names):
        return ", ".join(self.types.get(name, UNDECLARED) for name in names)

    def arguments(self):
        read = (name for op in self.block["operators"] for name in op.get("inputs", []))
        names = [*self.block.get("inputs", []), *dict.fromkeys(name for name in read if name not in self.types)]
        return ", ".join(f"{self.names([name])}: {self.typed([name])}" for name in names)

    def attributes(self, op):
        if op["op"] == "CONST":
            return {"values": _constant(self.tensors[op["outputs"][0]])}
        if op["op"] == "CONST_SHAPE":
            numbers = np.uint8(self.shapes[op["outputs"][0]].get("data", [])).view(np.int64).tolist()
            return {"values": f"dense<{numbers or ''}> : tensor<{len(numbers)}xindex>"}
        data_type = self.typed(op.get("inputs", [])[:1] or op.get("outputs", [])[:1])
        given = {key: value for key, value in op.get("attribute", {}).items() if not key.endswith("_graph")}
        if op["op"] == "CAST":
            given.pop("input_unsigned", None)  # the schema has it for TOSA 1.1
        return {key: _attribute(key, value, data_type) for key, value in given.items()}

    def op(self, op):
        inputs, outputs = op.get("inputs", []), op.get("outputs", [])
        attrs = ", ".join(f"{key} = {value}" for key, value in self.attributes(op).items())
        called = [name for key, name in op.get("attribute", {}).items() if key.endswith("_graph")]
        regions = ", ".join(_Block(self.blocks, name).region() for name in called)
        types = f"({self.typed(inputs)}) -> ({self.typed(outputs)})"
        return (
            f'{self.names(outputs)}{" = " if outputs else ""}"tosa.{op["op"].lower()}"({self.names(inputs)})'
            f"{attrs and f' <{{{attrs}}}>'}{regions and f' ({regions})'} : {types}"
        )

    def body(self, end):
        """Constants come first, since a flatbuffer's ops need not stand in order."""
        ops = sorted(self.block["operators"], key=lambda op: not op["op"].startswith("CONST"))
        outputs = self.block.get("outputs", [])
        return "\n".join([*map(self.op, ops), f'"{end}"({self.names(outputs)}) : ({self.typed(outputs)}) -> ()'])

    def region(self):
        return f"{{\n^bb0({self.arguments()}):\n{self.body('tosa.yield')}\n}}"

    def function(self):
        results = self.typed(self.block.get("outputs", []))
        return f"func.func @main({self.arguments()}) -> ({results}) {{\n{self.body('func.return')}\n}}\n"


def _as_mlir(graph):
    blocks = {block["name"]: block for region in graph["regions"] for block in region["blocks"]}
    try:
        return _Block(blocks, "main").function()
    except Inexpressible:
        return None


def as_mlir(paths):
    """The text of each flatbuffer, or None if MLIR cannot express it."""
    texts = []
    for start in range(0, len(paths), 500):
        with tempfile.TemporaryDirectory() as folder:
            links = [Path(folder, f"{index}.tosa") for index, _ in enumerate(paths[start : start + 500])]
            for link, path in zip(links, paths[start:]):
                link.symlink_to(path)
            command = [arm.tool("flatc"), "--json", "--strict-json", "--raw-binary", "--defaults-json", "-o", folder]
            subprocess.run([*command, arm.tool("tosa.fbs"), "--", *links], check=True, capture_output=True)
            texts += [_as_mlir(json.loads(link.with_suffix(".json").read_text())) for link in links]
    return texts
