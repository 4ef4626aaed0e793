"""The widget that shows a comparison, layer by layer."""

import ipywidgets

from ...comparison import Check
from ...views.scenes.scene import Part, Spot
from ..scenes.comparison_chart import comparison_chart, worst_layer
from ..scenes.scene import Scene, stack, words
from ..scenes.sides import Focus
from ..scenes.windows import windows
from ..svg_painter import svg
from .canvas import Panel, stepped


class ComparisonView(Panel):
    """Opens on the layer that comes closest to its bound, or goes furthest past it."""

    def __init__(self, found: Check) -> None:
        super().__init__()
        self._found = found
        self._focus: Focus | None = None
        """In the window of the worst element, while that is open."""
        options = [(each.label, index) for index, each in enumerate(found.layers)]
        self.layer = ipywidgets.Dropdown(
            description="Layer", options=options, value=worst_layer(found) if options else None
        )
        opener = self.button(
            "Open the worst element", lambda: self.on_click(Spot(Part.WORST_ELEMENT)), icon="crosshairs"
        )
        self.children = [
            ipywidgets.HBox([self.layer, opener, *self.export_controls("comparison")]),
            self.status,
            self.canvas,
        ]
        self.watch(self._close, self.layer)
        self._paint()

    def _close(self) -> None:
        self._focus = None
        self._paint()

    def scene(self) -> Scene:
        chart = comparison_chart(self._found, self.layer.value or 0)
        if self._focus is None:
            return chart
        check = self._found.layers[self.layer.value]
        if check.window is None:
            return stack(chart, words("This layer has no window to draw.", colour="muted"))
        caption = words("The window of that element, on TensorFlow's own inputs to the layer:", size=13, colour="muted")
        return stack(chart, caption, windows(check.window.study, self._focus), gap=10)

    def _paint(self) -> None:
        self.canvas.html = svg(self.scene())

    def on_key(self, key: str) -> None:
        if self._found.layers:
            self.layer.value = stepped(self.layer.value, key, len(self._found.layers))

    def on_click(self, at: Spot) -> None:
        if at.part is Part.LAYER:
            self.layer.value = at.place[0]
        elif at.part is Part.WORST_ELEMENT and self._found.layers:
            window = self._found.layers[self.layer.value].window
            self._focus = Focus(window.selected if window else ())
            self._paint()

    def on_hover(self, at: Spot | None) -> None:
        if self._focus and (focus := self._focus.hovering(at)) != self._focus:
            self._focus = focus
            self._paint()
