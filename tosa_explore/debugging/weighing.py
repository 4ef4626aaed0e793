"""Weighs the errors of a log against the findings on the ops that it quotes, so that each cause is one error."""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..frontends.logs import Hint, accepts_old_forms
from ..ir import Diagnostic

_ABOUT_THE_QUOTE = ("no-op-quoted", "not-shown", "nothing-to-repair")
"""These stop a conversion, but they are not why the tool failed."""
_OF_A_WHOLE_FUNCTION = ("dynamic-shape", "not-tosa", "unreadable", "type-conflict", "undefined-value", "no-return")
"""The findings that can explain an error although they are not about one op."""
_CONSEQUENCES = ("dynamic-shape", "not-tosa", "unknown-op")
"""What an op that a tool gave up on usually shows, whatever the reason was."""


def _note(finding: Diagnostic) -> Diagnostic:
    return replace(finding, severity="note")


class _Faults:
    """The findings that could explain an error, by line and by the name of their op."""

    def __init__(self, findings: Iterable[Diagnostic]) -> None:
        faults = (each for each in findings if each.blocks and (each.op or each.code in _OF_A_WHOLE_FUNCTION))
        self._by_line = sorted(faults, key=_line)
        self._by_op: dict[str, dict[str, Diagnostic]] = {}
        for each in self._by_line:
            self._by_op.setdefault(each.op.name if each.op else "func.func", {}).setdefault(each.code, each)

    def quoted_by(self, hint: Hint) -> list[Diagnostic]:
        """Those in the lines that follow its errors."""
        ends = ([bisect.bisect_left(self._by_line, at, key=_line) for at in (s.start, s.stop)] for s in hint.spans)
        return [each for start, stop in ends for each in self._by_line[start:stop]]

    def named_by(self, hint: Hint) -> list[Diagnostic]:
        """One of each code on the ops that it names, for MLIR that was pasted apart from its log."""
        return [each for name in hint.op_names for each in self._by_op.get(name, {}).values()]


def _line(finding: Diagnostic) -> int:
    return finding.line or 0


def weighed(findings: Sequence[Diagnostic], hints: Sequence[Hint]) -> list[Diagnostic]:
    """Errors first. A hint goes if a finding says the same, and is a note if one says more. An unknown error stays."""
    beside_the_point = (*_ABOUT_THE_QUOTE, "outdated") if accepts_old_forms(hints) else _ABOUT_THE_QUOTE
    findings = [_note(each) if each.code in beside_the_point else each for each in findings]
    faults = _Faults(findings)
    changed: dict[Diagnostic, Diagnostic | None] = {}
    kept: list[Diagnostic] = []
    for hint in hints:
        if hint.conclusive:
            kept.append(hint)
            for each in faults.quoted_by(hint):
                if each.code in _CONSEQUENCES:
                    changed[each] = None if each.code == hint.code else _note(each)
            continue
        related = faults.quoted_by(hint) or faults.named_by(hint)
        if not any(each.code == hint.code for each in related):
            kept.append(_note(hint) if related else hint)
    left = filter(None, (changed.get(each, each) for each in findings))
    return sorted((*left, *kept), key=lambda each: (not each.blocks, each.line is None, _line(each)))
