"""A diagnosis as HTML: the findings, the guilty lines of the source, the picture and the repair."""

from collections.abc import Sequence

from ..debugging import objections
from ..ir import Diagnostic
from ..legalizer import Trace
from ..mlir import Names
from .step_page import diff_lines
from .summaries import text_html

_CONTEXT, _LONGEST_LINE, _LISTED = 3, 420, 200


def findings_html(findings: Sequence[Diagnostic], selected: int) -> str:
    first = selected - selected % _LISTED
    items = "".join(
        f'<li data-at="f{index}" class="{"tx-chosen" * (index == selected)}">'
        f'<span class="tx-{"bad" if each.blocks else "muted"}">{"✗" if each.blocks else "note"} {each.code}</span> '
        f'<span class="tx-muted">{text_html(each.place)}</span> {text_html(each.message)}</li>'
        for index, each in enumerate(findings[first : first + _LISTED], first)
    )
    more = f'<p class="tx-muted">Showing {_LISTED} at a time. The arrow keys reach the rest.</p>' * (
        len(findings) > _LISTED
    )
    return f'<ul class="tx-findings">{items}</ul>{more}'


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
        shown.append(f'<div class="{"tx-removed" * (number in guilty)}">{text}</div>')
    return f'<h4>Source</h4><div class="tx-code">{"".join(shown)}</div>'


def repair_html(trace: Trace, finding: Diagnostic) -> str:
    """What became of the finding's op, as a diff, with the steps in words."""

    def concerns(line: int | None, layer: str) -> bool:
        return line == finding.line if finding.line else layer == finding.layer

    if not finding.line and finding.code != "not-tosa" and finding.op:  # the rest of its layer is no repair of it
        return f"<h4>Repair</h4><p>{text_html(finding.repair)}</p>" if finding.repair else ""
    if finding.op is None:
        steps = [step for step in trace.steps if step.rule == "fix_batch" and finding.code == "dynamic-shape"]
        before, after = [op for step in steps for op in step.removed], [op for step in steps for op in step.added]
    else:
        steps = [step for step in trace.steps if concerns(step.op.line, step.layer) and step.topic != "blocker"]
        before, after = (
            [op for op in graph.ops if concerns(op.line, op.layer)] for graph in (trace.model.graph, trace.graph)
        )
    left = [each for each in trace.blockers if each.op and finding.op and concerns(each.line, each.layer)]
    reasons = dict.fromkeys(f"{each.message} {each.repair or ''}" for each in left)
    verdict = "".join(f'<p class="tx-bad">✗ {text_html(reason)}</p>' for reason in reasons)
    if not steps:
        advice = verdict if finding.code == "not-tosa" else finding.repair and f"<p>{text_html(finding.repair)}</p>"
        return f"<h4>Repair</h4>{advice}" if advice else ""
    names = Names(trace.model.graph)
    diff = diff_lines(before, after, names, "-") + diff_lines(after, before, names, "+")
    words = "".join(f"<p><b>{step.rule}</b>: {text_html(step.explanation)}</p>" for step in steps if step.notable)
    if not verdict and (still_wrong := objections(after if finding.op else trace.graph.ops, trace)):
        why = still_wrong[0] if finding.op else finding.repair or still_wrong[0]
        verdict = f'<p class="tx-bad">✗ That is not yet legal TOSA. {text_html(why)}</p>'
    verdict = verdict or '<p class="tx-good">✓ The verifier accepts the repaired ops.</p>'
    return f'<h4>Repair</h4><div class="tx-code">{diff}</div>{words}{verdict}'
