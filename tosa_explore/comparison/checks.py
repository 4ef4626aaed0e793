"""The findings of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..ir import Array, Diagnostic, Op, Type
from ..legalizer import Trace
from .detail import Detail, WorstWindow
from .measure import Difference


@dataclass(frozen=True)
class LayerCheck:
    """One layer, or the layers that were fused into one op."""

    layer: str
    ops: tuple[Op, ...] = field(repr=False)
    """The source ops that were checked. The last is the one that `isolated` describes."""
    isolated: Difference
    """Against TensorFlow on TensorFlow's own inputs to the layer. This decides the layer's verdict."""
    exact: bool
    """Whether the values had to be equal."""
    accumulated: float
    """The largest absolute difference when each side runs on its own from the model's inputs."""
    scale: float
    """The largest magnitude in TensorFlow's result."""
    detail: Detail | None = field(default=None, repr=False)
    """Where the isolated errors lie. None if there are none."""
    window: WorstWindow | None = field(default=None, repr=False)
    operands: Mapping[Op, Sequence[Array]] = field(default_factory=dict, repr=False)
    """For the first layer that fails, what each of its ops read, so that it can be shrunk."""

    @property
    def ok(self) -> bool:
        return not self.isolated.mismatches

    def to_dict(self) -> dict[str, Any]:
        return {
            "layer": self.layer,
            "ops": list(dict.fromkeys(op.name for op in self.ops)),
            "ok": self.ok,
            "exact": self.exact,
            "isolated_error": self.isolated.error,
            "share_of_bound": self.isolated.share,
            "mismatches": self.isolated.mismatches,
            "accumulated_error": self.accumulated,
            "scale": self.scale,
        }


def by_layer(checks: Sequence[LayerCheck]) -> tuple[LayerCheck, ...]:
    """One row for each layer: its worst op in isolation, and what has accumulated by its last."""
    groups: dict[str, list[LayerCheck]] = {}
    for check in checks:
        groups[check.layer] = [*groups.pop(check.layer, ()), check]  # a layer stands where it ends
    rows = []
    for group in groups.values():
        worst = max(reversed(group), key=lambda check: (check.isolated.share, check.window is not None))
        ops = tuple(op for check in group if check is not worst for op in check.ops) + worst.ops
        exact = all(check.exact for check in group)
        isolated = replace(worst.isolated, excused=sum(check.isolated.excused for check in group))
        last = group[-1]
        rows.append(
            replace(worst, ops=ops, isolated=isolated, exact=exact, accumulated=last.accumulated, scale=last.scale)
        )
    return tuple(rows)


@dataclass(frozen=True)
class OutputCheck:
    name: str
    type: Type
    error: float
    """The largest absolute difference, end to end."""
    scale: float
    differing: int
    """How many elements are far from the reference."""


@dataclass(frozen=True, repr=False)
class Comparison:
    device: str
    """Where the TOSA ops really ran: "cpu" or "cuda". TensorFlow always runs on the CPU."""
    diagnostics: tuple[Diagnostic, ...]
    layers: tuple[LayerCheck, ...] = ()
    outputs: tuple[OutputCheck, ...] = ()
    seconds: dict[str, float] = field(default_factory=dict)
    """The time that one run of the model took, in TensorFlow and on the device."""
    device_model: str = ""
    reference: str = "TensorFlow"
    trace: Trace | None = None
    """The legalization that was compared, unless it was one step."""
    given: tuple[Array | None, ...] = ()
    """The user's array for each input, or None where it was random."""
    seed: int = 0

    def has(self, code: str) -> bool:
        return any(each.code == code for each in self.diagnostics)

    @property
    def ok(self) -> bool:
        return not any(each.blocks for each in self.diagnostics)
