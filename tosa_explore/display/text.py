"""Numbers as words, and the user's text made safe for a terminal, for HTML or for JSON."""

import json
from collections.abc import Iterable
from html import escape
from typing import Any

from ..errors import ExploreError


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: float) -> str:
    return f"{value:.2g}" if not 100 <= value < 1e5 else f"{value:.0f}"


def device_text(name: str, model: str) -> str:
    return f"the GPU ({model})" if name == "cuda" else "the CPU"


def text_html(text: str) -> str:
    """The user's text, safe in HTML. A dollar sign gets an element of its own, or MathJax would typeset a pair."""
    return escape(text).replace("$", "<span>$</span>")


def printable(text: str) -> str:
    """The user's text, safe on one line of a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def code_html(lines: Iterable[str], copyable: bool = False) -> str:
    rows = "".join(f"<div>{text_html(line)}</div>" for line in lines)
    classes = "tx-code tx-call" if copyable else "tx-code"
    return f'<div class="{classes}">{rows}</div>'


def error_html(error: Exception) -> str:
    text = str(error) if isinstance(error, ExploreError) else f"{type(error).__name__}: {error}"
    return f'<p class="tx-bad" role="alert">✗ {text_html(text)}</p>'


def as_json(data: Any) -> str:
    """JSON has no infinity or NaN, so they are written as text."""
    return json.dumps(json.loads(json.dumps(data), parse_constant=str), indent=2)
