"""Takes off what terminals, mail, Markdown and loggers add to a text. Every line keeps its number."""

import re
from collections import Counter
from itertools import pairwise

from .quotes import DIAGNOSTIC, LONGEST_PREFIX, OP_START

_COLOUR = re.compile(r"(?:\x1b|␛|\\x1b|\\033)?\[[0-9;]{1,20}m|\x1b\[[0-9;?]{0,20}[A-Za-z]")
_FENCE = re.compile(r"^[ \t>]*(```|~~~)[\w+-]*[ \t]*$", re.MULTILINE)
_CHATTER = ("WARNING: Different TOSA", "[INFO] ", "VGF [", "Successfully saved", "Warning: will overwr")
"""How the lines start that Arm's tools print among the MLIR."""
_CHATTER_LINE = re.compile(f"^(?:{'|'.join(map(re.escape, _CHATTER))}).*", re.MULTILINE)
_COMMAND = re.compile(r"^\$ .*", re.MULTILINE)
_QUOTE = re.compile(r"^(?:> ?)+", re.MULTILINE)
_KNOWN_PREFIX = r"(?:\[?\d{4}-\d\d-\d\d[T ][\d:.,]{5,20}Z?\]? ?|E(?: {3}|$))+"  # a timestamp, or pytest's mark
_NO_PREFIX = re.compile(rf"//|{DIAGNOSTIC}|%\w|\{{")


def mentions(text: str, *words: str) -> bool:
    """`in` is slow on hexadecimal weights. A search for one character is not, so this looks for a word's first."""
    for word in words:
        at = -1
        while (at := text.find(word[0], at + 1)) >= 0:
            if text.startswith(word, at):
                return True
    return False


def cleaned(text: str) -> str:
    """Without colours, fences, quote marks, and the chatter of tools."""
    text = text.removeprefix("\ufeff").replace("\xa0", " ")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if mentions(text, "\x1b", "[0m"):
        text = _COLOUR.sub("", text)
    if mentions(text, "```", "~~~"):
        text = _FENCE.sub("", text)
    if mentions(text, *_CHATTER):
        text = _CHATTER_LINE.sub("", text)
    return _QUOTE.sub("", text) if text.startswith(">") or mentions(text, "\n> ") else text


def _prefix_pattern(line: str) -> str | None:
    """A pattern for what stands before the op on a line, in which any word with a digit may be another."""
    start = OP_START.search(line, 0, 2 * LONGEST_PREFIX)
    prefix = line[: start.start()].strip() if start else ""
    if not prefix or len(prefix) > LONGEST_PREFIX or _NO_PREFIX.search(prefix):
        return None
    parts = (
        r"(?=[^\W\d]*\d)\w++" if re.search(r"\d", part) else re.escape(part) for part in re.findall(r"\w+|\S", prefix)
    )
    return "".join(rf"[ \t]*{part}" for part in parts) + r"(?!\w)"


def without_prefixes(text: str) -> str:
    """Without what a CI, a test runner or a logger puts before each line. Ops on neighbouring lines show what it is."""
    patterns = (_prefix_pattern(line) for line in text.split("\n") if line.strip())
    shared = Counter(first for first, second in pairwise(patterns) if first and first == second)
    learnt = sorted((pattern for pattern, _ in shared.most_common(4)), key=len, reverse=True)
    return re.sub(f"^(?:{'|'.join([*learnt, _KNOWN_PREFIX])})", "", text, flags=re.MULTILINE)


def without_commands(text: str) -> str:
    """Without the lines that were typed at a shell's prompt."""
    return _COMMAND.sub("", text) if mentions(text, "$ ") else text
