"""What `tx.verify` returns."""

from dataclasses import dataclass
from typing import Any

from ..display import Findings, Summary, count, widget_of
from ..frontends import Model
from ..ir import Diagnostic
from ..verifier import Target


@dataclass(frozen=True, repr=False)
class Verdict(Findings):
    """What the verifier found: `.ok` and `.diagnostics`."""

    model: Model
    diagnostics: tuple[Diagnostic, ...]
    target: Target
    standard: str = "TOSA 1.0"

    def explore(self) -> Any:
        """The workbench, open on the first finding, with its source line, its picture and its repair."""
        return widget_of(self)

    @property
    def headline(self) -> str:
        name, findings = self.model.name, count(len(self.blockers), "finding")
        if self.model.hints:
            return f"The log gives {findings}."
        if not self.ok:
            return f"{name} is not legal {self.standard}: {findings}."
        if skipped := self.count_of("not-checked"):
            return f"{name} breaks no rule that was checked, but {count(skipped, 'op')} could not be checked."
        return f"{name} is legal {self.standard}."

    def summary(self) -> Summary:
        return Summary(self.ok, self.headline, self.diagnostics)
