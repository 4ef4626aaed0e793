"""TOSA flatbuffers and MLIR bytecode. The programs of Arm's tosa-tools translate them to and from MLIR's text."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

from ..dialects import is_elided_constant, with_inner_ops
from ..dialects.tosa.target import Target
from ..errors import ConversionError, InputError
from ..files import is_tosa_flatbuffer
from ..ir import Graph, Op, Value
from .writer import module_lines

_BYTECODE = b"ML\xefR"
_PRINTING = ("--mlir-print-op-generic", "--mlir-print-debuginfo")
_UNCHECKED = ("--allow-unregistered-dialect", "--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=false")
"""Illegal ops are let through, so that our own verifier can explain them."""
_OUR_NAME_KEY, _ARMS_NAME_KEY = 'tosa_explore.name = "', 'tosa.tensor_name = "'
_INNER_NAME = re.compile(r"(layer|TosaInput|TosaOutput)_\d+")
"""What the serializer calls the tensors that have no name. It does not check that such a name is free."""
_LOCATION_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_QUOTED_LAYER = re.compile(r'"loc\(\\22((?:[^"\\]|\\\\)*)\\22\)"')
_LEAST_SECONDS, _BYTES_A_SECOND = 20, 200_000
"""The programs loop for ever on some damaged files. They are many times quicker than this on a sound one."""


class _Refused(Exception):
    """A program of tosa-tools could not do its work. The message is its reason."""


def _program(name: str, purpose: str) -> Path:
    package = find_spec("tosa_tools")
    if package is None or not package.submodule_search_locations:
        raise InputError(
            f"{purpose} needs Arm's tosa-tools, which the `tosa` extra has. "
            f"Install it with: {sys.executable} -m pip install tosa-tools"
        )
    return Path(package.submodule_search_locations[0], "bin", name)


def _run(name: str, options: Sequence[str], content: bytes, purpose: str) -> bytes:
    """What a program makes of `content`. `purpose` begins the sentence that says how to install it."""
    command = [str(_program(name, purpose)), *options, "input", "-o", "output"]
    seconds = _LEAST_SECONDS + len(content) / _BYTES_A_SECOND
    with tempfile.TemporaryDirectory() as folder:  # the programs print their warnings among their output
        Path(folder, "input").write_bytes(content)
        try:
            done = subprocess.run(command, cwd=folder, input=b"", capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            raise _Refused(f"it had not finished after {seconds:.0f} seconds") from None
        if done.returncode:
            reason = re.search(r"(?:error|ERROR): (.{1,300})", (done.stderr + done.stdout).decode(errors="replace"))
            raise _Refused(reason[1].strip().rstrip(".") if reason else "it stopped without giving a reason")
        return Path(folder, "output").read_bytes()


def is_binary(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a TOSA flatbuffer or MLIR bytecode."""
    return is_tosa_flatbuffer(head) or head.startswith(_BYTECODE)


def _layer_alone(alias: re.Match[str]) -> str:
    """A flatbuffer holds an op's location as a string, which comes back quoted once more. Only a name is a layer."""
    if quoted := _QUOTED_LAYER.match(alias[2]):
        return f'{alias[1]} = loc("{quoted[1]}")'.replace("\\\\", "\\")
    return f"{alias[1]} = loc(unknown)"


def to_text(content: bytes, name: str) -> str:
    """The MLIR in a flatbuffer or in bytecode."""
    if is_tosa_flatbuffer(content):
        kind, program, options = "a TOSA flatbuffer", "tosa-translate", ["--deserialize", *_PRINTING]
    else:
        kind, program, options = "MLIR bytecode", "tosa-opt", [*_UNCHECKED, *_PRINTING]
    try:
        printed = _run(program, options, content, f"{name} is {kind}, and reading it")
    except _Refused as error:
        raise InputError(f"{name} is {kind} that Arm's {program} cannot read: {error}.") from error
    text = printed.decode(errors="replace").replace(_ARMS_NAME_KEY, _OUR_NAME_KEY)
    return _LOCATION_ALIAS.sub(_layer_alone, text) if is_tosa_flatbuffer(content) else text


def _with_outputs_of_their_own(graph: Graph) -> Graph:
    """A flatbuffer's tensor has one name, so an output that is also an input or another output becomes a copy."""
    ops, outputs = list(graph.ops), list[Value]()
    for value in graph.outputs:
        if value.data is not None or value in graph.inputs or value in outputs:  # equal constants are written once
            ops.append(Op("tosa.identity", (value,), (Value(value.type),)))
            value = ops[-1].output
        outputs.append(value)
    return replace(graph, ops=tuple(ops), outputs=tuple(outputs))


def _free_names(wanted: Collection[str]) -> Iterator[str]:
    """Each name as it is, or with underscores after it if another tensor could have it."""
    given: set[str] = set()
    for name in wanted:
        free = name
        while free in given or _INNER_NAME.fullmatch(free) or (free != name and free in wanted):
            free += "_"
        given.add(free)
        yield free


def _with_distinct_names(graph: Graph) -> Graph:
    """A flatbuffer's ops refer to tensors by name, so two tensors of one name would be taken for one."""
    input_names = [value.name or f"input_{index}" for index, value in enumerate(graph.inputs)]
    labelled = enumerate(zip_longest(graph.outputs, graph.output_names))
    output_names = [name or f"output_{index}" for index, (_, name) in labelled]
    names = _free_names([*input_names, *output_names])
    renamed = {value: Value(value.type, next(names)) for value in graph.inputs}
    return replace(graph.with_ops(graph.ops, lambda value: renamed.get(value, value)), output_names=tuple(names))


def to_flatbuffer(graph: Graph, target: Target) -> bytes:
    """A graph of legal TOSA, as a flatbuffer of TOSA 1.0."""
    if any(map(is_elided_constant, with_inner_ops(graph.ops))):
        raise ConversionError("A .tosa file must hold every constant, and the source leaves the contents of one out.")
    lines = module_lines(_with_distinct_names(_with_outputs_of_their_own(graph)))
    text = b"".join(line.replace(_OUR_NAME_KEY, _ARMS_NAME_KEY).encode() for line in lines)
    settings = f"specification_version=1.0 profiles={','.join(target.profiles)} level={target.level}"
    if target.extensions:
        settings += f" extensions={','.join(target.extensions)}"
    purpose = "Writing a .tosa file"
    try:
        bytecode = _run("tosa-opt", (f"--tosa-attach-target={settings}", "--emit-bytecode"), text, purpose)
        return _run("tosa-translate", ("--serialize", "--retain-graph-input-output-names"), bytecode, purpose)
    except _Refused as error:
        raise ConversionError(f"Arm's tosa-tools cannot write this graph as a flatbuffer: {error}.") from error
