"""MLIR and logs, pasted or in a file."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..errors import InputError
from ..ir import Diagnostic, Graph
from ..mlir import reader
from ..mlir.scanner import SyntaxFault
from . import logs, torch_dialect
from .custom_ops import with_custom_ops_named
from .logs import Hint
from .logs.cleaning import mentions
from .model import Model, suggestion
from .quoted_ops import Complaints, filled_in, needs_no_repair, nothing_to_repair


def is_text(source: str) -> bool:
    """Whether a string is pasted text and not a path."""
    return (
        "\n" in source
        or len(source) > 1000
        or not source.strip()
        or (bool(re.search(r'[%"{<]|: ', source)) and not os.path.exists(source))
    )


def _entry(found: Sequence[Model], wanted: str | None) -> Model:
    names = [each.function for each in found]
    if wanted is not None and wanted.removeprefix("@") not in names:
        raise InputError(f"There is no function named {wanted!r}.{suggestion(wanted, names)}")
    return found[names.index(name) if (name := (wanted or "main").removeprefix("@")) in names else 0]


def _is_torch(function: reader.Function) -> bool:
    dialects = {op.dialect for op in function.graph.ops}
    return "torch" in dialects and "tosa" not in dialects


def _model(function: reader.Function, name: str, text: str, complaints: Complaints) -> Model:
    graph, doubts = filled_in(function.graph, complaints) if function.fragment else (function.graph, [])
    graph = with_custom_ops_named(graph)
    findings = [*(each for each in function.diagnostics if not torch_dialect.is_misread(each)), *doubts]
    is_sound = not any(each.blocks for each in findings)
    if is_sound and (idle := nothing_to_repair(graph, function.graph, complaints, function.line)):
        findings.append(idle)
    return Model(
        name, graph, tuple(findings), text=text, function=function.name, fragment=function.fragment, line=function.line
    )


def _of_functions(
    found: Sequence[reader.Function], name: str, text: str, wanted: str | None, hints: tuple[Hint, ...] = ()
) -> Model:
    if not found:
        raise InputError(f"{name}, line 1, column 1: there is no function and no op.")
    complaints = Complaints(hints)
    models = [_model(each, name, text, complaints) for each in found]
    at_fault = [each for each in models if not needs_no_repair(each)]
    entry = _entry(models if wanted else at_fault or models, wanted)
    return replace(entry, others=() if wanted else tuple(each for each in models if each is not entry), hints=hints)


def _without_ops(finding: Diagnostic, name: str, text: str, hints: tuple[Hint, ...] = ()) -> Model:
    return Model(name, Graph((), (), ()), (finding,), text=text, hints=hints)


def _of_log(text: str, name: str, wanted: str | None, hints: tuple[Hint, ...]) -> Model:
    found = [each for each in logs.quoted(logs.without_commands(text)) if not _is_torch(each)]
    if found:
        return _of_functions(found, name, text, wanted, hints)
    why = "The log quotes no whole op, other than constants and PyTorch's, so there is nothing to check or to convert."
    return _without_ops(Diagnostic("no-op-quoted", why), name, text, hints)


def _of_mlir(text: str, name: str, wanted: str | None) -> Model:
    """Raises SyntaxFault for a text that is not MLIR from end to end."""
    torch = torch_dialect.as_a_whole(text)
    if torch and not any(each.line for each in logs.explanations(text)):
        return _without_ops(torch, name, text)
    return _of_functions(reader.read(logs.without_commands(text)), name, text, wanted)


def from_text(text: str, name: str, function: str | None) -> Model:
    fenced, text = mentions(text, "```"), logs.cleaned(text)
    with suppress(SyntaxFault):
        return _of_mlir(text, name, function)
    text = logs.without_prefixes(text)
    try:
        return _of_mlir(text, name, function)
    except SyntaxFault as fault:
        if hints := logs.explanations(text):
            return _of_log(text, name, function, hints)
        if fenced and (found := logs.quoted(logs.without_commands(text))):
            return _of_functions(found, name, text, function)
        raise InputError(f"{name}, {fault}") from None
