"""tx.report: the whole story of a conversion, in one file."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import api
from .debugging import diagnose
from .errors import InputError
from .files import StrPath, replacing, save_arrays, whole_model
from .frontends import Shapes
from .mlir import module_lines
from .results import Check, Result, Verdict, as_json
from .views.reports.story import Story
from .views.summaries import printable

if TYPE_CHECKING:
    from .views.reports.notebook import Again


@dataclass(frozen=True, repr=False)
class Report(Story):
    """`.ok` is whether the model converted and agreed. `.result` and `.check` are the conversion and the comparison."""

    companions: tuple[str, ...] = ()
    """The files that a notebook needs beside it in order to run again."""

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON data."""
        return Result.of(self.result).to_dict() | {
            "ok": self.ok,
            "findings": self.verdict and Verdict.of(self.verdict).to_dict()["diagnostics"],
            "comparison": self.check and Check.of(self.check).to_dict(),
            "setting": self.setting,
        }

    def __repr__(self) -> str:
        lines = [self.headline, *(str(each) for each in self.diagnostics if each.blocks)]
        lines += [f"To run the notebook elsewhere, send {' and '.join(self.companions)} with it."] * bool(
            self.companions
        )
        return "\n".join(map(printable, lines))


def _for_running_again(story: Story, path: Path, whole: bool) -> "Again":
    """A model in memory, or a part of one, is written beside the notebook. So are the user's inputs."""
    from .views.reports.notebook import Again

    model = story.result.model
    if whole and model.path:
        source = whole_model(model.path.resolve())
        places = dict.fromkeys((os.path.relpath(source, path.resolve().parent), source.name))
        again = Again(tuple(places), (source.name,), options=model.chosen)
    elif not model.graph.outputs and not model.text:
        again = Again(())
    elif whole and model.text:
        again = Again((model.text + "\n",))
    else:
        copy = path.with_suffix(".source.mlir")
        with replacing(copy, model.path) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.writelines(module_lines((model.as_read if model.text and model.as_read else model).graph))
        again = Again((copy.name,), (copy.name,))
    given = zip(model.graph.inputs, story.check.given if story.check else ())
    if arrays := {value.name: array for value, array in given if array is not None}:
        data = path.with_suffix(".inputs.npz")
        save_arrays(data, arrays)
        again = replace(again, files=(*again.files, data.name), inputs=data.name)
    return again


def report(
    source: Any, path: StrPath, *, inputs: api.Inputs = None, shapes: Shapes = None, device: str = "auto", seed: int = 0
) -> Report:
    """Convert and compare, and write the story as .html, .ipynb or .json. It works for a failed conversion too.

    `inputs` are as for tx.compare. Given an earlier comparison and no `inputs`, it reports that one.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".ipynb", ".json"):
        raise InputError(f"A report is written as .html, .ipynb or .json, and {path} is none of them.")
    result, _ = api.prepared(source, inputs, shapes, None)
    model = result.model
    with replacing(path, model.path) as scratch:
        scratch.touch()  # so that a folder which cannot be written to is found before the long work
        verdict = Verdict.of(diagnose(model.as_read, result.target)) if model.function and model.as_read else None
        check = source if isinstance(source, Check) and inputs is None and result.ok else None
        check = check or (api.compare(result, inputs, device, seed=seed) if result.ok else None)
        story = Report(result, verdict, check, check.seed if check else seed)
        if path.suffix.lower() == ".json":
            text = as_json(story.to_dict())
        elif path.suffix.lower() == ".html":
            from .views.reports.page import page

            text = page(story)
        else:
            from .views.reports.notebook import notebook

            again = _for_running_again(
                story, path, whole=model.from_tflite or not isinstance(source, Result | Verdict | Check)
            )
            text, story = notebook(story, again), replace(story, companions=again.files)
        scratch.write_text(text, encoding="utf-8", errors="replace")
    return story
