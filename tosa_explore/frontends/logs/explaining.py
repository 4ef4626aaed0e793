"""Says what each error in a log means, or that it is not known."""

import bisect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from ...ir import Diagnostic
from .entries import Entry, entries
from .known import KNOWN, Known, Weight
from .tools import ANY_CONVERTER, TOOL_BY_SIGN, Tool, blamed

_SIGNS_OF_A_LOG = re.compile(
    r"^(?![ \t]*//).{0,400}?(?:\berror\b|\bnote:|Error\b|Exception\b|\bTraceback\b|\bfailed\b|ERROR)", re.MULTILINE
)
_TOOL_SIGN = re.compile("|".join(map(re.escape, TOOL_BY_SIGN)))
_SOURCE_OP_BELOW = re.compile(r'.*\n[ \t]*%\S{1,99} = "?(?:tfl?|torch|onnx)\.')
"""Below an error about an op that it has just made, a converter shows the op that it made it from."""
_NEARBY = 3000  # characters
_CODES_THAT_OLD_FORMS_CAUSE = ("outdated", "unrecognised", "no-cause", "tool-crash")


@dataclass(frozen=True, slots=True, kw_only=True)
class Hint(Diagnostic):
    """What an error in a log means. One stands for all the errors that mean the same."""

    tool: Tool | None = None
    """Who failed, if the log shows it."""
    conclusive: bool = False
    """Whether it is the cause, whatever else is wrong with the ops that the log quotes."""
    mended_by_writing: bool = False
    """Whether writing the ops out again mends it, as it does a spelling that the tool rejects."""
    op_names: frozenset[str] = frozenset()
    spans: tuple[range, ...] = ()
    """The lines from each of its errors up to the next error."""


class _Meaning(NamedTuple):
    known: Known | None
    message: str
    advice: str


class _Log:
    def __init__(self, text: str) -> None:
        self.text = text
        self._signs = [(sign.start(), TOOL_BY_SIGN[sign[0]]) for sign in _TOOL_SIGN.finditer(text)]
        self._mentions = cache(lambda pattern: bool(re.search(pattern, text)))
        self._matches = cache(_matches)

    def running(self, entry: Entry) -> Tool | None:
        """The tool that was named last, up to the end of the error's line, or else the first that is named after."""
        before = bisect.bisect(self._signs, entry.at + len(entry.message), key=lambda sign: sign[0])
        if self._signs:
            return self._signs[max(before - 1, 0)][1]
        is_converting = entry.op_name.startswith("tosa.") and _SOURCE_OP_BELOW.match(self.text, entry.at)
        return ANY_CONVERTER if is_converting else None

    def meaning(self, entry: Entry, end: int) -> _Meaning | None:
        """`end` is where the next error starts."""
        nearby = self.text[entry.at : min(end, entry.at + _NEARBY)]
        for known, found in self._matches(entry.message, entry.op_name):
            context = re.search(known.nearby, nearby)
            if context and not (known.unless and self._mentions(known.unless)):
                words = {"op": entry.op_name or "an op"} | found | context.groupdict()
                return _Meaning(known, known.cause.format(**words), known.advice.format(**words))
        if not entry.surely_an_error:
            return None
        return _Meaning(None, f"This error is not one that tosa_explore knows: {entry.message}", "")


def _matches(message: str, op_name: str) -> list[tuple[Known, dict[str, str]]]:
    rows = ((known, known.match(message, op_name)) for known in KNOWN)
    return [(known, found.groupdict()) for known, found in rows if found]


def _errors(log: _Log) -> list[tuple[Entry, _Meaning]]:
    """Less those that only repeat that another has happened. If all do, the table's first stands for them."""
    found = list(entries(log.text))
    starts = [entry.at for entry in found if entry.surely_an_error] + [len(log.text)]
    meanings = ((entry, log.meaning(entry, starts[bisect.bisect(starts, entry.at)])) for entry in found)
    errors = [(entry, meaning) for entry, meaning in meanings if meaning and _weight(meaning) is not Weight.HARMLESS]
    telling = [(entry, meaning) for entry, meaning in errors if _weight(meaning) is not Weight.SEQUEL]
    return telling or sorted(errors, key=lambda error: KNOWN.index(error[1].known))[:1]


def _weight(meaning: _Meaning) -> Weight:
    return meaning.known.weight if meaning.known else Weight.SYMPTOM


def _hint(log: _Log, meaning: _Meaning, places: Sequence[tuple[Entry, range]]) -> Hint:
    known, first = meaning.known, places[0][0]
    return Hint(
        known.code if known else "unrecognised",
        meaning.message,
        line=first.line,
        repair=meaning.advice or None,
        tool=blamed(known.tool if known else None, log.running(first)),
        conclusive=_weight(meaning) is Weight.CAUSE,
        mended_by_writing=known is not None and known.mended_by_writing,
        op_names=frozenset(entry.op_name for entry, _ in places),
        spans=tuple(span for _, span in places),
    )


def explanations(text: str) -> tuple[Hint, ...]:
    """A hint for each error, in order. There is none only if the text does not look like a log."""
    log = _Log(text)
    errors, end = _errors(log), text.count("\n") + 2
    if not errors and _SIGNS_OF_A_LOG.search(text):
        return (Hint("unrecognised", "No message in this log is one that tosa_explore knows.", spans=(range(end),)),)
    spans = (range(*lines) for lines in pairwise([*(entry.line for entry, _ in errors), end]))
    places: dict[_Meaning, list[tuple[Entry, range]]] = {}
    for (entry, meaning), span in zip(errors, spans):
        places.setdefault(meaning, []).append((entry, span))
    return tuple(_hint(log, meaning, each) for meaning, each in places.items())


def accepts_old_forms(hints: Iterable[Diagnostic]) -> bool:
    """Whether the tool failed for other reasons than that its ops are from before TOSA 1.0."""
    codes = {each.code for each in hints}
    return bool(codes) and codes.isdisjoint(_CODES_THAT_OLD_FORMS_CAUSE)
