"""The window explorer: controls for every setting, around a picture."""

from dataclasses import replace
from typing import Any

import ipywidgets

from ...display import code_html
from ...errors import InputError
from ...geometry import axis_names
from ...mlir import Names, brief
from ...windows.arguments import MAX_EXTENT, MAX_SIZE
from ...windows.conventions import as_stablehlo, as_tosa, conventions
from ..drawing import Animation
from ..picture import VIEWS, Picture
from ..scenes.scene import Part, Scene, Spot
from ..scenes.sides import Focus
from ..scenes.volumes import PHASES
from ..scenes.windows import TITLES
from ..svg_painter import svg
from .canvas import Panel, show

_PER_AXIS = ("size", "kernel", "stride", "dilation")
_MOST = {"size": MAX_SIZE}
_COLUMNS = (*_PER_AXIS, "pad before", "pad after")


def _number(least: int, most: int = MAX_EXTENT, label: str = "") -> Any:
    layout = {"width": "auto" if label else "76px"}
    return ipywidgets.BoundedIntText(max(least, 0), min=least, max=most, description=label, layout=layout)


def _menu(label: str, options: Any) -> Any:
    return ipywidgets.Dropdown(description=label, options=options, layout={"width": "max-content"})


def _check(label: str) -> Any:
    return ipywidgets.Checkbox(description=label, indent=False, layout={"width": "auto"})


class Explorer(Panel):
    """`picture` is what is on show."""

    def __init__(self, picture: Picture) -> None:
        super().__init__()
        self.picture = picture
        self._hovered: Spot | None = None
        self._setting = False
        """True while the controls are being set to match the picture, when their changes are not the user's."""
        self.options = {
            "kind": _menu("", [(title, kind) for kind, title in TITLES.items()]),
            "rank": _menu("", [(f"{rank}-D", rank) for rank in (1, 2, 3)]),
            "padding": _menu("Padding", ["VALID", "SAME", "explicit"]),
            "channels": _number(1, MAX_SIZE, label="Channels"),
            "ceil_mode": _check("ceil_mode"),
            "count_include_pad": _check("count_include_pad"),
            "nan": _menu("NaN", ["ignore", "propagate", "tensorflow"]),
            "int8": _menu("Numbers", [("exact", ""), ("int8, TOSA", "tosa"), ("int8, TFLite", "tflite")]),
            "zero_point": _number(-128, 127, "Zero point"),
        }
        self.numbers = [
            {column: _number(1 if column in _PER_AXIS else 0, _MOST.get(column, MAX_EXTENT)) for column in _COLUMNS}
            for _ in range(3)
        ]
        self._rows = []
        for name, row in zip(axis_names(3), self.numbers):
            self._rows.append(ipywidgets.HBox([ipywidgets.Label(name, layout={"width": "50px"}), *row.values()]))
            for column, control in row.items():
                control.add_class(f"tx-{name}-{column.replace(' ', '-')}")
        header = [ipywidgets.Label(text, layout={"width": "76px" if text else "50px"}) for text in ("", *_COLUMNS)]
        self.view = ipywidgets.ToggleButtons(
            options=[(view.capitalize(), view) for view in VIEWS], style={"button_width": "auto"}
        )
        self.versus = _menu(
            "Beside", [("nothing", ""), ("the other pool", "pool"), ("a shift", "shift"), ("other padding", "padding")]
        )
        self.repair, self.map_axis = _check("Repair"), _menu("Map of", [])
        self.play = ipywidgets.Play(interval=600, max=1 << 30, show_repeat=False)
        self._lower = self.button("Show StableHLO", self._show_stablehlo)
        self.children = [
            ipywidgets.HBox(
                [
                    ipywidgets.VBox([ipywidgets.HBox(header), *self._rows]),
                    ipywidgets.HBox(
                        list(self.options.values()), layout={"flex": "1 1 380px", "align_content": "center"}
                    ),
                ]
            ),
            ipywidgets.HBox(
                [
                    self.view,
                    self.play,
                    self.versus,
                    self.repair,
                    self.map_axis,
                    self._lower,
                    *self.export_controls("window"),
                ]
            ),
            self.status,
            self.canvas,
        ]
        self._show(picture)
        self.watch(
            self._read_settings, *self.options.values(), *(row[key] for row in self.numbers for key in _PER_AXIS)
        )
        self.watch(
            lambda: self._read_settings(pads_edited=True), *(row[key] for row in self.numbers for key in _COLUMNS[4:])
        )
        self.watch(self._read_view, self.view, self.versus, self.repair, self.map_axis)
        self.watch(self._play, self.play)

    def _show(self, picture: Picture) -> None:
        """Make the controls say what the picture says, and paint it."""
        self.picture, self._hovered, settings = picture, None, picture.settings
        rank, kind = len(settings.size), settings.kind
        special: dict[str, object] = {"rank": rank, "channels": settings.channels or 1, "int8": settings.int8 or ""}
        special |= {} if isinstance(settings.padding, str) else {"padding": "explicit"}
        self._setting = True
        try:
            for name, control in self.options.items():
                control.value = special[name] if name in special else getattr(settings, name)
            for index, row in enumerate(self.numbers[-rank:]):
                axis = settings.axis(index)
                for column, value in zip(
                    _COLUMNS, (*(getattr(settings, key)[index] for key in _PER_AXIS), axis.before, axis.after)
                ):
                    row[column].value = value
            self.map_axis.options = [(name, index - rank) for index, name in enumerate(axis_names(rank))]
            self.view.value, self.repair.value = picture.view, picture.repair
            self.versus.value = picture.versus or ""
            self.map_axis.value = picture.map_axis % rank - rank
        finally:
            self._setting = False
        applies = {"ceil_mode": settings.is_pool, "count_include_pad": kind == "avg", "nan": kind == "max"}
        applies |= {"int8": kind == "avg", "zero_point": kind == "avg" and bool(settings.int8)}
        for name, visible in applies.items():
            show(visible, self.options[name])
        for index, box in enumerate(self._rows):
            show(index >= 3 - rank, box)
        show(picture.view == "divisibility", self.repair, self.map_axis)
        show(picture.view == "conventions" and settings.is_pool, self._lower)
        show(picture.view == "image", self.versus)
        show(picture.has_selection, self.play)
        self.play.interval = 100 if picture.view == "motion" else 600
        self.status.html = ""
        self._paint()

    def _read_settings(self, pads_edited: bool = False) -> None:
        if self._setting:
            return
        old, chosen = self.picture.settings, {name: control.value for name, control in self.options.items()}
        rank = chosen.pop("rank")
        known = self.numbers[-min(rank, len(old.size)) :]
        rows = [known[0]] * (rank - len(known)) + known  # a new axis starts as a copy of its neighbour
        if pads_edited or chosen["padding"] == "explicit":
            chosen["padding"] = tuple((row["pad before"].value, row["pad after"].value) for row in rows)
        if chosen["kind"] == "depthwise" != old.kind and chosen["channels"] == 1 and old.own_values is None:
            chosen["channels"] = 2  # with one channel it is an ordinary convolution
        if chosen["channels"] == 1 and old.channels != 1:
            chosen["channels"] = None
        chosen["int8"] = chosen["int8"] or None
        if chosen["kind"] != "avg" or not chosen["int8"]:
            chosen["zero_point"] = 0
        chosen |= {key: tuple(row[key].value for row in rows) for key in _PER_AXIS}
        settings = replace(old, **chosen)
        self._show(
            replace(self.picture, settings=settings, position=self.picture.position if rank == len(old.size) else ())
        )

    def _read_view(self) -> None:
        if not self._setting:
            chosen = {"repair": self.repair.value, "map_axis": self.map_axis.value, "versus": self.versus.value or None}
            picture = replace(self.picture, **chosen)
            if self.view.value != picture.view:
                picture = {"motion": picture.motion, "solid": picture.solid}.get(self.view.value, lambda: picture)()
            self._show(replace(picture, view=self.view.value, phase=None))

    def _play(self) -> None:
        if self.picture.view != "motion":
            self.on_key("ArrowRight" if self.play.value else "Home")
            return
        rest = PHASES // 4  # at the end, before it starts again
        self.picture = replace(self.picture, phase=min(self.play.value % (PHASES + rest) / PHASES, 1))
        self._paint()

    def _paint(self) -> None:
        picture = self.picture = replace(self.picture, position=self.picture.selected)
        settings = picture.settings
        html = svg(picture.scene(self._hovered))
        if settings.values is not None and settings.own_values is None:
            html += '<p class="tx-muted">These values are made up. Yours return at their own size.</p>'
        elif settings.code_loses_arrays:
            html += '<p class="tx-muted">The call below makes up values, because no variable holds yours.</p>'
        self.canvas.html = html + code_html([picture.code], copyable=True) + self._tosa()

    def _tosa(self) -> str:
        if self.picture.view != "conventions":
            return ""
        try:
            graph = as_tosa(self.picture.settings.study).graph
        except InputError:
            return ""
        names = Names(graph)
        title = "TOSA for the settings in the controls. Click a convention to take its settings."
        return f"<h4>{title}</h4>{code_html(brief(op, names) for op in graph.ops)}"

    def _show_stablehlo(self) -> None:
        self.status.html = '<p class="tx-muted">Asking TensorFlow…</p>'
        self.status.html = code_html(as_stablehlo(self.picture.settings).splitlines())

    def scene(self) -> Scene:
        return self.picture.scene()

    def frames(self) -> Animation:
        return self.picture.frames()

    def on_key(self, key: str) -> None:
        if self.picture.view == "motion" and key in ("ArrowLeft", "ArrowRight"):
            tenths = round((self.picture.phase or 0) * 10) + (1 if key == "ArrowRight" else -1)
            self.picture = replace(self.picture, phase=tenths % 11 / 10)
            self._paint()
        elif self.picture.has_selection:
            self.picture, self._hovered = self.picture.moved(key), None
            self._paint()

    def on_hover(self, at: Spot | None) -> None:
        hovered = Focus(self.picture.position).hovering(at).hovered
        if hovered != self._hovered:
            self._hovered = hovered
            self._paint()

    def on_turn(self, across: float, down: float) -> None:
        turn, tilt = self.picture.angle
        self.picture = replace(self.picture.solid(turn - across / 2, tilt + down / 2), view=self.picture.view)
        self._paint()

    def on_click(self, at: Spot) -> None:
        picture, settings = self.picture, self.picture.settings
        if at.part is Part.OUTPUT:
            self.picture, self._hovered = replace(picture, position=at.place), None
            self._paint()
        elif at.part is Part.OVERVIEW:
            is_output, *cell = at.place
            self.picture, self._hovered = picture.nearest(cell, bool(is_output)), None
            self._paint()
        elif at.part is Part.CONVENTION:
            self._show(replace(picture, settings=conventions(settings)[at.place[0]].settings))
        elif at.part is Part.SIZE_AND_STRIDE:
            self._show(replace(picture, settings=settings.resized(picture.map_axis, *at.place)))
