"""The one custom widget, which shows HTML built in Python and reports keys and the pointer, and the box around it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from ..errors import ExploreError
from .summaries import text_html


class Canvas(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    html = traitlets.Unicode().tag(sync=True)
    takes_keys = traitlets.Bool(False).tag(sync=True)
    """Whether it takes the arrow keys pressed anywhere in the panel around it."""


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
                text = str(error) if isinstance(error, ExploreError) else f"{type(error).__name__}: {error}"
                self.status.html = f'<p class="tx-bad" role="alert">{text_html(text)}</p>'

        return call

    def watch(self, callback: Callable[[], None], *controls: Any) -> None:
        for control in controls:
            control.observe(self.guarded(lambda _: callback()), "value")

    def button(self, label: str, callback: Callable[[], None], **options: Any) -> Any:
        button = ipywidgets.Button(description=label, layout={"width": "auto"}, **options)
        button.on_click(self.guarded(lambda _: callback()))
        return button

    def _dispatch(self, event: dict[str, Any]) -> None:
        [(kind, detail)] = event.items()
        {"key": self.on_key, "click": self.on_click, "hover": self.on_hover}[kind](detail)

    def on_key(self, key: str) -> None:
        """An arrow or paging key was pressed."""

    def on_click(self, at: str) -> None:
        """An element with this `data-at` was clicked."""

    def on_hover(self, at: str | None) -> None:
        """The pointer moved onto an element with this `data-at`, or off it."""
