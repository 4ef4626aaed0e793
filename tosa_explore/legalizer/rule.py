"""What a rule is: a named function whose docstring is the lesson that the stepper shows."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ..ir import Op, Value

if TYPE_CHECKING:
    from .builder import Builder

Topic = Literal["window", "repair", "blocker", "lowering", "housekeeping", "spirv"]
Rewrite = Callable[[Op, "Builder"], Value | Sequence[Value] | None]
"""Returns the values that replace the op's results, or None when the op is not its business."""


class Decline(Exception):
    """The op is this rule's business, but it cannot be rewritten. The message says why."""


@dataclass(frozen=True)
class Rule:
    rewrite: Rewrite
    ops: tuple[str, ...]
    """The names of the ops that it is tried on. Empty for every op."""
    topic: Topic
    early: bool
    """Whether it also runs in the first pass, while the graph around the op is still in the `tf` dialect."""
    repairs: frozenset[str] = frozenset()
    """The violations that a TOSA op from text may have and still be given to this rule."""
    takes_empty: bool = False
    """Whether it is given ops with an empty input. Rules for every op, and early ones, always are."""

    @property
    def name(self) -> str:
        return self.rewrite.__name__

    @property
    def lesson(self) -> str:
        return " ".join((inspect.getdoc(self.rewrite) or "").split())


def rule(
    ops: str, topic: Topic = "lowering", early: bool = False, repairs: str = "", takes_empty: bool = False
) -> Callable[[Rewrite], Rule]:
    """Declare a rule for the ops named in `ops`. A name with no dialect is a `tf` op."""
    names = tuple(name if "." in name else f"tf.{name}" for name in ops.split())
    return lambda rewrite: Rule(
        rewrite, names, topic, early, frozenset(repairs.split()), takes_empty or early or not names
    )
