"""What a rule is: a named function whose docstring is the lesson that the workbench shows."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ..ir import Op, Value
from .builder import Builder, Decline
from .formulas import Term

__all__ = ["Decline", "Rule", "Topic", "rule"]

Topic = Literal["window", "quantization", "repair", "blocker", "lowering", "housekeeping", "own", "spirv"]
Answer = Value | Term | Sequence[Value] | None
"""What replaces the op's results, or None when the op is not the rule's business."""
Rewrite = Callable[[Op, Builder], Answer]
Declaration = Callable[[Rewrite], "Rule"]


@dataclass(frozen=True)
class Rule:
    rewrite: Rewrite
    ops: tuple[str, ...]
    """The names of the ops that it is tried on. Empty for every op."""
    topic: Topic
    early: bool
    """Whether it also runs in the first pass, while the graph around the op is still in the `tf` dialect."""
    repairs: frozenset[str]
    """The violations that a TOSA op from text may have and still be given to this rule."""
    takes_empty: bool
    """Whether it is given ops with an empty input. Rules for every op, and early ones, always are."""
    tolerance: float = 0
    """For a user's rule, the error that it makes on purpose."""

    @property
    def is_users(self) -> bool:
        return self.topic == "own"

    @property
    def name(self) -> str:
        return self.rewrite.__name__

    @property
    def lesson(self) -> str:
        return " ".join((inspect.getdoc(self.rewrite) or "").split())


def op_names(ops: str | Iterable[str], dialect: str) -> tuple[str, ...]:
    """The full names of ops that are given in a list or in one string. A name with no dialect gets this one."""
    return tuple(
        name if "." in name else f"{dialect}.{name}" for name in (ops.split() if isinstance(ops, str) else ops)
    )


def rule(
    ops: str | Iterable[str],
    topic: Topic = "lowering",
    early: bool = False,
    repairs: str = "",
    takes_empty: bool = False,
) -> Declaration:
    """Declare a rule for some ops. A name with no dialect is a `tf` op."""
    names = op_names(ops, "tf")
    return lambda rewrite: Rule(
        rewrite, names, topic, early, frozenset(repairs.split()), takes_empty or early or not names
    )
