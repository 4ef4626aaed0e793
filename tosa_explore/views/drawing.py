"""What every picture can do: show as a PNG in a notebook and as its sentences in a terminal, and be saved."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..files import StrPath
from .scenes.scene import Scene, flow
from .svg_painter import svg

FORMATS = (".svg", ".png", ".pdf", ".gif")


class Animation(NamedTuple):
    scenes: Sequence[Scene] = ()
    milliseconds: int = 700
    """For each scene."""


def _painted(suffix: str, scene: Scene, frames: Callable[[], Animation]) -> bytes:
    if suffix == ".svg":
        return svg(scene, standalone=True).encode()
    from . import matplotlib_painter

    if suffix == ".gif":
        scenes, milliseconds = frames()
        return matplotlib_painter.gif(scenes or [scene], milliseconds)
    return matplotlib_painter.png(scene, scale=2) if suffix == ".png" else matplotlib_painter.pdf(scene)


def save_scene(path: StrPath, scene: Scene, frames: Callable[[], Animation]) -> Path:
    """Save in the format that the name asks for. Only a GIF calls `frames`, and with none it shows the scene."""
    files.destination(path, "A diagram", FORMATS)  # so that it is refused before it is painted
    data = _painted(Path(path).suffix.lower(), scene, frames)
    return files.save(files.Output(Path(path), lambda file: file.write(data)), "A diagram", FORMATS)


class Drawing:
    def scene(self) -> Scene:
        raise NotImplementedError

    def frames(self) -> Animation:
        return Animation()

    def beside(self, *others: "Drawing") -> "Still":
        """One still of several pictures, side by side, for a slide."""
        return Still(flow(*(each.scene() for each in (self, *others)), gap=40, width=math.inf))

    def save(self, path: StrPath) -> Path:
        """Save as .svg, .png, .pdf or an animated .gif."""
        return save_scene(path, self.scene(), self.frames)

    def __repr__(self) -> str:
        return self.scene().description

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        from . import matplotlib_painter

        scene = self.scene()
        return matplotlib_painter.png(scene, scale=1.5, small=True), {"width": round(scene.width) + 16}


class Still(Drawing):
    """A drawing of one fixed scene."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def scene(self) -> Scene:
        return self._scene
