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
    pairs = [item.rpartition("=")[::2] for item in items or ()]
    if len({bool(name) for name, _ in pairs}) > 1:
        raise InputError("Give every input by name, or all of them in order without names.")
    if pairs and pairs[0][0]:
        if len(dict(pairs)) < len(pairs):
            raise InputError(f"An input is named twice in {' '.join(items or ())}.")
        return {name: parse(text) for name, text in pairs}
    return [parse(text) for _, text in pairs] or None
