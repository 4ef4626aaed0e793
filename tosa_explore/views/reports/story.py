"""What a report tells."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata

from ...comparison import Comparison
from ...debugging import Diagnosis
from ...ir import Diagnostic
from ...legalizer import Trace
from ..scenes.scene import Scene
from ..scenes.steps import finding_picture, study_of
from ..summaries import of_comparison, of_trace

_PACKAGES = ("tosa-explore", "tensorflow", "keras", "numpy", "cupy-cuda12x", "cupy-cuda13x", "cupy")


def versions() -> dict[str, str]:
    found = {name: each.version for name in _PACKAGES for each in metadata.distributions(name=name)}
    return found | {"python": platform.python_version()}


@dataclass(frozen=True, repr=False)
class Story:
    result: Trace
    verdict: Diagnosis | None
    """What was wrong with the source as it stood, if it was MLIR or a log."""
    check: Comparison | None
    """None if the conversion failed."""
    seed: int

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (self.check or self.result).diagnostics

    @property
    def ok(self) -> bool:
        return self.check is not None and self.check.ok

    @property
    def headline(self) -> str:
        return of_trace(self.result).headline + (f" {of_comparison(self.check).headline}" if self.check else "")

    @property
    def setting(self) -> dict[str, str]:
        device = f"{self.check.device} {self.check.device_model}".strip() if self.check else "nothing was run"
        inputs = {"inputs": "given"} if self.check and any(each is not None for each in self.check.given) else {}
        return versions() | {"device": device, "seed": str(self.seed)} | inputs

    @cached_property
    def repaired_lines(self) -> set[int | None]:
        """The lines of the source that a step changed, and where nothing is left to block the conversion."""
        model, steps = self.result.model, self.result.steps
        changed = {model.line if step.op.dialect == "func" else step.op.line for step in steps}
        return changed - {None, *(each.line for each in self.diagnostics if each.blocks)}

    def findings(self) -> Iterator[tuple[Diagnostic, Scene | None]]:
        """What was wrong with the source, and what is still wrong, each with its window's picture if it has one."""
        found = [each for each in self.verdict.diagnostics if each.blocks] if self.verdict else []
        told = {(each.code, each.line) for each in found}
        for each in found + [each for each in self.diagnostics if each.blocks and (each.code, each.line) not in told]:
            study = study_of(each.op) if each.op and each.code != "mismatch" else None
            yield each, finding_picture(study) if study else None
