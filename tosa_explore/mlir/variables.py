"""TOSA's variables. Ops refer to them by name, so the reader holds each use against the declaration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ..ir import Diagnostic, Type
from .attributes import AttributeReader
from .dense import Dense
from .scanner import SyntaxFault
from .syntax import FUNCTIONS, RawOp, all_ops

DECLARATION, _READ, _WRITE = "tosa.variable", "tosa.variable_read", "tosa.variable_write"
_CURRENT_NAMES = {name: name for name in (DECLARATION, _READ, _WRITE)}
_CURRENT_NAMES |= {"tosa.variable.read": _READ, "tosa.variable.write": _WRITE}


def is_on_a_variable(raw: RawOp) -> bool:
    return raw.name in _CURRENT_NAMES


def _name(raw: RawOp) -> str | None:
    found = (raw.attrs.get(key) for key in ("sym_name", "name", "callee"))
    return next((each for each in found if isinstance(each, str)), None)


def _initial_value(declaration: RawOp) -> Dense | None:
    value = declaration.attrs.get("initial_value", declaration.attrs.get("value"))
    return value if isinstance(value, Dense) else None


class Variables:
    def __init__(self, text: str, everything: Sequence[RawOp] = ()) -> None:
        """`everything` is every op of a whole module. A part of one may use variables that it does not show."""
        self._text, self._is_whole = text, bool(everything)
        self._declarations = {_name(op): op for op in reversed(everything) if op.name == DECLARATION}
        writes = defaultdict(list)
        for op in everything:
            if _CURRENT_NAMES.get(op.name) == _WRITE:
                writes[_name(op)].append(op.at)
        self._written = {name: (places[0], places[-1]) for name, places in writes.items()}
        """Where the first and the last write of each variable stand in the text."""
        self._in_functions: set[RawOp] = set()
        self._too_early: set[RawOp] = set()
        for function in everything if self._declarations else ():
            if function.name in FUNCTIONS and function.regions:
                self._survey(function)

    def _survey(self, function: RawOp) -> None:
        """A read that always runs is too early if every write of its variable is later in the same function."""
        inside = list(all_ops([function]))
        self._in_functions.update(inside)
        for op in function.regions[0].ops:
            if _CURRENT_NAMES.get(op.name) == _READ and (writes := self._written.get(_name(op))):
                first, last = writes
                if op.at < first and last <= inside[-1].at:
                    self._too_early.add(op)

    def _declared_type(self, raw: RawOp) -> Type:
        shape, dtype = raw.attrs.get("var_shape"), str(raw.attrs.get("type"))
        if isinstance(shape, Dense) and shape.data is not None and shape.data.size <= 64:
            return Type(tuple(None if size < 0 else int(size) for size in shape.data.flat), dtype)
        if "type" in raw.in_braces:  # it once held the whole type
            reader = AttributeReader(self._text)
            reader.at = raw.in_braces["type"]
            with suppress(SyntaxFault):
                return reader.type()
        return next(iter((*raw.result_types, *raw.operand_types)), Type(None, "none"))

    def normalized(self, raw: RawOp) -> RawOp:
        """The op as its row has it, whatever its spelling. A declaration gives the variable's type as its result."""
        results = [self._declared_type(raw)] if raw.name == DECLARATION else raw.result_types
        return replace(raw, name=_CURRENT_NAMES[raw.name], attrs={"name": _name(raw)}, result_types=results)

    def is_old(self, raw: RawOp) -> bool:
        """Today a variable is a symbol of the module."""
        if raw.name == DECLARATION:
            return raw in self._in_functions or "name" in raw.attrs
        return raw.name != _CURRENT_NAMES[raw.name]

    def findings(self, raw: RawOp) -> Iterator[Diagnostic]:
        name, kind = _name(raw), _CURRENT_NAMES[raw.name]
        declaration = self._declarations.setdefault(name, raw) if kind == DECLARATION else self._declarations.get(name)
        if declaration is None:
            if self._is_whole and name is not None:
                yield Diagnostic("undefined-value", f"No tosa.variable declares @{name}.", line=raw.line)
            return
        if kind == DECLARATION and declaration is not raw:
            yield Diagnostic("redefined-value", f"The variable @{name} is declared twice.", line=raw.line)
            return
        declared, initial = self._declared_type(declaration), _initial_value(declaration)
        uses = {
            DECLARATION: ("its initial value is", [initial.type] if initial else []),
            _READ: ("it is read as", raw.result_types),
            _WRITE: ("it is written with", raw.operand_types),
        }
        how, types = uses[kind]
        for type_ in types:
            if type_.dtype != declared.dtype or not declared.admits(type_.dims):
                text = f"The variable @{name} is {declared}, but {how} {type_}."
                yield Diagnostic("type-conflict", text, line=raw.line)
        if kind == _READ and self._is_whole and not initial and (name not in self._written or raw in self._too_early):
            text = f"The variable @{name} has no initial value, and is read before anything writes it."
            yield Diagnostic("undefined-value", text, line=raw.line, repair="Give it an initial value.")
