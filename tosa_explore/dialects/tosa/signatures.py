"""Reads the notation in which a row lists the element types that its op takes.

A line such as "T T -> i1 : i32 FLOAT" gives the operands' types, the results' types, and after the colon the types
that T stands for. S is a shape operand. "in f32" after the results names the accumulator. Each type needs its usual
profile or extension, unless "@" names another, as in "i16@int16", or several, as in "f8E5M2@fp8e5m2+bf16".
"""

from collections.abc import Iterable
from typing import NamedTuple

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
    """Every combination of types that the lines allow, with what it needs."""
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
