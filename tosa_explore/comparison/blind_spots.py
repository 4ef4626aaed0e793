"""Where these inputs show nothing: a check that no conversion could have failed is not a pass."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..frontends.model import Choices
from ..ir import Array, Diagnostic, Graph, Op, Value

_OTHER_INPUTS = "Give inputs that suit the model."


def without_numbers(op: Op, expected: Array, largest: float, is_output: bool) -> Iterator[Diagnostic]:
    """`largest` is the largest finite size in the reference's result. A guard may well leave NaN inside a model."""
    if largest or not expected.size:
        return
    if is_output and not np.isfinite(expected).any():
        text = "On these inputs this output is all NaN or infinite, so a wrong conversion could agree with it."
        yield Diagnostic.at(op, "not-finite", text, repair=_OTHER_INPUTS)
    elif np.isnan(expected).all():
        text = "On these inputs this result is all NaN, so its agreement says little."
        yield Diagnostic.at(op, "not-finite", text, repair=_OTHER_INPUTS, severity="note")


class OwnRules:
    """Each kind of op that a user's rule converts must give two different numbers, or a wrong rule could agree."""

    def __init__(self) -> None:
        self._first_uses: dict[str, Op] = {}
        self._shown: set[str] = set()

    def observe(self, op: Op, result: Array) -> None:
        self._first_uses.setdefault(op.name, op)
        if op.name not in self._shown:
            finite = result[np.isfinite(result)]
            has_no_choice = result.size <= 1 or all(value.data is not None for value in op.inputs)
            if (finite != finite[:1]).any() or (has_no_choice and finite.size == result.size):
                self._shown.add(op.name)

    def findings(self) -> list[Diagnostic]:
        text = "On these inputs no {} gives two different finite numbers, so a wrong rule for it could agree."
        unshown = (op for name, op in self._first_uses.items() if name not in self._shown)
        return [Diagnostic.at(op, "inconclusive", text.format(op.kind), repair=_OTHER_INPUTS) for op in unshown]


def where_not_finite(bound: Array | None, expected: Array, got: Array, operands: Iterable[Array]) -> Array:
    """The bound in a branch that is not taken. The source never meets the infinities and NaN that arise there."""
    excused = ~np.isfinite(expected)
    if not all(np.isfinite(each).all() for each in operands):
        excused = excused | ~np.isfinite(got)
    return np.where(excused, np.float32(np.inf), np.float32(0) if bound is None else bound)


class Branches:
    """Follows which branches of the source's conditionals are taken, as the reference runs all of them."""

    def __init__(self, source: Graph, choices: Mapping[object, Choices]) -> None:
        self._choices = {op.identity: choices[op.identity] for op in source.ops if op.identity in choices}
        self.conditions = dict.fromkeys(condition for each in self._choices.values() for condition, _ in each)
        self._truths: dict[Value, bool] = {}
        self._passed_over: dict[Op, None] = {}

    def observe(self, values: Sequence[Value], arrays: Sequence[Array]) -> None:
        self._truths |= {value: bool(array) for value, array in zip(values, arrays) if value in self.conditions}

    def is_passed_over(self, op: Op) -> bool:
        """Whether the source itself would not run the op on these inputs."""
        if any(
            self._truths.get(condition, wanted) != wanted for condition, wanted in self._choices.get(op.identity, ())
        ):
            self._passed_over[op] = None
        return op in self._passed_over

    def notes(self) -> list[Diagnostic]:
        text = "These inputs do not take this branch, so it was checked only in part, on values that it never meets."
        first_of_each_layer = {op.location: op for op in reversed(self._passed_over)}
        return [Diagnostic.at(op, "branch-not-taken", text, severity="note") for op in first_of_each_layer.values()]
