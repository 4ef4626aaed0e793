"""Splits a log into its errors."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_ERROR = (
    r"error(?: opening \w+ file)?:|Error(?: AT \S{1,300} \S{1,99})?:|Exception:|Error$"
    r"|ERROR(?:[:\]]| AT |_IF)|FATAL|fatal:|\(\) fails AT "
    r"|Assertion .{1,2000} failed|Assertion failed|Check failed|UNREACHABLE executed|terminate called"
    r"|Segmentation fault|Aborted \(core|PLEASE submit a bug report|Please report issues to"
    r"|INVALID_ARGUMENT;|NOT_FOUND;|UNIMPLEMENTED;|RESOURCE_EXHAUSTED;|INTERNAL;|Unknown command line argument"
)
_MAY_BE_AN_ERROR = (
    r"' op |failed (?:to legalize|with the following)|Failed to (?:compile|allocate|load)|unregistered dialect"
    r"|Placing on CPU|not supported on the NPU|Negative dimension|Computed output size|Dynamic shapes|Can't identify"
)
_SURELY, _PERHAPS = re.compile(_ERROR, re.MULTILINE), re.compile(f"{_ERROR}|{_MAY_BE_AN_ERROR}", re.MULTILINE)
_NO_MESSAGE = re.compile(r"""[ \t]*(?://|\$ |%|"\w+\.[\w.]+"\(|raise |except |print\(|#\d+ +0x)""")
"""A comment, a command, an op, or a line of a traceback."""
_INTRODUCTION = re.compile(r"[^:]*error:[ \t]*")
"""A person's words that lead up to an error."""
_START_OF_MESSAGE = re.compile(r"(?:^[ \t]*|[:\]] )error: ")
_BARE_EXCEPTION = re.compile(r"[ \t]*[\w.]*(?:Error|Exception):[ \t]*")
_NEXT_LINE = re.compile(r"\s*(.*)")
_END_OF_LOCATION = re.compile(r'[)"\d]: |^unknown: ')
_OP_NAME = re.compile(r"'([a-z_]\w*\.[\w.]+)' op\b|\b(?:op|operation) '([a-z_]\w*\.[\w.]+)'")
_LONGEST_MESSAGE = 500


class Entry(NamedTuple):
    """A line of a log that tells of an error, or may."""

    at: int
    line: int
    message: str
    """Without the location that a compiler puts first."""
    op_name: str
    surely_an_error: bool
    """If not, it counts only when its message is a known one."""


def _message(line: str) -> str:
    message = _START_OF_MESSAGE.split(line, maxsplit=1)[-1]
    if message.startswith(("loc(", '"', "callsite(", "unknown: ")):
        message = _END_OF_LOCATION.split(message, maxsplit=1)[-1]
    return message.strip()[:_LONGEST_MESSAGE]


def entries(text: str) -> Iterator[Entry]:
    start, end, number = 0, 0, 1
    while mark := _PERHAPS.search(text, end):
        counted, start = start, text.rfind("\n", 0, mark.start()) + 1
        number += text.count("\n", counted, start)
        rest = _NEXT_LINE.match(text, mark.start())
        assert rest
        line, end = text[start : rest.end()], rest.end()
        if _NO_MESSAGE.match(line) or _INTRODUCTION.fullmatch(line) or "note: " in text[start : mark.start()]:
            continue
        if _BARE_EXCEPTION.fullmatch(line) and (below := _NEXT_LINE.match(text, end)):
            if _SURELY.search(below[1]):
                continue
            line, end = f"{line.rstrip()} {below[1]}", below.end()
        message = _message(line)
        named = _OP_NAME.search(message)
        yield Entry(start, number, message, (named[1] or named[2]) if named else "", bool(_SURELY.search(line)))
