"""Short accounts of results, each written once and shown as plain text or as HTML."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape

from ..comparison import Comparison, LayerCheck
from ..comparison.forms import Forms
from ..debugging import Diagnosis
from ..ir import Diagnostic
from ..legalizer import Trace

_LEFT = ' style="text-align:left"'


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    more: str = ""
    """Where to find the rows that a short display leaves out."""

    def cut(self, most: int | None) -> tuple[Sequence[Sequence[str]], str]:
        left = len(self.rows) - (most or len(self.rows))
        return (
            (self.rows[:most], f"... and {left} more, in {self.more}.") if left > 0 and self.more else (self.rows, "")
        )

    def lines(self, most: int | None) -> Iterator[str]:
        rows, rest = self.cut(most)
        widths = [max(map(len, column)) for column in zip(self.header, *rows)]
        for row in (self.header, *rows):
            yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip()
        yield from filter(None, [rest])

    def html(self, most: int | None) -> str:
        rows, rest = self.cut(most)
        head = "".join(f"<th{_LEFT}>{escape(cell)}</th>" for cell in self.header)
        body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
        table = f'<table style="margin:0 0 12px"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
        return table + (rest and f"<p>{escape(rest)}</p>")


def _cell(text: str) -> str:
    """A long name may break anywhere, so that the short cells beside it need not break at all."""
    wrapping = "overflow-wrap:anywhere" if len(text) > 24 else "white-space:nowrap"
    return f'<td style="text-align:left;{wrapping}">{text_html(text)}</td>'


def text_html(text: str) -> str:
    """The user's text, safe in HTML. A dollar sign gets an element of its own, or MathJax would typeset a pair."""
    return escape(text).replace("$", "<span>$</span>")


def printable(text: str) -> str:
    """The user's text, safe on one line of a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def code_html(lines: Iterable[str], copyable: bool = False) -> str:
    rows = "".join(f"<div>{text_html(line)}</div>" for line in lines)
    return f'<div class="tx-code{" tx-call" * copyable}">{rows}</div>'


def _grouped(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Errors first. Notes that say the same of many layers are one line."""
    notes: dict[tuple[str, str], list[Diagnostic]] = {}
    for each in diagnostics:
        if not each.blocks:
            notes.setdefault((each.code, each.message), []).append(each)
    merged = [
        replace(first, layer=f"{first.layer} and {len(rest)} more".strip(), op=None) if rest else first
        for first, *rest in notes.values()
    ]
    return [each for each in diagnostics if each.blocks] + merged


@dataclass(frozen=True)
class Summary:
    ok: bool
    headline: str
    diagnostics: Sequence[Diagnostic]
    tables: Sequence[Table] = ()

    def text(self, most: int | None = 12) -> str:
        blocks = [[self.headline, *map(str, _grouped(self.diagnostics))]]
        blocks += [list(table.lines(most)) for table in self.tables if table.rows]
        return "\n\n".join("\n".join(map(printable, block)) for block in blocks)

    def html(self, most: int | None = 12, headed: bool = True) -> str:
        findings = [
            (f"{'✗' if each.blocks else 'note:'} {each.code}", each.place, f"{each.message} {each.repair or ''}")
            for each in _grouped(self.diagnostics)
        ]
        tables = [Table(("Finding", "Where", "Why"), findings), *self.tables]
        headline = f"<p><strong>{'✓' if self.ok else '✗'} {text_html(self.headline)}</strong></p>"
        return f"<div>{headline * headed}{''.join(table.html(most) for table in tables if table.rows)}</div>"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def of_trace(trace: Trace) -> Summary:
    graph, name = trace.graph, trace.model.name
    steps = count(sum(step.topic != "blocker" for step in trace.steps), "step")
    if trace.ok:
        needs = f" It needs the extensions {', '.join(trace.extensions)}." if trace.extensions else ""
        skipped = sum(each.code == "not-checked" for each in trace.diagnostics)
        needs += f" {count(skipped, 'op')} could not be checked." * bool(skipped)
        headline = f"{name} converts to legal TOSA 1.0: {count(len(graph.ops), 'op')}, after {steps}.{needs}"
    else:
        headline = f"{name} did not convert: {count(len(trace.blockers), 'blocker')} left after {steps}."
    tensors = [("input", value.name, str(value.type)) for value in graph.inputs]
    tensors += [("output", label, str(value.type)) for label, value in zip(graph.output_names, graph.outputs)]
    rules = Counter(step.rule for step in trace.steps if step.notable and step.topic != "blocker")
    tables = [
        Table(("Tensor", "Name", "Type"), tensors, ".graph"),
        Table(("Window and repair rules", "Steps"), [(rule, str(times)) for rule, times in rules.items()]),
    ]
    return Summary(trace.ok, headline, trace.diagnostics, tables)


def of_verdict(found: Diagnosis) -> Summary:
    errors = sum(each.blocks for each in found.diagnostics)
    skipped = sum(each.code == "not-checked" for each in found.diagnostics)
    if found.model.hints:
        headline = f"The log gives {count(errors, 'finding')}."
    elif errors:
        headline = f"{found.model.name} is not legal {found.standard}: {count(errors, 'finding')}."
    elif skipped:
        headline = (
            f"{found.model.name} breaks no rule that was checked, but {count(skipped, 'op')} could not be checked."
        )
    else:
        headline = f"{found.model.name} is legal {found.standard}."
    return Summary(not errors, headline, found.diagnostics)


def number(value: float) -> str:
    return f"{value:.2g}" if not 100 <= value < 1e5 else f"{value:.0f}"


def share_text(check: LayerCheck) -> str:
    return (
        "must be equal" if check.exact or math.isinf(check.isolated.share) else f"{number(100 * check.isolated.share)}%"
    )


def device_text(found: Comparison) -> str:
    return f"the GPU ({found.device_model})" if found.device == "cuda" else "the CPU"


def comparison_headline(found: Comparison) -> str:
    """It says "agrees" alone only if every layer and every output does."""
    tosa, layers = f"TOSA on {device_text(found)}", count(len(found.layers), "layer")
    failed = sum(not check.ok for check in found.layers)
    outputs = count(sum(each.differing > 0 for each in found.outputs), "output")
    if found.has("nothing-to-compare"):
        return "There was nothing to compare, because no step changed what is computed."
    if failed:
        return f"{tosa} differs from {found.reference} in {count(failed, 'layer')}."
    if found.has("output-differs"):
        return f"{tosa} differs from {found.reference} in {outputs}, end to end."
    if not found.ok:
        return f"The model could not be compared whole. {layers} ran on {device_text(found)}."
    if found.has("drift"):
        return (
            f"{tosa} differs from {found.reference} in {outputs}, but no more than the source itself moves under "
            f"rounding. No layer is past its bound."
        )
    if found.has("nan-differs"):
        return f"{tosa} agrees with {found.reference} in {layers}, except in max pool windows that hold NaN or -inf."
    return f"{tosa} agrees with {found.reference} in {layers}."


def layer_label(check: LayerCheck) -> str:
    if not check.ok:
        return f"✗ {check.layer}"
    return f"≠ {check.layer}" if check.isolated.excused else f"✓ {check.layer}"


def _layer_verdict(check: LayerCheck) -> str:
    if not check.ok:
        return "DIFFERS"
    return "ok but for NaN" if check.isolated.excused else "ok"


def of_comparison(found: Comparison) -> Summary:
    outputs = [
        (each.name, str(each.type), number(each.error), number(each.scale), f"{each.differing:,}")
        for each in found.outputs
    ]
    layers = [
        (
            c.layer,
            _layer_verdict(c),
            number(c.isolated.error),
            share_text(c),
            number(c.accumulated),
            number(c.scale),
        )
        for c in sorted(found.layers, key=lambda check: check.ok)
    ]
    tables = [
        Table(("Output", "Type", "Largest error", "Largest value", "Elements that differ"), outputs, ".outputs"),
        Table(
            ("Layer", "", "Isolated error", "Share of bound", "Accumulated error", "Largest value"), layers, ".layers"
        ),
    ]
    return Summary(found.ok, comparison_headline(found), found.diagnostics, tables)


def of_forms(found: Forms) -> Table:
    rows = [
        (row.layer, row.name, row.device, f"{number(1000 * row.seconds)} ms", number(row.error)) for row in found.rows
    ]
    return Table(("Layer", "Form", "Ran on", "Time", "Largest difference from TensorFlow"), rows)
