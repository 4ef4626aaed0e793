"""Saves a diagram in the format that its file name asks for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import InputError
from ..files import StrPath, replacing
from .scenes.scene import Scene
from .svg import svg

FORMATS = (".svg", ".png", ".pdf", ".gif")


def save(path: StrPath, scene: Scene, frames: Callable[[], Sequence[Scene]] = tuple) -> Path:
    """`frames` is called only for a GIF. Without any, the GIF is the scene alone."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"A diagram is saved as {', '.join(FORMATS)}, and {path} is none of them.")
    if suffix == ".svg":
        data = svg(scene, standalone=True).encode()
    else:
        from . import stills

        if suffix == ".gif":
            data = stills.gif(frames() or [scene])
        else:
            data = stills.png(scene, scale=2) if suffix == ".png" else stills.pdf(scene)
    with replacing(path) as scratch:
        scratch.write_bytes(data)
    return Path(path)
