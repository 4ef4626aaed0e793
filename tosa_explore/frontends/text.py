"""MLIR and logs, pasted or in a file."""

import os
import re
from dataclasses import replace

from ..dialects import Operand, constant_operands
from ..errors import InputError
from ..ir import Diagnostic, Graph, Op, Value, constant, dtypes
from ..mlir import reader
from ..mlir.scanner import SyntaxFault
from . import logs
from .custom_ops import with_custom_ops_named
from .model import Model, suggestion


def is_text(source: str) -> bool:
    """Whether a string is pasted text and not a path."""
    return (
        "\n" in source
        or len(source) > 1000
        or not source.strip()
        or (bool(re.search(r'[%"{<]|: ', source)) and not os.path.exists(source))
    )


def _certain(op: Op, index: int) -> Value | None:
    """The one value that an operand which the fragment does not show can have, if there is only one."""
    value, role = op.inputs[index], constant_operands(op).get(index)
    if role is Operand.RESULT_SHAPE and op.output.type.static and value.dtype == "index":
        return constant(list(op.output.shape), "index")
    if value.type.dims != (1,) or not dtypes.is_numeric(value.dtype):
        return None
    no_shift = role is Operand.SHIFT and op.inputs[0].dtype != "i32"
    no_zero_point = role is Operand.ZERO_POINT and value.dtype not in ("i8", "index")
    return constant([0], value.dtype) if no_shift or no_zero_point else None


def _filled_in(graph: Graph) -> Graph:
    free = set(graph.inputs)
    known = {
        value: certain
        for op in graph.ops
        for index, value in enumerate(op.inputs)
        if op.outputs and value in free and (certain := _certain(op, index))
    }
    inputs = tuple(value for value in graph.inputs if value not in known)
    return replace(graph, inputs=inputs).with_ops(graph.ops, lambda value: known.get(value, value))


def _entry(found: list[reader.Function], wanted: str | None) -> reader.Function:
    names = [function.name for function in found]
    if wanted is not None and wanted.removeprefix("@") not in names:
        raise InputError(f"There is no function named {wanted!r}.{suggestion(wanted, names)}")
    return found[names.index(name) if (name := (wanted or "main").removeprefix("@")) in names else 0]


def _read_or_search(text: str, name: str, fenced: bool) -> tuple[list[reader.Function], list[Diagnostic]]:
    """The functions in a text that may be a log, and what its messages mean."""
    try:
        return reader.read(text), []
    except SyntaxFault as fault:
        is_log = logs.looks_like_a_log(text)
        found = logs.quoted(text) if is_log or fenced else []
        if not is_log and not found:
            raise InputError(f"{name}, {fault}") from None
        return found, logs.explanations(text) if is_log else []


def from_text(text: str, name: str, function: str | None) -> Model:
    fenced, text = "```" in text, logs.cleaned(text)
    try:
        found, hints = reader.read(text), list[Diagnostic]()
    except SyntaxFault:
        text = logs.without_prefixes(text)
        found, hints = _read_or_search(text, name, fenced)
    if not found and not hints:
        raise InputError(f"{name}, line 1, column 1: there is no function and no op.")
    if not found:
        none = Diagnostic("no-op-quoted", "The log quotes no whole op, so there is nothing to check or to convert.")
        return Model(name, Graph((), (), ()), (none,), text=text, hints=tuple(hints))

    def model(each: reader.Function) -> Model:
        graph = with_custom_ops_named(_filled_in(each.graph) if each.fragment else each.graph)
        return Model(
            name, graph, each.diagnostics, text=text, function=each.name, fragment=each.fragment, line=each.line
        )

    entry = _entry(found, function)
    others = () if function else tuple(model(each) for each in found if each is not entry)
    return replace(model(entry), others=others, hints=tuple(hints))
