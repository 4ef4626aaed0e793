"""Lets users write rules of their own."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from .. import reference
from ..dialects import declare_pure
from ..errors import InputError
from ..ir import Op, Value
from ..legalizer import RULES, Rule
from ..legalizer.builder import Builder
from ..legalizer.rule import Rewrite
from ..legalizer.rule import rule as library_rule


def _checked(rewrite: Rewrite) -> Rewrite:
    @functools.wraps(rewrite)
    def checked(op: Op, b: Builder) -> Value | Sequence[Value] | None:
        answer = rewrite(op, b)
        values = answer if isinstance(answer, list | tuple) else [answer]
        if answer is not None and not all(isinstance(value, Value) for value in values):
            raise InputError(f"The rule {rewrite.__name__} must return values from the builder, or None: {answer!r}.")
        return answer

    return checked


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
        made = library_rule(ops, "own", early=True)(_checked(rewrite))
        for name in made.ops:
            definition = reference.op_def(name.removeprefix("tf.")) if name.startswith("tf.") else None
            if definition is not None and not definition.is_stateful:
                declare_pure(name)  # so that the comparison may run it
        return replace(made, tolerance=tolerance)

    return declare


def with_library_rules(own: Rule | Iterable[Rule]) -> tuple[Rule, ...]:
    """The user's rules come first."""
    rules = tuple(own) if isinstance(own, Iterable) else (own,)
    for each in rules:
        if not isinstance(each, Rule):
            raise InputError(f"`rules` takes functions that are decorated with @tx.rule, and not {each!r}.")
    return (*rules, *RULES)
