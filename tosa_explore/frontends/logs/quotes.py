"""Finds the ops and functions that a log quotes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...ir import Diagnostic
from ...mlir.reader import Function, fragment, functions
from ...mlir.scanner import SyntaxFault
from ...mlir.syntax import FUNCTIONS, Parser, RawOp
from .described_ops import with_described_ops_quoted

OP_START = re.compile(
    r'%[\w$.-]{1,99}(?::\d+)?(?:, %[\w$.-]{1,99}(?::\d+)?){0,9} = (?=["a-z])|"\w{1,30}\.[\w.]{1,99}"\('
    r"|\b(?:func\.func|spirv\.ARM\.Graph) (?=@|private|public)|\b(?:func\.)?return %"
)
LONGEST_PREFIX = 200
DIAGNOSTIC = r"\b(?:error|note): "
_ONLY_A_PREFIX = re.compile(rf"[ \t]*\n\s*(?!.*{DIAGNOSTIC}).{{0,{LONGEST_PREFIX}}}")
_NEARBY_QUOTES = 8
_LONGEST_MESSAGE = 300
_ECHO = re.compile(r".*\n[ \t]*\^~*[ \t]*$", re.MULTILINE)  # a tool repeats one line, which may be part of an op
_FILLER = re.compile(r"(?:\s+|//.*|\^bb.*)*+")


def _repeats(op: RawOp, before: RawOp, text: str) -> bool:
    """A tool that prints an op in its message shows the op's source line below that."""
    lead = text[max(before.at - _LONGEST_MESSAGE, 0) : before.at].rpartition("\n")[2]
    return op.name == before.name and bool(re.search(DIAGNOSTIC, lead))


def _runs(parser: Parser) -> Iterator[tuple[list[RawOp], SyntaxFault | None]]:
    """The ops that can be read, with those on consecutive lines together, and any fault in a line that they touch."""
    text, at, end = parser.text, 0, 0
    run: list[RawOp] = []
    fault = None
    in_broken_function = None
    while start := OP_START.search(text, at):
        parser.at, at = start.start(), start.end()
        follows = any(between.fullmatch(text, end, start.start()) for between in (_FILLER, _ONLY_A_PREFIX))
        try:
            op = parser.op()
        except SyntaxFault as error:
            if _ECHO.match(text, at):
                continue
            if run:
                yield run, fault or (error if follows else None)
            if start[0].startswith(FUNCTIONS):
                in_broken_function = error
            run, fault, end = [], error, text.find("\n", at) % (len(text) + 1)
            at += 1  # past the quote of its name, which could start an op too
            continue
        if run and (not follows or op.name in FUNCTIONS or run[-1].name in FUNCTIONS or _repeats(op, run[-1], text)):
            yield run, fault
            run, fault = [], None
        run.append(op)
        fault = (fault if follows else None) or in_broken_function
        if op.name in FUNCTIONS or op.name.endswith("return"):
            in_broken_function = None
        at = end = parser.at
    if run:
        yield run, fault


def _attributes_agree(first: Function, second: Function) -> bool:
    """Whether no attribute differs between two quotes of the same ops. One spelling may leave out its defaults."""
    return all(
        str(one.attrs[key]) == str(other.attrs[key])
        for one, other in zip(first.graph.ops, second.graph.ops)
        for key in one.attrs.keys() & other.attrs.keys()
    )


def quoted(text: str) -> list[Function]:
    """The functions and ops that a log quotes. A tool may quote an op twice, close together. The later counts."""
    parser = Parser(with_described_ops_quoted(text))
    found: list[Function] = []
    places: dict[object, list[int]] = {}  # in `found`, by the ops' names and types
    for run, fault in _runs(parser):
        try:
            read = functions(parser, run) if run[0].name in FUNCTIONS else [fragment(parser, run)]
        except SyntaxFault:
            continue
        for function in read:
            if fault and function.fragment:
                why = f"Only some of the ops here can be read, so they are not the whole model. At {fault}"
                function = replace(function, diagnostics=(Diagnostic("unreadable", why, line=fault.line),))
            if function.graph.ops:
                key = tuple((op.name, *(v.type for v in (*op.inputs, *op.outputs))) for op in function.graph.ops)
                alike = places.setdefault(key, [])
                earlier = next((at for at in alike[-_NEARBY_QUOTES:] if _attributes_agree(found[at], function)), None)
                if earlier is None:
                    alike.append(len(found))
                    found.append(function)
                else:
                    found[earlier] = function
    return found
