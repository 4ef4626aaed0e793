"""Ops and source lines as HTML, with what changed or what is at fault marked."""

import difflib
import re
from collections.abc import Collection, Sequence

from ...display import count, text_html
from ...ir import Op
from ...legalizer import Step
from ...mlir import Names, brief
from ...mlir.brief import operand_text
from ...verifier import Constraint

_MOST_LINES = 200
_LONGEST_LINE = 420


def _marked(line: str, other: str | None) -> str:
    """The line, with the words that its counterpart on the other side lacks marked."""
    if other is None or len(line) > _LONGEST_LINE:
        return text_html(line)
    ours, theirs = (re.findall(r"\w+|\W", text) for text in (line, other))
    pieces = []
    for change, start, stop, _, _ in difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        text = text_html("".join(ours[start:stop]))
        pieces.append(text if change == "equal" or not text else f"<mark>{text}</mark>")
    return "".join(pieces)


def diff_lines(ops: Sequence[Op], others: Sequence[Op], names: Names, sign: str, kept: Sequence[Op] = ()) -> str:
    """One side of a diff. `kept` ops are context."""
    twins = {other.name: other for other in reversed(others)}
    lines = []
    for op in ops[:_MOST_LINES]:
        if op in kept:
            lines.append(f"<div>  {text_html(brief(op, names))}</div>")
        else:
            kind, twin = "added" if sign == "+" else "removed", twins.get(op.name)
            text = _marked(brief(op, names), brief(twin, names) if twin else None)
            lines.append(f'<div class="tx-{kind}">{sign} {text}</div>')
    if len(ops) > _MOST_LINES:
        lines.append(f'<div class="tx-muted">  and {count(len(ops) - _MOST_LINES, "more op")}</div>')
    return "".join(lines)


def _constraints(title: str, found: Sequence[Constraint], pending: bool = False) -> str:
    broken = '<li class="tx-muted">Left for a later step: ' if pending else '<li class="tx-bad">✗ '
    holding = '<li class="tx-good">✓ '
    items = "".join(f"{holding if each.holds else broken}{text_html(each.text)}</li>" for each in found)
    return items and f"<h4>{title}</h4><ul>{items}</ul>"


def step_diff(step: Step, names: Names) -> str:
    """The ops before and after, and the constraints that the step met."""
    before = diff_lines(step.before, step.added, names, "-", step.kept)
    if step.topic == "blocker":
        return f'<h4>Left in the graph</h4><div class="tx-code">{before}</div>'
    after = diff_lines(step.after, step.removed, names, "+", step.kept)
    for old, new in step.replaced.items():
        after += f'<div class="tx-added">+ {text_html(f"{names[old]} is now {operand_text(new, names)}")}</div>'
    failed, holding = step.constraints() if len(step.added) <= _MOST_LINES else ([], [])
    return (
        f'<div class="tx-code">{before}{after}</div>{_constraints("Broken before", failed)}'
        f"{_constraints('Checked after', holding, pending=step.topic != 'spirv')}"
    )


def source_lines(lines: Sequence[str], chosen: int | None, guilty: Collection[int | None], context: int = 2) -> str:
    """The lines around one, with every guilty line marked."""
    if not chosen or not lines:
        return ""
    shown = []
    for number in range(max(chosen - context, 1), min(chosen + context, len(lines)) + 1):
        line = lines[number - 1].strip()
        line = line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE // 2]} … {line[-_LONGEST_LINE // 2 :]}"
        mark = "▶" if number == chosen else "✗" if number in guilty else " "
        text = f'{mark} <span class="tx-muted">{number}</span> {text_html(line)}'
        shown.append(f'<div class="{"tx-removed" if number in guilty else ""}">{text}</div>')
    return f'<div class="tx-code">{"".join(shown)}</div>'
