"""A cursor over MLIR text, and the errors that name its line and column."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

from ..errors import InputError
from ..limits import MAX_NESTING

_T = TypeVar("_T")
_BLANK = re.compile(r"(?:\s+|//[^\n]*)*+")
_REST_OF_STRING = re.compile(r'((?:[^"\\\n]++|\\.)*+)"', re.DOTALL)
_BRACKET = re.compile(r'->|["<>()\[\]{}]')
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)", re.DOTALL)
NAME = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)


class SyntaxFault(InputError):
    """Text that is not MLIR. The message gives the line and column."""

    line: int | None = None


def line_end(text: str, at: int) -> int:
    end = text.find("\n", at)
    return len(text) if end < 0 else end


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if len(escape[1]) == 2:
        return bytes.fromhex(escape[1].decode())
    return {b"n": b"\n", b"t": b"\t"}.get(escape[1], escape[1])


class Scanner:
    def __init__(self, text: str, first_line: int = 1) -> None:
        self.text, self.at = text, 0
        self.enclosing: list[str] = []
        """What the cursor is inside, outermost first: the names of ops, and brackets."""
        self._start = self._counted = (0, first_line)

    def line(self, at: int) -> int:
        """The number of the line at a position. It counts on from the last position that was asked for."""
        start, line = self._counted if at >= self._counted[0] else self._start
        self._counted = (at, line + self.text.count("\n", start, at))
        return self._counted[1]

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        at = self.next() if at is None else at
        column = at - self.text.rfind("\n", 0, at)
        fault = SyntaxFault(f"line {self.line(at)}, column {column}: {problem}.")
        fault.line = self.line(at)
        raise fault

    def expected(self, what: str) -> NoReturn:
        found = self.text[self.next() : self.next() + 20].partition("\n")[0]
        self.fail(f"expected {what}, but {f'found {found!r}' if found else 'the text ends'}")

    def next(self) -> int:
        """Where the next token starts. The cursor stays put, so that a line break before that token can be seen."""
        return _BLANK.match(self.text, self.at).end()  # type: ignore[union-attr]

    def on_new_line(self) -> bool:
        return self.text.find("\n", self.at, self.next()) >= 0

    def sees(self, *tokens: str) -> bool:
        return self.text.startswith(tokens, self.next())

    def ended(self) -> bool:
        return self.next() == len(self.text)

    def take(self, token: str) -> bool:
        start = self.next()
        if found := self.text.startswith(token, start):
            self.at = start + len(token)
        return found

    def need(self, token: str) -> None:
        if not self.take(token):
            self.expected(repr(token))

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.next())

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self.peek(pattern):
            self.at = found.end()
        return found

    def expect(self, pattern: re.Pattern[str], what: str) -> str:
        return (self.match(pattern) or self.expected(what))[0]

    def raw_string(self) -> str:
        """A quoted string with its escapes left in. Weights are huge strings, so no pattern walks a plain one."""
        self.need('"')
        end = self.text.find('"', self.at)
        body = self.text[self.at : end]
        if end < 0 or "\\" in body or "\n" in body:
            rest = _REST_OF_STRING.match(self.text, self.at)
            body = rest[1] if rest else self.fail("this string has no closing quote", self.at - 1)
        self.at += len(body) + 1
        return body

    def string(self) -> str:
        """Bytes that are not UTF-8 survive as surrogates, for attributes that hold binary data."""
        return _ESCAPE.sub(_unescaped, self.raw_string().encode(errors="replace")).decode(errors="surrogateescape")

    def bracketed(self) -> str:
        """Skip the balanced brackets that come next, and return what they hold."""
        start, depth = self.next(), 0
        self.at = start
        while found := _BRACKET.search(self.text, self.at):
            self.at = found.end()
            if found[0] == '"':
                self.at -= 1
                self.raw_string()
            elif found[0] in "<([{":
                depth += 1
            elif found[0] != "->":
                depth -= 1
                if depth <= 0:
                    return self.text[start + 1 : found.start()]
        self.fail("this bracket is never closed", start)

    @contextmanager
    def nested(self, name: str) -> Iterator[None]:
        if len(self.enclosing) >= MAX_NESTING:
            self.fail(f"brackets nest more than {MAX_NESTING} deep")
        self.enclosing.append(name)
        try:
            yield
        finally:
            self.enclosing.pop()

    def listed(self, opening: str, closing: str, item: Callable[[], _T]) -> list[_T]:
        self.need(opening)
        items: list[_T] = []
        with self.nested(opening):
            while not self.take(closing):
                if items and not self.take(","):
                    self.expected(f"',' or {closing!r}")
                items.append(item())
        return items
