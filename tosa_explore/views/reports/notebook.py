"""The report as a notebook with its outputs in place. The user's text appears only in outputs and string literals."""

import base64
from typing import Any

import nbformat
from nbformat import v4

from ...legalizer import Step
from .. import stills
from ..scenes.errors import errors, worst_layer
from ..scenes.scene import Scene
from ..summaries import Summary, Table, of_comparison, of_trace, of_verdict
from .story import Story, picture_of

_STILLS = 12


def _text(summary: Summary) -> dict[str, str]:
    return {"text/plain": summary.text(), "text/html": summary.html()}


def _still(scene: Scene) -> dict[str, str]:
    return {"text/plain": scene.description, "image/png": base64.b64encode(stills.png(scene, 1, small=True)).decode()}


def _illustrated(story: Story) -> list[tuple[int, Step, Scene]]:
    """Blockers and repairs first, then the first step of each other window rule."""
    chosen: list[tuple[int, Step, Scene]] = []
    seen: set[str] = set()
    for index, step in sorted(enumerate(story.result.steps), key=lambda pair: pair[1].topic == "window"):
        if step.notable and step.rule not in seen and len(chosen) < _STILLS and (scene := picture_of(step)):
            chosen.append((index, step, scene))
            seen |= {step.rule} if step.topic == "window" else set()
    return sorted(chosen, key=lambda entry: entry[0])


def notebook(story: Story, source: str, shapes: dict[str, tuple[int, ...]]) -> str:
    """`source` is a path or text from which the conversion can be done again."""
    cells: list[Any] = []

    def heading(text: str) -> None:
        cells.append(v4.new_markdown_cell(text))  # type: ignore[no-untyped-call]

    def code(text: str, *shown: dict[str, str]) -> None:
        outputs = [v4.new_output("display_data", data) for data in shown]  # type: ignore[no-untyped-call]
        count = 1 + sum(cell.cell_type == "code" for cell in cells)
        cells.append(v4.new_code_cell(text, outputs=outputs, execution_count=count))  # type: ignore[no-untyped-call]

    heading(f"# TOSA conversion: {'passed' if story.ok else 'failed'}\n\nRun all cells to get the live widgets.")
    opening = (
        f"import tosa_explore as tx\n\nsource = {source!a}\nresult = tx.legalize(source, shapes={shapes!a})\nresult"
    )
    code(opening, _text(of_trace(story.result)))
    if story.verdict:
        heading("## What was wrong with the source")
        code("tx.verify(source)", _text(of_verdict(story.verdict)))
    heading("## Steps")
    for index, step, scene in _illustrated(story):
        code(
            f"display(result.steps[{index}].explanation, result.picture({index}))",
            {"text/plain": repr(step.explanation)},
            _still(scene),
        )
    code("result.explore()")
    if story.check:
        heading("## Comparison")
        chart = _still(errors(story.check, worst_layer(story.check)))
        code(
            f"check = tx.compare(result, seed={story.seed})\ndisplay(check, check.picture())",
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
    return str(nbformat.writes(v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})))  # type: ignore[no-untyped-call]
