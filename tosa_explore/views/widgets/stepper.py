"""The widget that walks through a legalization."""

from collections.abc import Callable

import ipywidgets

from ...comparison import Check, compare_step
from ...display import number, text_html
from ...legalizer import Result, Step
from ...mlir import Names
from ...runtime import pick_device
from ...views.scenes.scene import Part, Spot
from ...windows import Study
from ..scenes.scene import Scene
from ..scenes.sides import Focus
from ..scenes.steps import last_output, step_picture, study_of
from ..step_page import step_html
from ..svg_painter import svg
from .canvas import Panel, show, stepped

_FILTERS: dict[str, Callable[[Step], str]] = {
    "Layer": lambda step: step.layer,
    "Op": lambda step: step.op.name,
    "Rule": lambda step: step.rule,
}


def _outcome(found: Check) -> str:
    notes = "".join(f'<p class="tx-muted">{text_html(each.message)}</p>' for each in found.diagnostics)
    if found.has("not-compared"):
        return f'<p class="tx-bad">✗ This step could not be run, so its two sides were not compared.</p>{notes}'
    if not found.ok:
        return f'<p class="tx-bad">✗ The two sides do not agree on {found.device_text}.</p>{notes}'
    worst = max((check.isolated for check in found.layers), key=lambda each: each.share, default=None)
    if found.has("drift") or found.has("nan-differs"):
        return f"<p>{text_html(found.headline)}</p>{notes}"
    detail = "every element is equal"
    if worst and worst.error:
        share = number(100 * worst.share)
        detail = f"the largest difference is {number(worst.error)}, and none exceeds {share}% of its bound"
    return f'<p class="tx-good">✓ Both sides agree on {found.device_text}: {detail}.</p>{notes}'


class Stepper(Panel):
    """Opens on the windows, repairs and blockers. `step` is the one on show."""

    def __init__(self, result: Result, device: str = "auto") -> None:
        super().__init__()
        self._result, self._device = result, device
        self._steps = (*result.steps, *result.spirv_steps)
        self._names = Names(result.model.graph, (op for step in result.steps for op in step.added))
        self._shown: list[Step] = []
        self.filters = {
            label: ipywidgets.Dropdown(
                description=label,
                options=[("all", ""), *((name, name) for name in dict.fromkeys(map(key, self._steps)) if name)],
                layout={"width": "230px"},
            )
            for label, key in _FILTERS.items()
        }
        routine = sum(not step.notable for step in result.steps)
        self.housekeeping = ipywidgets.Checkbox(
            description=f"Show housekeeping ({routine})", indent=False, layout={"width": "auto"}
        )
        self.slider = ipywidgets.IntSlider(1, min=1, readout=False, layout={"flex": "1", "min_width": "120px"})
        self.position = ipywidgets.Label(layout={"width": "110px"})
        self._study: Study | None = None
        self._focus = Focus(())
        self._export = ipywidgets.HBox(self.export_controls("step"))
        self.children = [
            ipywidgets.HBox([*self.filters.values(), self.housekeeping]),
            ipywidgets.HBox(
                [
                    self.button("Previous", lambda: self.on_key("ArrowLeft"), icon="arrow-left"),
                    self.button("Next", lambda: self.on_key("ArrowRight"), icon="arrow-right"),
                    self.slider,
                    self.position,
                    self.button("Run both sides", self.run_step, icon="play"),
                ]
            ),
            self.status,
            self.canvas,
            self._export,
        ]
        self._filter(next((step for step in result.steps if step.topic == "blocker"), None))
        self.watch(lambda: self._filter(self.step), self.housekeeping, *self.filters.values())
        self.watch(self._turn, self.slider)

    @property
    def step(self) -> Step | None:
        return self._shown[min(self.slider.value, len(self._shown)) - 1] if self._shown else None

    def _filter(self, wanted: Step | None) -> None:
        steps = list(self._steps)
        for label, control in self.filters.items():
            steps = [step for step in steps if control.value in ("", _FILTERS[label](step))]
        self._shown = [step for step in steps if self.housekeeping.value or step.notable] or steps
        self.slider.max = max(len(self._shown), 1)
        self.slider.value = self._shown.index(wanted) + 1 if wanted in self._shown else 1
        self._turn()

    def _turn(self) -> None:
        step = self.step
        self.status.html = ""
        self.position.value = f"Step {self.slider.value if step else 0} of {len(self._shown)}"
        self._study = study_of(step.op) if step else None
        self._focus = last_output(self._study) if self._study else Focus(())
        show(self._study is not None, self._export)
        self._paint()

    def _paint(self) -> None:
        if self.step:
            picture = f'<div class="tx-picture">{svg(self.scene())}</div>' if self._study else ""
            self.canvas.html = step_html(self.step, self._names) + picture
        elif self._steps:
            self.canvas.html = "<p>No step matches these filters.</p>"
        else:
            reasons = [str(each) for each in self._result.blockers] or ["The graph needed no rewrite."]
            self.canvas.html = "".join(f"<p>{text_html(reason)}</p>" for reason in reasons)

    def on_key(self, key: str) -> None:
        self.slider.value = stepped(self.slider.value - 1, key, len(self._shown)) + 1

    def on_hover(self, at: Spot | None) -> None:
        if self._study and self._focus.hovering(at) != self._focus:
            self._focus = self._focus.hovering(at)
            self._paint()

    def on_click(self, at: Spot) -> None:
        if self._study and at.part is Part.OUTPUT:
            self._focus = Focus(at.place)
            self._paint()

    def scene(self) -> Scene:
        assert self.step and self._study
        return step_picture(self.step, self._study, self._focus)

    def run_step(self) -> None:
        """Run the step on show before and after its rewrite, and compare the two."""
        if self.step:
            self.status.html = '<p class="tx-muted">Running both sides…</p>'
            self.status.html = _outcome(compare_step(self._result, self.step, pick_device(self._device)))
