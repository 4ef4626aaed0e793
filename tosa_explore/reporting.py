"""tx.report: the whole story of a conversion, in one file."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import api, files
from .debugging import diagnose
from .files import REPORT_SUFFIXES, Output, StrPath, whole_model
from .frontends import Model, Shapes
from .mlir import module_lines
from .results import Check, Result, Verdict, as_json
from .runtime import pick_device
from .views.reports.story import Story
from .views.summaries import printable

if TYPE_CHECKING:
    from .views.reports.notebook import Again


@dataclass(frozen=True, repr=False)
class Report(Story):
    """`.ok` is whether nothing is left wrong. `.result` and `.check` are the conversion and the comparison."""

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
        if self.companions:
            lines.append(f"To run the notebook elsewhere, send {' and '.join(self.companions)} with it.")
        return "\n".join(map(printable, lines))


def _is_as_it_was_read(model: Model) -> bool:
    return model.path is not None and model.path.is_file() and model.path.read_bytes() == model.flatbuffer


def _for_running_again(story: Story, path: Path, just_read: bool) -> tuple["Again", list[Output]]:
    """What the notebook reads, and the files to write beside it: a model that no file holds, and the user's inputs."""
    from .views.reports.notebook import Again

    model, companions = story.result.model, []
    if model.path and (just_read or (model.from_tflite and _is_as_it_was_read(model))):
        source = whole_model(model.path)
        places = dict.fromkeys((os.path.relpath(source, path.resolve().parent), source.name))
        again = Again(tuple(places), (source.name,), options=model.chosen)
    elif not model.graph.outputs and not model.text:
        again = Again(())
    elif just_read and model.text:
        again = Again((model.text + "\n",))
    elif model.from_tflite:
        copy = path.with_suffix(".source.tflite")
        companions.append(Output(copy, lambda file: file.write(model.flatbuffer)))
        again = Again((copy.name,), (copy.name,), options=model.chosen)
    else:
        copy, graph = path.with_suffix(".source.mlir"), (model.as_read if model.text and model.as_read else model).graph
        companions.append(files.text_output(copy, module_lines(graph)))
        again = Again((copy.name,), (copy.name,))
    given = zip(model.graph.inputs, story.check.given if story.check else ())
    if arrays := {value.name: array for value, array in given if array is not None}:
        data = path.with_suffix(".inputs.npz")
        companions.append(files.arrays_output(data, arrays))
        again = replace(again, files=(*again.files, data.name), inputs=data.name)
    return again, companions


def report(
    source: Any,
    path: StrPath,
    *,
    inputs: api.Inputs = None,
    shapes: Shapes = None,
    device: str | None = None,
    seed: int | None = None,
) -> Report:
    """Convert and compare, and write the story as .html, .ipynb or .json. It works for a failed conversion too.

    `inputs`, `device` and `seed` are as for tx.compare. An earlier comparison supplies those that are not given, and
    is run again only if one of them changes.
    """
    path = Path(os.path.expanduser(path))
    earlier = source if isinstance(source, Check) else None
    device = pick_device(device or (earlier.device if earlier else "auto")).name
    if seed is None:
        seed = earlier.seed if earlier else 0
    result, _ = api.prepared(source, inputs, shapes, None)
    model = result.model
    files.destination(path, "A report", REPORT_SUFFIXES, model.path)  # so that it is refused before the long work

    verdict = Verdict.of(diagnose(model.as_read, result.target)) if model.function and model.as_read else None
    if not result.ok:
        check = None
    elif earlier is None or inputs is not None:
        check = api.compare(result, inputs, device, seed=seed)
    elif (device, seed) == (earlier.device, earlier.seed):
        check = earlier
    else:
        check = api.compare(result, list(earlier.given), device, seed=seed)
    story, companions = Report(result, verdict, check, seed), list[Output]()

    if path.suffix.lower() == ".json":
        text = as_json(story.to_dict())
    elif path.suffix.lower() == ".html":
        from .views.reports.page import page

        text = page(story)
    else:
        from .views.reports.notebook import notebook

        again, companions = _for_running_again(story, path, just_read=not isinstance(source, Result | Verdict | Check))
        text, story = notebook(story, again), replace(story, companions=again.files)
    files.save(files.text_output(path, [text]), "A report", REPORT_SUFFIXES, model.path, companions)
    return story
