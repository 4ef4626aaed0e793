"""Where these inputs show nothing: a check that no conversion could have failed is not a pass."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..frontends.model import Choices
from ..ir import Array, Diagnostic, Graph, Op, Value

OTHER_INPUTS = "Give inputs that suit the model."


def could_not_fail(op: Op, expected: Array, largest: float, is_output: bool, by_user: bool) -> Iterator[Diagnostic]:
    """`largest` is the largest finite size in the reference's result. `by_user` is for a user's rule."""
    if not expected.size:
        return
    reads_data = any(value.data is None for value in op.inputs)
    if not largest and (not np.isfinite(expected).any() if is_output else np.isnan(expected).all()):
        what = "output is all NaN or infinite" if is_output else "result is all NaN"
        text = f"On these inputs this {what}, so a wrong conversion could agree with it."
        yield Diagnostic.at(op, "not-finite", text, repair=OTHER_INPUTS)
    elif by_user and reads_data and expected.size > 1 and (expected == expected.flat[0]).all():
        text = f"On these inputs every element of this result is {expected.flat[0]}, so a wrong rule could agree."
        yield Diagnostic.at(op, "inconclusive", text, repair=OTHER_INPUTS)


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
        first_of_each_layer = {op.layer: op for op in reversed(self._passed_over)}
        return [Diagnostic.at(op, "branch-not-taken", text, severity="note") for op in first_of_each_layer.values()]
