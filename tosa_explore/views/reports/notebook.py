"""The report as a notebook with its outputs in place. The user's text appears only in outputs and string literals."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import nbformat
from nbformat import v4

from ...files import cells_digest
from ...legalizer import Step
from ...verifier import DEFAULT
from .. import stills
from ..scenes.errors import errors, worst_layer
from ..scenes.scene import Scene
from ..scenes.steps import picture_of
from ..summaries import Summary, Table, of_comparison, of_trace, of_verdict
from .story import Story

_STILLS = 12


@dataclass(frozen=True)
class Again:
    """What the notebook reads when it is run again."""

    places: tuple[str, ...]
    """The source's text, or the paths to try for it. Empty if there is nothing to read."""
    files: tuple[str, ...] = ()
    """The names of the files that must travel with the notebook."""
    inputs: str = ""
    """The file that holds the user's inputs, if there were any."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Which part of the file to read."""


def _text(summary: Summary) -> dict[str, str]:
    return {"text/plain": summary.text(), "text/html": summary.html()}


def _still(scene: Scene) -> dict[str, str]:
    return {"text/plain": scene.description, "image/png": base64.b64encode(stills.png(scene, 1, small=True)).decode()}


def _illustrated(story: Story) -> list[tuple[Step, Scene]]:
    """Blockers and repairs first, then the first step of each other window rule."""
    chosen: dict[tuple[str, str], tuple[int, Step, Scene]] = {}
    for index, step in sorted(enumerate(story.result.steps), key=lambda pair: pair[1].topic == "window"):
        key = (step.rule, "" if step.topic == "window" else step.layer)
        if step.notable and key not in chosen and len(chosen) < _STILLS and (scene := picture_of(step, captioned=True)):
            chosen[key] = (index, step, scene)
    return [(step, scene) for _, step, scene in sorted(chosen.values(), key=lambda entry: entry[0])]


def _options(story: Story) -> str:
    model, target = story.result.model, story.result.target
    shapes = {value.name: dims for value, dims in zip(model.graph.inputs, model.shapes) if dims}
    return f", shapes={shapes!a}" * bool(shapes) + f", target=tx.{target!a}" * (target != DEFAULT)


def _opening(story: Story, again: Again) -> str:
    if not again.places:
        return 'raise RuntimeError("The model could not be traced, so there is no graph to convert again.")'
    part = "".join(f", {name}={value!a}" for name, value in again.options.items())
    lines = ["from pathlib import Path", ""] * (len(again.places) > 1)
    lines += ["import numpy as np", ""] * bool(again.inputs) + ["import tosa_explore as tx", ""]
    if again.files:
        lines.append(f"# To run this elsewhere, keep {' and '.join(map(ascii, again.files))} beside it.")
    choice = f"next(filter(Path.exists, map(Path, {again.places!a})), {again.places[-1]!a})"
    lines.append(f"source = {choice if len(again.places) > 1 else ascii(again.places[0])}")
    return "\n".join([*lines, f"result = tx.legalize(source{_options(story)}{part})", "result"])


def notebook(story: Story, again: Again) -> str:
    cells: list[Any] = []

    def heading(text: str) -> None:
        cells.append(v4.new_markdown_cell(text))  # type: ignore[no-untyped-call]

    def code(text: str, *shown: dict[str, str]) -> None:
        outputs = [v4.new_output("display_data", data) for data in shown]  # type: ignore[no-untyped-call]
        count = 1 + sum(cell.cell_type == "code" for cell in cells)
        cells.append(v4.new_code_cell(text, outputs=outputs, execution_count=count))  # type: ignore[no-untyped-call]

    heading(f"# TOSA conversion: {'passed' if story.ok else 'failed'}\n\nRun all cells to get the live widgets.")
    code(_opening(story, again), _text(of_trace(story.result)))
    if story.verdict:
        heading("## What was wrong with the source")
        code(f"tx.verify(source{_options(story)})", _text(of_verdict(story.verdict)))
    heading("## Steps")
    for step, scene in _illustrated(story):
        code(f"result.picture(rule={step.rule!a}{f', layer={step.layer!a}' * bool(step.layer)})", _still(scene))
    code("result.explore()")
    if story.check and story.compared:
        heading("## Comparison")
        chart = _still(errors(story.check, worst_layer(story.check)))
        inputs = f"dict(np.load({again.inputs!a})), " * bool(again.inputs)
        code(
            f"check = tx.compare(result, {inputs}seed={story.seed})\ndisplay(check, check.picture())",
            _text(of_comparison(story.check)),
            chart,
        )
        code("check.explore()")
    heading(
        "## How this was made\n\n```\n"
        + "\n".join(Table(("", ""), list(story.setting.items())).lines(None)).strip()
        + "\n```"
    )
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "tosa_explore": {"cells": cells_digest(cells)}}
    return str(nbformat.writes(v4.new_notebook(cells=cells, metadata=metadata)))  # type: ignore[no-untyped-call]
