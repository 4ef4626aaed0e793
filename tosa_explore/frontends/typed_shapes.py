"""Shapes and other things for each input, as people type them on a command line or in a field."""

import re
from collections.abc import Sequence
from typing import Any

from ..errors import InputError


def shape_from(text: str) -> tuple[int, ...]:
    sizes = [size for size in re.split(r"[x×,\s]+", text.strip("[]() ")) if size]
    if not all(size.isascii() and size.isdigit() for size in sizes):
        raise InputError(f"A shape is written like 1x224x224x3, not {text!r}.")
    return tuple(map(int, sizes))


def per_input(items: Sequence[str] | None, parse: Any) -> Any:
    """Items written as `name=text` give a mapping, and items with no name give a list. `parse` reads each text."""
    if not items:
        return None
    names, _, texts = zip(*(item.rpartition("=") for item in items))
    if not any(names):
        return list(map(parse, texts))
    if not all(names):
        raise InputError("Give every input by name, or all of them in order without names.")
    if len(set(names)) < len(names):
        raise InputError(f"An input is named twice in {' '.join(items)}.")
    return dict(zip(names, map(parse, texts)))
