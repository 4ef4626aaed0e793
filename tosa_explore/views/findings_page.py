"""A verdict as HTML: the findings, the guilty lines of the source, the picture and the repair."""

from collections.abc import Sequence

from ..debugging import objections
from ..display import text_html
from ..ir import Diagnostic
from ..legalizer import Result
from ..mlir import Names
from ..views.scenes.scene import Part, Spot
from .step_page import diff_lines

_CONTEXT, _LONGEST_LINE, _LISTED = 3, 420, 200


def _finding_html(finding: Diagnostic, index: int, chosen: bool) -> str:
    colour, mark = ("bad", "✗") if finding.blocks else ("muted", "note")
    return (
        f'<li data-at="{Spot(Part.FINDING, (index,))}" class="{"tx-chosen" if chosen else ""}">'
        f'<span class="tx-{colour}">{mark} {finding.code}</span> '
        f'<span class="tx-muted">{text_html(finding.place)}</span> {text_html(finding.message)}</li>'
    )


def findings_html(findings: Sequence[Diagnostic], selected: int) -> str:
    first = selected - selected % _LISTED
    listed = enumerate(findings[first : first + _LISTED], first)
    items = "".join(_finding_html(each, index, index == selected) for index, each in listed)
    html = f'<ul class="tx-findings">{items}</ul>'
    if len(findings) > _LISTED:
        html += f'<p class="tx-muted">Showing {_LISTED} at a time. The arrow keys reach the rest.</p>'
    return html


def source_html(lines: Sequence[str], findings: Sequence[Diagnostic], chosen: Diagnostic) -> str:
    """The lines around a finding, with every guilty line marked."""
    if not chosen.line or not lines:
        return ""
    guilty = {each.line for each in findings if each.blocks} | {chosen.line}
    shown = []
    for number in range(max(chosen.line - _CONTEXT, 1), min(chosen.line + _CONTEXT, len(lines)) + 1):
        line = lines[number - 1].strip()
        line = line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE // 2]} … {line[-_LONGEST_LINE // 2 :]}"
        mark = "▶" if number == chosen.line else "✗" if number in guilty else " "
        text = f'{mark} <span class="tx-muted">{number}</span> {text_html(line)}'
        shown.append(f'<div class="{"tx-removed" if number in guilty else ""}">{text}</div>')
    return f'<h4>Source</h4><div class="tx-code">{"".join(shown)}</div>'


def repair_html(result: Result, finding: Diagnostic) -> str:
    """What became of the finding's op, as a diff, with the steps in words."""

    def concerns(line: int | None, layer: str) -> bool:
        return line == finding.line if finding.line else layer == finding.layer

    if not finding.line and finding.code != "not-tosa" and finding.op:  # the rest of its layer is no repair of it
        return f"<h4>Repair</h4><p>{text_html(finding.repair)}</p>" if finding.repair else ""
    if finding.op is None:
        steps = [step for step in result.steps if step.fixes_batch and finding.code == "dynamic-shape"]
        before, after = [op for step in steps for op in step.removed], [op for step in steps for op in step.added]
    else:
        steps = [step for step in result.steps if concerns(step.op.line, step.layer) and step.topic != "blocker"]
        before, after = (
            [op for op in graph.ops if concerns(op.line, op.layer)] for graph in (result.model.graph, result.graph)
        )
    left = [each for each in result.blockers if each.op and finding.op and concerns(each.line, each.layer)]
    reasons = dict.fromkeys(f"{each.message} {each.repair or ''}" for each in left)
    verdict = "".join(f'<p class="tx-bad">✗ {text_html(reason)}</p>' for reason in reasons)
    if not steps:
        advice = verdict if finding.code == "not-tosa" else finding.repair and f"<p>{text_html(finding.repair)}</p>"
        return f"<h4>Repair</h4>{advice}" if advice else ""
    names = Names(result.model.graph)
    diff = diff_lines(before, after, names, "-") + diff_lines(after, before, names, "+")
    words = "".join(f"<p><b>{step.rule}</b>: {text_html(step.explanation)}</p>" for step in steps if step.notable)
    if not verdict and (still_wrong := objections(after if finding.op else result.graph.ops, result)):
        why = still_wrong[0] if finding.op else finding.repair or still_wrong[0]
        verdict = f'<p class="tx-bad">✗ That is not yet legal TOSA. {text_html(why)}</p>'
    verdict = verdict or '<p class="tx-good">✓ The verifier accepts the repaired ops.</p>'
    return f'<h4>Repair</h4><div class="tx-code">{diff}</div>{words}{verdict}'
