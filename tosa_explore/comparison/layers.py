"""What a comparison finds in one layer."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ..display import number
from ..ir import Array, Op
from .detail import Detail
from .measure import Difference


@dataclass(frozen=True)
class LayerCheck:
    """One layer, or the layers that were fused into one op."""

    layer: str
    ops: tuple[Op, ...] = field(repr=False)
    """The source ops that were checked. The last is the one that `isolated` describes."""
    error: float
    """The largest absolute difference in the layer's result, when it is given TensorFlow's own inputs to the layer."""
    isolated: Difference
    """Of its ops, each on TensorFlow's own inputs to that op, the one nearest its bound. It decides the verdict."""
    exact: bool
    """Whether the values had to be equal."""
    accumulated: float
    """The largest absolute difference when each side runs on its own from the model's inputs."""
    scale: float
    """The largest magnitude in TensorFlow's result."""
    detail: Detail | None = field(default=None, repr=False)
    """Where the isolated errors lie. None if there are none."""
    operands: Mapping[Op, Sequence[Array]] = field(default_factory=dict, repr=False)
    """For the first layer that fails, what each of its ops read, so that it can be shrunk."""

    @property
    def ok(self) -> bool:
        return not self.isolated.mismatches

    @property
    def label(self) -> str:
        if not self.ok:
            return f"✗ {self.layer}"
        return f"≠ {self.layer}" if self.isolated.excused else f"✓ {self.layer}"

    def table_row(self) -> tuple[str, ...]:
        verdict = "ok but for NaN" if self.isolated.excused else "ok"
        unbounded = self.exact or math.isinf(self.isolated.share)
        return (
            self.layer,
            verdict if self.ok else "DIFFERS",
            number(self.error),
            "must be equal" if unbounded else f"{number(100 * self.isolated.share)}%",
            number(self.accumulated),
            number(self.scale),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "layer": self.layer,
            "ops": list(dict.fromkeys(op.name for op in self.ops)),
            "ok": self.ok,
            "exact": self.exact,
            "isolated_error": self.error,
            "share_of_bound": self.isolated.share,
            "mismatches": self.isolated.mismatches,
            "accumulated_error": self.accumulated,
            "scale": self.scale,
        }


def name_of_layers(ops: Iterable[Op]) -> str:
    return " + ".join(dict.fromkeys(op.layer for op in ops if op.location or op.line))


Row = TypeVar("Row", bound=LayerCheck)


def by_layer(checks: Sequence[Row]) -> tuple[Row, ...]:
    """One row for each layer: its worst op in isolation, and the errors at its last."""
    groups: dict[str, list[Row]] = {}
    for check in checks:
        groups[check.layer] = [*groups.pop(check.layer, ()), check]  # a layer stands where it ends
    rows = []
    for group in groups.values():
        worst = max(reversed(group), key=lambda check: check.isolated.share)
        ops = tuple(op for check in group if check is not worst for op in check.ops) + worst.ops
        exact = all(check.exact for check in group)
        isolated = replace(worst.isolated, excused=sum(check.isolated.excused for check in group))
        last = group[-1]
        worst = replace(worst, operands=next((check.operands for check in group if check.operands), {}))
        at_the_end = replace(worst, error=last.error, accumulated=last.accumulated, scale=last.scale)
        rows.append(replace(at_the_end, ops=ops, isolated=isolated, exact=exact))
    return tuple(rows)
