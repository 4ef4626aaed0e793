"""A picture that shows as a PNG in a notebook and as its sentences in a terminal, and can be saved."""

import math
from collections.abc import Sequence
from pathlib import Path

from ..files import StrPath
from . import export
from .scenes.scene import Scene, flow


class Drawn:
    def scene(self) -> Scene:
        raise NotImplementedError

    def frames(self) -> Sequence[Scene]:
        return ()

    def beside(self, *others: "Drawn") -> "Still":
        """One still of several pictures, side by side, for a slide."""
        return Still(flow(*(each.scene() for each in (self, *others)), gap=40, width=math.inf))

    def save(self, path: StrPath) -> Path:
        """Save as .svg, .png, .pdf or an animated .gif."""
        return export.save(path, self.scene(), self.frames)

    def __repr__(self) -> str:
        return self.scene().description

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        from . import stills

        scene = self.scene()
        return stills.png(scene, scale=1.5, small=True), {"width": round(scene.width) + 16}


class Still(Drawn):
    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def scene(self) -> Scene:
        return self._scene
