"""Lets users write rules of their own."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..errors import InputError
from ..legalizer import RULES, Rule
from ..legalizer.own_rules import checked
from ..legalizer.rule import Rewrite
from ..legalizer.rule import rule as library_rule


def rule(ops: str | Iterable[str], tolerance: float = 0) -> Callable[[Rewrite], Rule]:
    """Make a rule for `tx.legalize(..., rules=[...])` from a function of an op and a builder.

    `ops` names the ops that it converts, such as "Atan" or "tfl.custom.MyOp". If the rule approximates, `tolerance` is
    how far any element may be off, beyond rounding. The function's docstring is the lesson that the workbench shows.
    """
    if callable(ops) or not ops:
        raise InputError('Name the ops that the rule converts, as in @tx.rule("Atan").')
    if not 0 <= tolerance < math.inf:
        raise InputError(f"A rule's tolerance must be a finite number from 0 up, not {tolerance!r}.")

    def declare(rewrite: Rewrite) -> Rule:
        return replace(library_rule(ops, "own", early=True)(checked(rewrite)), tolerance=tolerance)

    return declare


def with_library_rules(own: Rule | Iterable[Rule]) -> tuple[Rule, ...]:
    """The user's rules come first."""
    rules = tuple(own) if isinstance(own, Iterable) else (own,)
    for each in rules:
        if not isinstance(each, Rule):
            raise InputError(f"`rules` takes functions that are decorated with @tx.rule, and not {each!r}.")
    return (*rules, *RULES)
