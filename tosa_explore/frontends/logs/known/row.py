"""What a row of the table says."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from ..tools import Tool

LEFT_OVER = r"failed to legalize (?:unresolved materialization|operation)|op still exists|[Ii]llegal op\b"
"""How any of MLIR's conversions says that it has not converted an op."""
UNKNOWN_DIALECT = r"unregistered dialect|[Dd]ialect .\w+' not found|dialect '\w+' which is not loaded"
RESPELL = "tx.legalize reads every spelling since 2020, and writes the one that today's tools read."
PLAIN_INTEGERS = "tx.legalize writes the plain integers that store them."
FIX_SHAPES = "Fix the inputs' shapes. tx.legalize does that with `shapes`, and works out the others."


class Weight(Enum):
    CAUSE = auto()
    """The message shows the cause."""
    SYMPTOM = auto()
    """A fault in an op that the log quotes may tell more."""
    SEQUEL = auto()
    """It announces or sums up other errors, so it counts only when the log has none."""
    HARMLESS = auto()


@dataclass(frozen=True, eq=False)
class Known:
    tool: Tool | None
    """Who failed. None for whichever tool is running."""
    pattern: str
    code: str
    cause: str
    """This and the advice can hold `{op}`, and any named group of `pattern` or `nearby`."""
    advice: str
    weight: Weight = Weight.SYMPTOM
    about: str = ""
    """A pattern for the start of the name of the op that the message is about."""
    nearby: str = ""
    """A pattern that the error's line or those just after it must have."""
    unless: str = ""
    """A pattern that the whole log must not have."""

    @property
    def mended_by_writing(self) -> bool:
        return self.advice in (RESPELL, PLAIN_INTEGERS)

    @cached_property
    def _compiled(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return re.compile(self.about), re.compile(self.pattern)

    def match(self, message: str, op_name: str) -> re.Match[str] | None:
        about, pattern = self._compiled
        return pattern.search(message) if about.match(op_name) else None
