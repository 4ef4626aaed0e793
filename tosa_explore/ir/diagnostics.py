"""Findings about a model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from .graph import Op


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One finding. An "error" makes its result not `ok`; a "note" says what was assumed or what differs."""

    code: str
    message: str
    op: Op | None = field(default=None, repr=False)
    layer: str = ""
    line: int | None = None
    repair: str | None = None
    severity: Literal["error", "note"] = "error"
    source: Path | None = field(default=None, repr=False, compare=False)
    """The file that it is about, which a case shrunk from it must not replace."""

    @classmethod
    def at(cls, op: Op, code: str, message: str, **details: Any) -> Self:
        return cls(code, message, op, op.location, op.line, **details)

    @property
    def blocks(self) -> bool:
        return self.severity == "error"

    @property
    def place(self) -> str:
        parts = [f"line {self.line}" if self.line else "", self.layer, f"({self.op.name})" if self.op else ""]
        return " ".join(filter(None, parts))

    def __str__(self) -> str:
        head = " ".join(filter(None, [f"{self.severity} [{self.code}]", self.place]))
        return " ".join(filter(None, [f"{head}: {self.message}", self.repair]))

    def to_dict(self) -> dict[str, Any]:
        fields = ("severity", "code", "message", "layer", "line", "repair")
        return {name: getattr(self, name) for name in fields} | {"op": self.op.name if self.op else None}


def without_cascade(found: Iterable[Diagnostic], causes: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Less the unknown shapes of ops, if an input or an invalid op already accounts for them."""
    explained = any(each.blocks for each in causes)
    return [each for each in found if not (explained and each.code == "dynamic-shape")]
