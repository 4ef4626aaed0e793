"""What a TOSA op's row says, beyond what every row does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ...ir import Dims, Op, Value
from ..rows import Row
from .checks import Checks
from .upgrades import Upgrade

Needs = tuple[str, ...]
"""Profiles and extensions, all of which are needed. "any" is met by either profile."""

_USUAL = {
    "i1": "any",
    "i4": "int4",
    "i8": "pro_int",
    "i16": "pro_int",
    "i32": "pro_int",
    "i48": "int16",
    "f16": "pro_fp",
    "f32": "pro_fp",
    "bf16": "bf16",
    "f8E4M3FN": "fp8e4m3",
    "f8E5M2": "fp8e5m2",
}
ELEMENT_TYPES = frozenset(_USUAL)
_GROUPS = {"FLOAT": "f16 f32 bf16", "FP8": "f8E4M3FN f8E5M2", "INT": "i8 i16 i32"}


class Signature(NamedTuple):
    operands: tuple[str, ...]
    results: tuple[str, ...]
    accumulator: str | None


def _spelled_out(words: str, dtype: str) -> tuple[str, ...]:
    return tuple({"T": dtype, "S": "index"}.get(word, word) for word in words.split())


def expand(lines: Iterable[str]) -> dict[Signature, Needs]:
    """Every combination of types that the lines allow, with what it needs.

    A line such as "T T -> i1 : i32 FLOAT" gives the operands' types, the results' types, and after the colon the types
    that T stands for. S is a shape operand. "in f32" after the results names the accumulator. Each type needs its usual
    profile or extension, unless "@" names another, as in "i16@int16", or several, as in "f8E5M2@fp8e5m2+bf16".
    """
    found = {}
    for line in lines:
        pattern, choices = line.split(" : ")
        operands, _, right = pattern.partition("->")
        results, _, accumulator = right.partition(" in ")
        for choice in " ".join(_GROUPS.get(word, word) for word in choices.split()).split():
            dtype, _, needs = choice.partition("@")
            summed_in = _spelled_out(accumulator, dtype)[0] if accumulator else None
            signature = Signature(_spelled_out(operands, dtype), _spelled_out(results, dtype), summed_in)
            found[signature] = tuple((needs or _USUAL[dtype]).split("+"))
    return found


class Operand(Enum):
    """What an operand is for. All but the first two are normally constants, and come after the data."""

    DATA = auto()
    LIST = auto()
    """Any number of data operands of one type."""
    SHAPE = auto()
    RESULT_SHAPE = auto()
    """A shape operand that must equal the result's shape."""
    ZERO_POINT = auto()
    """It must be 0, unless its type is i8."""
    SHIFT = auto()
    """An i8 that must be 0, unless the data is i32."""
    PARAMETER = auto()
    """Any other small tensor, such as a table or the value to pad with."""


ShapeRule = Callable[[Checks], Sequence[Dims | None]]
"""Records the op's constraints, and returns the shape that each of its results must have."""


@dataclass(frozen=True, kw_only=True)
class _AnyTosaRow(Row):
    attributes: tuple[str, ...] = ()
    extension: str = ""
    """An extension that it needs whatever its types are."""
    upgrade: Upgrade | None = None
    """Rewrites the forms that the op had before TOSA 1.0."""
    formerly: Mapping[str, Upgrade] = field(default_factory=dict)
    """The ops from before TOSA 1.0 that became this one, each with its rewrite."""


@dataclass(frozen=True, kw_only=True)
class TosaRow(_AnyTosaRow):
    """The row of an op that has set operands and types."""

    operands: tuple[Operand, ...]
    types: Sequence[str]
    """Lines in the notation that `expand` reads."""
    shapes: ShapeRule
    typed_like_data: tuple[str, ...] = ()
    """The attributes that are numbers of the same type as its data."""
    newer_types: Sequence[str] = ()
    """The lines that TOSA 1.1 adds with the element types of 1.0."""
    disputed_types: Sequence[str] = ()
    """The lines that the specification of TOSA 1.0 has, but that tosa-opt takes only as 1.1."""
    spirv_types: Sequence[str] = ()
    """SPIR-V TOSA's lines, if they differ."""
    main_operand: int = 0
    """The operand whose type is the type of the op's data."""

    @cached_property
    def signatures(self) -> dict[Signature, Needs]:
        return expand(self.types)

    @cached_property
    def spirv_signatures(self) -> dict[Signature, Needs]:
        return expand(self.spirv_types or self.types)

    @cached_property
    def constant_operands(self) -> dict[int, Operand]:
        """The operands that are not data, by their places."""
        return {index: each for index, each in enumerate(self.operands) if each not in (Operand.DATA, Operand.LIST)}

    @property
    def result_count(self) -> int:
        return len(next(iter(self.signatures)).results)

    @property
    def takes_a_list(self) -> bool:
        return self.operands == (Operand.LIST,)

    def data(self, op: Op) -> tuple[Value, ...]:
        return op.inputs if self.takes_a_list else op.inputs[: self.operands.count(Operand.DATA)]


@dataclass(frozen=True, kw_only=True)
class ControlRow(_AnyTosaRow):
    """The row of a conditional or a loop, which takes and gives any tensors."""

    shapes: ShapeRule


class UncheckedRow(_AnyTosaRow):
    """The row of an op whose meaning TOSA 1.0 leaves to others, so that it is neither checked nor run here.

    It must have all of its attributes, as strings.
    """
