"""Says which widget and which still belong to each kind of object. ipywidgets loads only when one is opened."""

from typing import Any

from ..comparison import Check
from ..debugging import Verdict
from ..display import still_of, widget_of
from ..legalizer import Result, Step
from .drawing import Still
from .picture import Picture
from .scenes.comparison_chart import comparison_chart, worst_layer
from .scenes.steps import picture_of


@widget_of.register
def stepper(result: Result, device: str) -> Any:
    from .widgets.stepper import Stepper

    return Stepper(result, device)


@widget_of.register(Verdict)
def debugger(verdict: Verdict | None) -> Any:
    from .widgets.debugger import Debugger

    return Debugger(verdict)


@widget_of.register
def comparison_view(check: Check) -> Any:
    from .widgets.comparison import ComparisonView

    return ComparisonView(check)


@widget_of.register
def explorer(picture: Picture) -> Any:
    from .widgets.explorer import Explorer

    return Explorer(picture)


@still_of.register
def step_still(step: Step) -> Still | None:
    scene = picture_of(step, captioned=True)
    return Still(scene) if scene else None


@still_of.register
def comparison_still(check: Check) -> Still:
    return Still(comparison_chart(check, worst_layer(check)))
