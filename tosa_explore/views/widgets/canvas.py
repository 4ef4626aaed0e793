"""The one custom widget, which shows HTML built in Python and reports keys and the pointer, and the box around it."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from ...display import error_html, text_html
from ..drawing import FORMATS, Animation, save_scene
from ..scenes.scene import Scene, Spot
from ..svg_painter import themed_stylesheet


class Canvas(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8") + themed_stylesheet()
    html = traitlets.Unicode().tag(sync=True)
    takes_keys = traitlets.Bool(False).tag(sync=True)
    """Whether it takes the arrow keys pressed anywhere in the panel around it."""


def show(visible: bool, *controls: Any) -> None:
    for control in controls:
        control.layout.display = None if visible else "none"


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    """A widget with a canvas and a status line. An error in any of its callbacks shows in that line."""

    def __init__(self) -> None:
        super().__init__()
        self.add_class("tx-root")
        self.canvas, self.status = Canvas(takes_keys=True), Canvas()
        self.canvas.on_msg(self.guarded(lambda _, event, buffers: self._dispatch(event)))

    def guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            try:
                callback(*arguments)
            except KeyboardInterrupt:
                self.status.html = '<p class="tx-muted">Interrupted.</p>'
            except Exception as error:  # JupyterLab would hide it in the log console
                self.status.html = error_html(error)

        return call

    def watch(self, callback: Callable[[], None], *controls: Any) -> None:
        for control in controls:
            control.observe(self.guarded(lambda _: callback()), "value")

    def button(self, label: str, callback: Callable[[], None], **options: Any) -> Any:
        button = ipywidgets.Button(description=label, layout={"width": "auto"}, **options)
        button.on_click(self.guarded(lambda _: callback()))
        return button

    def export_controls(self, stem: str) -> list[Any]:
        """A menu of formats and a button that saves the picture beside the notebook, never over another file."""
        suffix = ipywidgets.Dropdown(options=FORMATS, layout={"width": "max-content", "margin": "2px 2px 2px auto"})
        suffix.add_class("tx-format")

        def save() -> None:
            stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            names = (f"{each}{suffix.value}" for each in stems)
            self.status.html = '<p class="tx-muted">Saving…</p>'
            path = save_scene(next(name for name in names if not Path(name).exists()), self.scene(), self.frames)
            self.status.html = f"<p>Saved {text_html(str(path))} in the notebook's folder.</p>"

        return [suffix, self.button("Save", save, icon="download")]

    def scene(self) -> Scene:
        """The picture on show."""
        raise NotImplementedError

    def frames(self) -> Animation:
        """Its animation, if it has one."""
        return Animation()

    def _dispatch(self, event: dict[str, Any]) -> None:
        [(kind, detail)] = event.items()
        if kind == "key":
            self.on_key(detail)
        elif kind == "turn":
            self.on_turn(*detail)
        elif kind == "click":
            self.on_click(Spot.parse(detail))
        else:
            self.on_hover(Spot.parse(detail) if detail else None)

    def on_key(self, key: str) -> None:
        """An arrow or paging key was pressed."""

    def on_turn(self, across: float, down: float) -> None:
        """A solid was dragged by so many pixels."""

    def on_click(self, at: Spot) -> None:
        """This spot was clicked."""

    def on_hover(self, at: Spot | None) -> None:
        """The pointer moved onto this spot, or off every spot."""
