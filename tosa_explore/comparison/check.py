"""What `tx.compare` returns."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from ..display import Findings, Summary, Table, count, device_text, number
from ..ir import Array, Diagnostic, Op, Type, Value
from ..legalizer import Result
from .layers import LayerCheck
from .measure import largest_gap, scale
from .outputs import far_elements

if TYPE_CHECKING:
    from ..views.drawing import Still


class Reference(StrEnum):
    """What the TOSA was held against."""

    TENSORFLOW = "TensorFlow"
    TFLITE = "the TFLite interpreter"
    ADJUSTED_TFLITE = "the adjusted TFLite interpreter"
    """Some ops did not run as they stand, because the interpreter rounds their activations or gets them wrong."""
    SOURCE = "the source"
    """Some of the source's ops were TOSA already, and ran in this runtime."""

    @classmethod
    def of(cls, ops: Iterable[Op]) -> "Reference":
        dialects = {op.dialect for op in ops}
        if dialects - {"tf", "tfl"}:
            return cls.SOURCE
        return cls.TFLITE if "tfl" in dialects else cls.TENSORFLOW


@dataclass(frozen=True)
class OutputCheck:
    name: str
    type: Type
    error: float
    """The largest absolute difference, end to end."""
    scale: float
    differing: int
    """How many elements are far from the reference."""

    @classmethod
    def of(cls, name: str, value: Value, expected: Array, got: Array, tolerance: float) -> "OutputCheck":
        far = far_elements(value, expected, got, tolerance)
        return cls(name, value.type, largest_gap(expected, got), scale(expected), far.places.size if far else 0)

    @property
    def share(self) -> float:
        """The error as a share of the largest value."""
        if not self.error:
            return 0.0
        return self.error / self.scale if self.scale else math.inf

    def table_row(self) -> tuple[str, ...]:
        return self.name, str(self.type), number(self.error), number(self.scale), f"{self.differing:,}"


@dataclass(frozen=True, repr=False)
class Check(Findings):
    """A comparison with TensorFlow: `.ok`, `.device`, `.layers`, `.outputs` and `.diagnostics`."""

    device: str
    """Where the TOSA ops really ran: "cpu" or "cuda". TensorFlow always runs on the CPU."""
    diagnostics: tuple[Diagnostic, ...]
    layers: tuple[LayerCheck, ...] = ()
    outputs: tuple[OutputCheck, ...] = ()
    seconds: dict[str, float] = field(default_factory=dict)
    """The time that one run of the model took, in TensorFlow and on the device."""
    device_model: str = ""
    reference: Reference = Reference.TENSORFLOW
    result: Result | None = None
    """The legalization that was compared, unless it was one step."""
    given: tuple[Array | None, ...] = ()
    """The user's array for each input, or None where it was random."""
    seed: int = 0
    departures: tuple[str, ...] = ()
    """Why the outputs are far from those of a .tflite file, if that is by design."""

    def explore(self) -> Any:
        """The workbench, with each layer's error. It opens on the layer that comes nearest to its bound."""
        from ..views.showing import workbench_on_check

        return workbench_on_check(self)

    def map(self, colour: str = "error", folded: bool | None = None) -> "Still":
        """The network as a still, as for a result, but by default coloured by each layer's error."""
        from ..views.showing import network_still

        assert self.result
        return network_still(self.result, colour, folded, self)

    def picture(self) -> "Still":
        """The chart of errors, open at the worst layer, as a still that can be saved."""
        from ..views.showing import comparison_still

        return comparison_still(self)

    @property
    def device_text(self) -> str:
        return device_text(self.device, self.device_model)

    @property
    def subject(self) -> str:
        return f"TOSA on {self.device_text}"

    @property
    def checked(self) -> str:
        return count(len(self.layers), "layer")

    @property
    def headline(self) -> str:
        """It says "agrees" alone only if every layer and every output does."""
        differs = f"{self.subject} differs from {self.reference} in"
        layers = self.checked
        outputs = count(sum(1 for each in self.outputs if each.differing), "output")
        if self.has("nothing-to-compare"):
            return "There was nothing to compare, because no step changed what is computed."
        if failed := [each for each in self.layers if not each.ok]:
            return f"{differs} {count(len(failed), 'layer')}."
        if self.has("misread"):
            return f"{self.subject} cannot be judged, because tosa_explore misread the source."
        if self.has("output-differs"):
            return f"{differs} {outputs}, end to end."
        if any(each.code in ("not-finite", "inconclusive") for each in self.blockers):
            return f"{self.subject} cannot be judged on these inputs, because a wrong conversion could give the same."
        if not self.ok:
            return f"The model could not be compared whole. {layers} ran on {self.device_text}."
        if self.departures:
            return f"{self._gap}, because {', and because '.join(self.departures)}. Otherwise it agrees in {layers}."
        if self.has("drift"):
            excuse = "but no more than the source itself moves under rounding. No layer is past its bound."
            return f"{differs} {outputs}, {excuse}"
        agrees = f"{self.subject} agrees with {self.reference} in {layers}"
        if self.has("nan-differs"):
            return f"{agrees}, except in max pool windows that hold NaN or -inf."
        return f"{agrees}, each run alone." if self.has("not-run-whole") else f"{agrees}."

    @property
    def _gap(self) -> str:
        worst = max(self.outputs, key=lambda each: each.share)
        share = f" ({number(100 * worst.share)}% of its largest value)" if math.isfinite(worst.share) else ""
        return f"{self.subject} differs from {self.reference} by up to {number(worst.error)} in an output{share}"

    def summary(self) -> Summary:
        outputs = Table(
            ("Output", "Type", "Largest error", "Largest value", "Elements that differ"),
            [each.table_row() for each in self.outputs],
            ".outputs",
        )
        layers = Table(
            ("Layer", "", "Isolated error", "Share of bound", "Accumulated error", "Largest value"),
            [each.table_row() for each in sorted(self.layers, key=lambda each: each.ok)],
            ".layers",
        )
        return Summary(self.ok, self.headline, self.diagnostics, [outputs, layers])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "device": self.device,
            "departures": list(self.departures),
            "seconds": self.seconds,
            "outputs": [asdict(each) | {"type": str(each.type)} for each in self.outputs],
            "layers": [each.to_dict() for each in self.layers],
        }
