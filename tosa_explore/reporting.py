"""tx.report: the whole story of a conversion, in one file."""

import os
from pathlib import Path
from typing import Any

from . import api
from .errors import InputError
from .files import StrPath, replacing
from .frontends import Shapes
from .mlir import module_lines
from .results import Check, Result, Verdict, as_json
from .views.reports.story import Story


class Report(Story):
    """`.ok` is whether the model converted and agreed. `.result` and `.check` are the conversion and the comparison."""

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON data."""
        return Result.of(self.result).to_dict() | {
            "ok": self.ok,
            "findings": self.verdict and Verdict.of(self.verdict).to_dict()["diagnostics"],
            "comparison": self.check and Check.of(self.check).to_dict(),
            "setting": self.setting,
        }

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(ascii(str(each))[1:-1] for each in self.diagnostics if each.blocks)])


def _source_again(report: Report, path: Path, whole: bool) -> str:
    """What the notebook converts when it is run again. A model in memory is written beside it, in the `tf` dialect."""
    model = report.result.model
    if whole and model.path:
        return os.path.relpath(model.path.resolve(), path.resolve().parent)
    if whole and model.text:
        return model.text + "\n"
    copy = path.with_suffix(".source.mlir")
    with replacing(copy, model.path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(module_lines(model.graph))
    return copy.name


def report(source: Any, path: StrPath, *, shapes: Shapes = None, device: str = "auto", seed: int = 0) -> Report:
    """Convert and compare, and write the story as .html, .ipynb or .json. It works for a failed conversion too."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".ipynb", ".json"):
        raise InputError(f"A report is written as .html, .ipynb or .json, and {path} is none of them.")
    result = api.legalize(source, shapes)
    model = result.model
    with replacing(path, model.path) as scratch:
        scratch.touch()  # so that a folder which cannot be written to is found before the long work
        verdict = (
            api.verify(model.text + "\n", function=model.function if not model.others else None)
            if model.text and model.function
            else None
        )
        story = Report(result, verdict, api.compare(result, device=device, seed=seed) if result.ok else None, seed)
        if path.suffix.lower() == ".json":
            text = as_json(story.to_dict())
        elif path.suffix.lower() == ".html":
            from .views.reports.page import page

            text = page(story)
        else:
            from .views.reports.notebook import notebook

            static = {value.name: value.shape for value in model.graph.inputs if value.type.static}
            again = _source_again(story, path, whole=not isinstance(source, Result))
            text = notebook(story, again, static if shapes else {})
        scratch.write_text(text, encoding="utf-8", errors="replace")
    return story
