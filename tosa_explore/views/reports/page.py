"""The report as one HTML file. It has no script: its stepper is radio buttons and CSS."""

from collections.abc import Iterator
from dataclasses import replace
from html import escape
from pathlib import Path

from ...display import Table, count, text_html
from ...mlir import Names
from ..findings_page import repair_html, source_html
from ..scenes.comparison_chart import comparison_chart, worst_layer
from ..scenes.scene import Scene
from ..scenes.steps import finding_picture, picture_of, study_of
from ..step_page import step_html
from ..svg_painter import svg, themed_stylesheet
from .report import Report

_PICTURE_BYTES = 3_000_000  # in all; later steps go without a picture
_FINDINGS_IN_FULL, _STEPS_IN_FULL = 100, 1000
"""The rest get one row of a table each."""
_STYLE = """
body { margin: 24px auto; max-width: 1040px; }
h1 { font-size: 22px; } h2 { font-size: 18px; margin-top: 28px; border-bottom: 1px solid #ddd; }
.tx-canvas .tx-code { max-height: none; }
.finding { margin: 14px 0; }
.step, .steps > input { display: none; }
.steps > input:checked + .step { display: block; }
.steps nav { margin: 6px 0; }
.steps nav label { display: inline-block; padding: 3px 14px; margin-right: 8px; border: 1px solid; cursor: pointer; }
@page { margin: 12mm; }
@media print {
  main { zoom: 0.7; }
  .step { display: block; margin-bottom: 16px; }
  .steps nav, details:not([open]) { display: none; }
  .step, .finding, .tx-scene, .tx-columns, tr { break-inside: avoid; }
  h2, h3 { break-after: avoid; }
}
"""


class _Pictures:
    def __init__(self) -> None:
        self.room = _PICTURE_BYTES

    def html(self, scene: Scene | None) -> str:
        text = f'<div class="tx-picture">{svg(scene)}</div>' if scene else ""
        self.room -= len(text)
        return text if self.room >= 0 else ""


def _findings(report: Report, pictures: _Pictures) -> Iterator[str]:
    model = report.result.model
    lines = model.text.split("\n") if model.text else []
    findings = report.findings()
    if findings:
        yield "<h2>Findings and repairs</h2>"
    for finding in findings[:_FINDINGS_IN_FULL]:
        has_picture = finding.code not in ("mismatch", "output-differs") and pictures.room > 0
        study = study_of(finding.op) if finding.op and has_picture else None
        scene = finding_picture(study) if study else None
        mark = 'good">✓ Repaired:' if finding.line in report.repaired_lines else 'bad">✗'
        yield (
            f'<div class="finding"><h3><span class="tx-{mark} {finding.code}</span> '
            f'<span class="tx-muted">{text_html(finding.place)}</span></h3><p>{text_html(finding.message)}</p>'
            f"{source_html(lines, [finding], finding)}{repair_html(report.result, finding)}{pictures.html(scene)}</div>"
        )
    if rest := findings[_FINDINGS_IN_FULL:]:
        rows = [
            ("repaired" if each.line in report.repaired_lines else "✗", each.code, each.place, each.message)
            for each in rest
        ]
        yield f"<details><summary>{count(len(rest), 'more finding')}</summary>"
        yield f"{Table(('', 'Finding', 'Where', 'Why'), rows).html(None)}</details>"


def _steps(report: Report, pictures: _Pictures) -> Iterator[str]:
    result = report.result
    every = [step for step in result.steps if step.notable] or result.steps
    steps = every[:_STEPS_IN_FULL]
    names = Names(result.model.graph, (op for step in result.steps for op in step.added))
    if not steps:
        return
    yield "<h2>Steps</h2>"
    if len(every) > len(steps):
        yield f"<p>These are the first {len(steps):,} of {len(every):,}. The list below them has all.</p>"
    yield '<div class="steps">'
    for index, step in enumerate(steps):
        moves = (("First", 0), ("Previous", index - 1), ("Next", index + 1), ("Last", len(steps) - 1))
        buttons = "".join(f'<label for="s{to % len(steps)}">{label}</label>' for label, to in moves)
        yield (
            f'<input type="radio" name="step" id="s{index}"{" checked" if index == 0 else ""}><div class="step">'
            f"<nav>{buttons}Step {index + 1} of {len(steps)}</nav>{step_html(step, names)}"
            f"{pictures.html(picture_of(step) if pictures.room > 0 else None)}</div>"
        )
    rows = [(step.place, step.rule, step.explanation) for step in result.steps if step.topic != "blocker"]
    yield f"</div><details><summary>All {len(rows):,} steps, with the housekeeping</summary>"
    yield f"{Table(('Where', 'Rule', 'Why'), rows).html(None)}</details>"


def page(report: Report) -> str:
    pictures = _Pictures()
    widgets = (Path(__file__).parents[1] / "widgets" / "canvas.css").read_text(encoding="utf-8")
    colour, mark = ("good", "✓") if report.ok else ("bad", "✗")
    parts = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{escape(report.result.model.name)}: TOSA conversion</title>",
        f'<style>{widgets}{themed_stylesheet()}{_STYLE}</style><body class="tx-root"><main class="tx-canvas">',
        f'<h1 class="tx-{colour}">{mark} {text_html(report.headline)}</h1>',
        replace(report.result.summary(), diagnostics=report.diagnostics).html(None, headed=False),
        *_findings(report, pictures),
        *_steps(report, pictures),
    ]
    if report.check and report.compared:
        chart = svg(comparison_chart(report.check, worst_layer(report.check)))
        parts += [
            "<h2>Comparison</h2>",
            chart,
            replace(report.check.summary(), diagnostics=()).html(None, headed=False),
        ]
    parts += ["<h2>How this was made</h2>", Table(("", ""), list(report.setting.items())).html(None), "</main></html>"]
    return "".join(parts)
