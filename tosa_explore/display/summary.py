"""The short account of a result, which is written once and shown as plain text or as HTML."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape

from ..ir import Diagnostic
from .text import printable, text_html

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
        body = "".join(table.html(most) for table in tables if table.rows)
        return f"<div>{headline}{body}</div>" if headed else f"<div>{body}</div>"
