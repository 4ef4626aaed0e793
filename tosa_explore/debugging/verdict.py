"""What `tx.verify` returns."""

from dataclasses import dataclass
from typing import Any

from ..display import Findings, Summary, count
from ..frontends import Model
from ..ir import Diagnostic
from ..verifier import Target, needed_extensions


@dataclass(frozen=True, repr=False)
class Verdict(Findings):
    """What the verifier found: `.ok` and `.diagnostics`."""

    model: Model
    diagnostics: tuple[Diagnostic, ...]
    target: Target
    standard: str = "TOSA 1.0"

    def explore(self) -> Any:
        """The workbench, open on the first finding, with its source line, its picture and its repair."""
        from ..views.showing import workbench_on_verdict

        return workbench_on_verdict(self)

    def _who_failed(self) -> list[str]:
        """A sentence for each role in which a tool of the log failed."""
        tools = dict.fromkeys(each.tool for each in self.model.hints if each.tool)
        sentences = []
        for role in dict.fromkeys(tool.role for tool in tools):
            names = " and ".join(tool.name for tool in tools if tool.role is role and tool.name)
            sentences.append(f"{role.value}: {names}." if names else f"{role.value}.")
        return sentences

    def _extensions(self) -> list[str]:
        needs: set[str] = set()
        for each in (self.model, *self.model.others):
            unseen = {"dynamic"} if each.fragment else set()  # its constants only look like inputs
            needs |= set(needed_extensions(each.graph)) - unseen
        return sorted(needs)

    @property
    def headline(self) -> str:
        name, findings = self.model.name, count(len(self.blockers), "finding")
        if self.model.hints:
            return " ".join([*self._who_failed(), f"The log gives {findings}."])
        if not self.ok:
            return f"{name} is not legal {self.standard}: {findings}."
        if skipped := self.count_of("not-checked"):
            text = f"{name} breaks no rule that was checked, but {count(skipped, 'op')} could not be checked."
        else:
            text = f"{name} is legal {self.standard}."
        if extensions := self._extensions():
            text += f" It needs the {'extension' if len(extensions) == 1 else 'extensions'} {', '.join(extensions)}."
        if self.has("old-spelling"):
            text += " Today's tosa-opt would reject the way that it is spelled."
        return text

    def summary(self) -> Summary:
        return Summary(self.ok, self.headline, self.diagnostics)
