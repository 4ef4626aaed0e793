"""What a result, a verdict and a check have in common."""

from abc import ABC, abstractmethod
from typing import Any

from ..ir import Diagnostic
from .summary import Summary

JSON_FORMAT = 1


class Findings(ABC):
    """Something that has diagnostics. It shows as text in a terminal, and as tables in a notebook."""

    diagnostics: tuple[Diagnostic, ...]

    @property
    def blockers(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.blocks]

    @property
    def ok(self) -> bool:
        return not self.blockers

    def count_of(self, code: str) -> int:
        return sum(1 for each in self.diagnostics if each.code == code)

    def has(self, code: str) -> bool:
        return self.count_of(code) > 0

    @abstractmethod
    def summary(self) -> Summary: ...

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON data."""
        return {"format": JSON_FORMAT, "ok": self.ok, "diagnostics": [each.to_dict() for each in self.diagnostics]}

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()
