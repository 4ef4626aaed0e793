"""What every picture can do: show as a PNG in a notebook and as its sentences in a terminal, and be saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .. import files
from .scenes.scene import Scene, in_a_row
from .svg_painter import svg

FORMATS = (".svg", ".png", ".pdf", ".gif")


class Animation(NamedTuple):
    scenes: Sequence[Scene] = ()
    milliseconds: int = 700
    """How long each scene is shown."""


class Drawing:
    def scene(self) -> Scene:
        raise NotImplementedError

    def frames(self) -> Animation:
        """The scenes of its GIF. If there are none, the GIF shows the still."""
        return Animation()

    def beside(self, *others: "Drawing") -> "Still":
        """One still of several pictures, side by side, for a slide."""
        return Still(in_a_row(*(each.scene() for each in (self, *others)), gap=40))

    def save(self, path: files.StrPath) -> Path:
        """Save as .svg, .png, .pdf or an animated .gif."""
        files.destination(path, "A diagram", FORMATS)  # so that it is refused before it is painted
        data = self._painted(Path(path).suffix.lower())
        return files.save(files.Output(Path(path), lambda file: file.write(data)), "A diagram", FORMATS)

    def _painted(self, suffix: str) -> bytes:
        if suffix == ".svg":
            return svg(self.scene(), standalone=True).encode()
        from .matplotlib_painter import gif, pdf, png

        if suffix == ".gif":
            scenes, milliseconds = self.frames()
            return gif(scenes or [self.scene()], milliseconds)
        return png(self.scene(), scale=2) if suffix == ".png" else pdf(self.scene())

    def __repr__(self) -> str:
        return self.scene().description

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        from .matplotlib_painter import MARGIN, png

        scene = self.scene()
        return png(scene, scale=1.5, small=True), {"width": round(scene.width) + 2 * MARGIN}


@dataclass(eq=False, repr=False)
class Still(Drawing):
    """A drawing of one fixed scene."""

    _scene: Scene

    def scene(self) -> Scene:
        return self._scene
