"""Saves a diagram in the format that its file name asks for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .. import files
from ..files import StrPath
from .scenes.scene import Scene
from .svg import svg

FORMATS = (".svg", ".png", ".pdf", ".gif")


def save(path: StrPath, scene: Scene, frames: Callable[[], Sequence[Scene]] = tuple) -> Path:
    """`frames` is called only for a GIF. Without any, the GIF is the scene alone."""
    suffix = Path(path).suffix.lower()
    files.destination(path, "A diagram", FORMATS)  # so that it is refused before it is painted
    if suffix == ".svg":
        data = svg(scene, standalone=True).encode()
    else:
        from . import stills

        if suffix == ".gif":
            data = stills.gif(frames() or [scene])
        else:
            data = stills.png(scene, scale=2) if suffix == ".png" else stills.pdf(scene)
    return files.save(files.Output(Path(path), lambda file: file.write(data)), "A diagram", FORMATS)
