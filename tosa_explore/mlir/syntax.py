"""Reads MLIR's structure: ops with their operands, attributes, types and regions. It checks nothing else.

Every dialect spells its ops in its own way, and TOSA's way has changed often. So apart from functions there is no
grammar for any one op: an op is a name and then, in any order, values, attributes, regions and a signature.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..ir import Type
from .attributes import AttributeReader
from .dense import Dense
from .scanner import NAME, SyntaxFault

FUNCTIONS = ("func.func", "func", "builtin.func", "spirv.ARM.Graph", "spirv.func", "util.func")
_KNOWN = ("tosa.", "tf.", "tf_executor.", "spirv.Tosa.", "spirv.Constant", "func.", "return", "module")
_LONGEST_FOREIGN_LINE = 10_000
_UNDOTTED = ("module", "func", "return", "call", "constant")
_VALUE = re.compile(r"%[\w$.-]+(?:#\d{1,6})?", re.ASCII)
_RESULT = re.compile(r"(%[\w$.-]+)(?::(\d{1,4}))?", re.ASCII)
_LABEL = re.compile(r"\^[\w$.-]+", re.ASCII)
_ALIAS = re.compile(r"([#!][\w$.-]+)\s*=", re.ASCII)
_DICTIONARY = re.compile(r'\{\s*(?:\}|(?!return\b|tf_executor\.)(?:[\w$.]+|"[^"\n]*")\s*[=,}])', re.ASCII)
_SIGNATURE = re.compile(r"@[\w$.]+\(\s*%[\w$.-]+\s*:", re.ASCII)
_REGIONS = re.compile(r"\(\s*\{")
_LOCATION = re.compile(r"loc(?=\()")
_KEYED = re.compile(r"([A-Za-z_]\w*)(\s*=(?!\s*%)|\((?![%)])|(?=<))", re.ASCII)
_BARE_ATTRIBUTE = re.compile(r'(?:dense|dense_resource|opaque|sparse)\s*<|[-\d\["#]', re.ASCII)
_RESOURCE = re.compile(r'([\w$.-]+|"[^"\n]*")\s*:\s*(?="0x)', re.ASCII)
_MORE_ON_NEXT_LINE = (":", "->", ",", "<{", "{", "(", "attributes ")


@dataclass(eq=False)
class Block:
    arguments: list[tuple[str, Type, dict[str, Any]]] = field(default_factory=list)
    ops: list["RawOp"] = field(default_factory=list)


@dataclass(eq=False)
class RawOp:
    name: str
    line: int
    at: int
    results: list[list[str]] = field(default_factory=list)
    """The names by which each result can be read."""
    operands: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    regions: list[Block] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)
    result_types: list[Type] = field(default_factory=list)
    location: str = ""


class Parser(AttributeReader):
    def __init__(self, text: str, first_line: int = 1) -> None:
        super().__init__(text, first_line)
        self.locations: dict[str, str] = {}
        self.resources: dict[str, str] = {}

    def top_level(self) -> list[RawOp]:
        ops = []
        while not self.ended():
            if alias := self.match(_ALIAS):
                if self.match(_LOCATION):
                    self.locations[alias[1]] = self.bracketed()
                else:
                    self.aliases[alias[1]] = self.type() if alias[1][0] == "!" else self.attribute()
            elif self.take("{-#"):
                self._resources()
            else:
                ops.append(self.op())
        return ops

    def _resources(self) -> None:
        while not self.take("#-}"):
            if entry := self.match(_RESOURCE):
                self.resources[entry[1].strip('"')] = self.raw_string()
            elif self.ended():
                self.expected("'#-}'")
            elif self.sees('"'):
                self.raw_string()
            elif not self.match(NAME):
                self.at = self.next() + 1

    def op(self) -> RawOp:
        op = RawOp("", self.line(self.next()), self.next())
        while result := self.match(_RESULT):
            names = [[f"{result[1]}#{index}"] for index in range(int(result[2] or 1))]
            if names:
                names[0].append(result[1])  # the first of a group needs no number
            op.results += names
            if not self.take(","):
                self.need("=")
                break
        if quoted := self.sees('"'):
            op.name = self.string()
        elif (name := self.peek(NAME)) and ("." in name[0][:-1] or name[0] in _UNDOTTED):
            op.name, self.at = name[0], name.end()
        else:
            self.expected("an op")
        with self.nested():
            if not quoted and (op.name in FUNCTIONS or self.peek(_SIGNATURE)):
                self._function(op)
            elif quoted or op.name.startswith(_KNOWN) or not (op.results or self._depth > 1):
                self._tail(op)
            else:
                self._foreign_tail(op)
        if self.match(_LOCATION):
            op.location = self.bracketed()
        if not op.result_types and isinstance(value := op.attrs.get("value"), Dense):
            op.result_types = [value.type]
        if len(op.results) > len(op.result_types) and not op.name.startswith("tf_executor."):
            self.expected(f"':' and the type of each result of {op.name}")
        return op

    def _argument(self) -> tuple[str, Type, dict[str, Any]]:
        if name := self.match(_VALUE):
            self.need(":")
        type_, attrs = self.type(), self.dictionary() if self.sees("{") else {}
        if self.match(_LOCATION):
            self.bracketed()
        return name[0] if name else "", type_, attrs

    def _function(self, op: RawOp) -> None:
        self.match(NAME)
        op.attrs["sym_name"] = self.symbol()
        arguments = self.listed("(", ")", self._argument)
        results = []
        if self.take("->"):
            results = self.listed("(", ")", self._argument) if self.sees("(") else [("", self.type(), {})]
        op.attrs["function_type"] = {"results": [type_ for _, type_, _ in results]}
        op.attrs["arg_attrs"], op.attrs["res_attrs"] = (
            tuple(each[2] for each in side) for side in (arguments, results)
        )
        if self.take("attributes"):
            op.attrs |= self.dictionary()
        if self.sees("{"):
            op.regions = self._region()
            op.regions[0].arguments = op.regions[0].arguments or arguments

    def _region(self) -> list[Block]:
        self.need("{")
        blocks = [Block()]
        while not self.take("}"):
            if self.match(_LABEL):
                if blocks[-1].ops:
                    blocks.append(Block())
                blocks[-1].arguments = self.listed("(", ")", self._argument) if self.sees("(") else []
                self.need(":")
            elif self.ended():
                self.expected("'}'")
            else:
                blocks[-1].ops.append(self.op())
        return blocks

    def _tail(self, op: RawOp) -> None:
        depth, continued = 0, False
        while not (self.ended() or self.sees("}") or self.peek(_LOCATION)):
            if (self.on_new_line() and not (depth or continued or self.sees(*_MORE_ON_NEXT_LINE))) or self.sees("{-#"):
                break
            continued = False
            if value := self.match(_VALUE):
                names_an_argument = depth and self.sees("=")  # as a loop does
                if not names_an_argument:
                    op.operands.append(value[0])
            elif self.peek(_REGIONS):
                op.regions += [block for blocks in self.listed("(", ")", self._region) for block in blocks]
            elif self.take("("):
                depth += 1
            elif depth and self.take(")"):
                depth -= 1
            elif self.take(",") or self.take("="):
                continued = True
            elif self.take("<{"):
                self.at -= 1
                op.attrs |= self.dictionary()
                self.need(">")
            elif self.peek(_DICTIONARY):
                op.attrs |= self.dictionary()
            elif self.sees("{"):
                op.regions += self._region()
            elif self.sees(":", "->"):
                self._signature(op)
                if not depth and (self.on_new_line() or not self.sees("{", "attributes", "to ")):
                    break
            elif not self._named_part(op):
                break
        if depth:
            self.expected("')'")

    def _foreign_tail(self, op: RawOp) -> None:
        """Another dialect's own syntax may be anything. If it cannot be read, take what its line plainly shows."""
        start = self.at
        try:
            self._tail(op)
            if len(op.results) > len(op.result_types) and not isinstance(op.attrs.get("value"), Dense):
                self.expected("a type")
        except SyntaxFault:
            line = self.text[start : start + _LONGEST_FOREIGN_LINE].partition("\n")[0]
            if line.count("{") != line.count("}") or len(line) == _LONGEST_FOREIGN_LINE:
                raise
            op.operands, op.operand_types, op.regions = _VALUE.findall(line), [], []
            with suppress(SyntaxFault):
                op.result_types = Parser(re.split("->|:", re.sub(r"\{[^{}]*\}", "", line))[-1]).types()
            op.result_types = [*op.result_types, *[Type(None, "none")] * len(op.results)][: len(op.results)]
            self.at = start + len(line)

    def _signature(self, op: RawOp) -> None:
        types = self.types() if self.take(":") else []
        if self.take("->"):
            op.operand_types, op.result_types = types, self.types()
        elif op.results:
            op.operand_types, op.result_types = types[-1:] * len(op.operands), types[-1:] * len(op.results)
        else:
            op.operand_types = types

    def _named_part(self, op: RawOp) -> bool:
        """Reads an attribute or a keyword. Returns whether the op goes on."""
        if self.sees("@"):
            op.attrs.setdefault("callee", self.symbol())
        elif self.peek(_BARE_ATTRIBUTE):
            op.attrs["value"] = self.attribute()
        elif keyed := self.match(_KEYED):
            op.attrs[keyed[1]] = self.attribute()
            if keyed[2] == "(":
                while self.take(","):
                    self.attribute()
                self.need(")")
        elif word := self.match(NAME) or self.match(_LABEL):
            if word[0] == "wraps":
                op.regions = [Block(ops=[self.op()])]
                return False
        else:
            self.expected("an operand, an attribute or a type")
        return True
