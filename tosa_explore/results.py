"""What the public calls return: the data of the layers below, which can also show and save itself."""

import json
from collections.abc import Iterable
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from . import files, mlir
from .comparison import Comparison
from .comparison.forms import Forms
from .debugging import Diagnosis, Shrunk
from .errors import InputError
from .files import MLIR_SUFFIXES, StrPath
from .ir import Array, Diagnostic
from .legalizer import Trace
from .views import summaries
from .views.scenes.errors import errors, worst_layer
from .views.scenes.steps import picture_of
from .views.still import Still
from .views.summaries import Summary

if TYPE_CHECKING:
    from .views.widgets.comparison import ComparisonView
    from .views.widgets.debugger import Debugger
    from .views.widgets.stepper import Stepper


def as_json(data: Any) -> str:
    """JSON has no infinity or NaN, so they are written as text."""
    return json.dumps(json.loads(json.dumps(data), parse_constant=str), indent=2)


class _Shown:
    """Displays as text in a terminal, and as a still in a notebook."""

    diagnostics: tuple[Diagnostic, ...]

    @classmethod
    def of(cls, data: Any) -> Self:
        return cls(**{each.name: getattr(data, each.name) for each in fields(data)})

    def summary(self) -> Summary:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON data."""
        ok = not any(each.blocks for each in self.diagnostics)
        return {"format": 1, "ok": ok, "diagnostics": [each.to_dict() for each in self.diagnostics]}

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()


class Result(_Shown, Trace):
    """A legalization: `.ok`, `.steps`, `.diagnostics`, and the TOSA."""

    def _lines(self, partial: bool) -> Iterable[str]:
        if not partial:
            self.require_ok()
        if not self.ok:
            yield "// PARTIAL: this is not legal TOSA.\n"
            yield from (f"// {ascii(str(each))[1:-1]}\n" for each in self.blockers)
        yield from mlir.module_lines(self.graph)

    def to_mlir(self, partial: bool = False) -> str:
        """TOSA 1.0 text. Raises if the result is not `ok`, unless `partial` asks for the mixed graph."""
        return "".join(self._lines(partial))

    def save(self, path: StrPath, partial: bool = False) -> Path:
        return files.save(files.text_output(path, self._lines(partial)), "MLIR", MLIR_SUFFIXES, self.model.path)

    def picture(self, index: int | None = None, *, layer: str | None = None, rule: str | None = None) -> Still:
        """The still of a step on a window op: the one at this index of `.steps`, or the first of a layer or rule."""
        count = len(self.steps)
        if index is not None and not (isinstance(index, Integral) and -count <= index < count):
            raise InputError(f"There is no step {index!r}. The result has {count}, and the first is step 0.")
        for step in self.steps if index is None else [self.steps[index]]:
            if (
                layer in (None, step.layer)
                and rule in (None, step.rule)
                and (scene := picture_of(step, captioned=True))
            ):
                return Still(scene)
        raise InputError("No such step is on a window op, so there is no picture.")

    def explore(self, device: str = "auto") -> "Stepper":
        """The stepper widget. `device` is where its button runs a step."""
        from .views.widgets.stepper import Stepper

        return Stepper(self, device)

    def summary(self) -> Summary:
        return summaries.of_trace(self)

    def to_dict(self) -> dict[str, Any]:
        graph = self.graph
        return super().to_dict() | {
            "inputs": [{"name": value.name, "type": str(value.type)} for value in graph.inputs],
            "outputs": [
                {"name": name, "type": str(value.type)} for name, value in zip(graph.output_names, graph.outputs)
            ],
            "extensions": self.extensions,
            "steps": [
                {"rule": step.rule, "op": step.op.name, "layer": step.layer, "explanation": step.explanation}
                for step in self.steps
            ],
        }


class Verdict(_Shown, Diagnosis):
    """What the verifier found: `.ok` and `.diagnostics`."""

    def explore(self) -> "Debugger":
        """The debugger widget: each finding with its source line, its picture and its repair."""
        from .views.widgets.debugger import Debugger

        return Debugger(self)

    def summary(self) -> Summary:
        return summaries.of_verdict(self)


class Case(Shrunk):
    """The smallest op that fails in the same way: `.to_mlir()`, `.inputs` and `.finding`."""

    def save(self, path: StrPath) -> Path:
        """Write the MLIR, and the inputs beside it as a .npz file."""
        files.destination(path, "MLIR", MLIR_SUFFIXES, self.source)
        inputs = files.arrays_output(Path(path).with_suffix(".npz"), self.inputs)
        return files.save(files.text_output(path, [self.to_mlir()]), "MLIR", MLIR_SUFFIXES, self.source, [inputs])

    def __repr__(self) -> str:
        return self.to_mlir()


class Check(_Shown, Comparison):
    """A comparison with TensorFlow: `.ok`, `.device`, `.layers`, `.outputs` and `.diagnostics`."""

    def explore(self) -> "ComparisonView":
        """The comparison widget: each layer's error, a heat map, a histogram, and the worst element's window."""
        from .views.widgets.comparison import ComparisonView

        return ComparisonView(self)

    def picture(self) -> Still:
        """The chart of errors, open at the worst layer, as a still that can be saved."""
        return Still(errors(self, worst_layer(self)))

    def summary(self) -> Summary:
        return summaries.of_comparison(self)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "device": self.device,
            "seconds": self.seconds,
            "outputs": [{**vars(each), "type": str(each.type)} for each in self.outputs],
            "layers": [each.to_dict() for each in self.layers],
        }


class PoolForms(Forms):
    """`.rows` has each form's `.layer`, `.name`, `.device`, `.seconds` and `.error`."""

    def __repr__(self) -> str:
        return "\n".join(summaries.of_forms(self).lines(None))

    def _repr_html_(self) -> str:
        return summaries.of_forms(self).html(None)


class Outputs(list[Array]):
    """A model's outputs, in order. `.device` is where they were computed."""

    def __init__(self, arrays: Iterable[Array], device: str) -> None:
        super().__init__(arrays)
        self.device = device
