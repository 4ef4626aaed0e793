"""One step as HTML: why it happened, the ops before and after, and the constraints that it met."""

import difflib
import re
from collections.abc import Sequence

from ..display import text_html
from ..ir import Op
from ..legalizer import Step
from ..mlir import Names, brief
from ..mlir.brief import operand_text
from ..verifier import Constraint


def _marked(line: str, other: str | None) -> str:
    """The line, with the words that its counterpart on the other side lacks marked."""
    if other is None:
        return text_html(line)
    ours, theirs = (re.findall(r"\w+|\W", text) for text in (line, other))
    pieces = []
    for change, start, stop, _, _ in difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        text = text_html("".join(ours[start:stop]))
        pieces.append(text if change == "equal" or not text else f"<mark>{text}</mark>")
    return "".join(pieces)


def diff_lines(ops: Sequence[Op], others: Sequence[Op], names: Names, sign: str, kept: Sequence[Op] = ()) -> str:
    """One side of a diff. `kept` ops are context."""
    lines = []
    for op in ops:
        twin = next((brief(other, names) for other in others if other.name == op.name), None)
        if op in kept:
            lines.append(f"<div>  {text_html(brief(op, names))}</div>")
        else:
            kind = "added" if sign == "+" else "removed"
            lines.append(f'<div class="tx-{kind}">{sign} {_marked(brief(op, names), twin)}</div>')
    return "".join(lines)


def _constraints(title: str, found: Sequence[Constraint], pending: bool = False) -> str:
    broken = '<li class="tx-muted">Left for a later step: ' if pending else '<li class="tx-bad">✗ '
    holding = '<li class="tx-good">✓ '
    items = "".join(f"{holding if each.holds else broken}{text_html(each.text)}</li>" for each in found)
    return items and f"<h4>{title}</h4><ul>{items}</ul>"


def step_html(step: Step, names: Names) -> str:
    before = diff_lines(step.before, step.added, names, "-", step.kept)
    after = diff_lines(step.after, step.removed, names, "+", step.kept)
    for old, new in step.replaced.items():
        after += f'<div class="tx-added">+ {text_html(f"{names[old]} is now {operand_text(new, names)}")}</div>'
    failed, holding = step.constraints()
    columns = [("Before", before, _constraints("Broken before", failed))]
    if step.topic == "blocker":
        columns = [("Left in the graph", before, "")]
    else:
        columns.append(
            (
                "After",
                after or "<div>  (nothing)</div>",
                _constraints("Checked after", holding, pending=step.topic != "spirv"),
            )
        )
    sides = "".join(
        f'<div><h4>{title}</h4><div class="tx-code">{code}</div>{rest}</div>' for title, code, rest in columns
    )
    return (
        f'<h3>{step.rule} <span class="tx-tag">{step.topic}</span> '
        f'<span class="tx-muted">{text_html(step.op.name)} in {text_html(step.place)}</span></h3>'
        f'<p>{text_html(step.explanation)}</p><p class="tx-muted">{text_html(step.lesson)}</p>'
        f'<div class="tx-columns">{sides}</div>'
    )
