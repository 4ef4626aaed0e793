"""Says which widget and which still belong to each kind of object. ipywidgets loads only when one is opened."""

from typing import Any

from ..comparison import Check
from ..debugging import Verdict
from ..display import divisibility_of, reach_of, still_of, widget_of
from ..errors import InputError
from ..frontends import by_input
from ..legalizer import Result, Step
from ..runtime.feeds import as_arrays
from ..windows.network.reach import reach
from ..windows.network.remainders import Remainders
from .drawing import Still
from .network.layers import Network
from .network.shading import COLOURS
from .network_pictures import Divisibility, Reach
from .picture import Picture
from .reports.report import Report
from .scenes.comparison_chart import comparison_chart, worst_layer
from .scenes.network_map import map_still
from .scenes.steps import picture_of
from .workbench.opening import opened_at_fault


def workbench(report: Report | None, device: str = "auto") -> Any:
    from .widgets.workbench import Workbench

    return Workbench(report, device)


@widget_of.register
def workbench_on_result(result: Result, device: str = "auto", inputs: Any = None) -> Any:
    given = by_input(as_arrays(inputs), [value.name for value in result.source.inputs])
    return workbench(Report.of(result, given=given), device)


@widget_of.register
def workbench_on_verdict(verdict: Verdict) -> Any:
    return workbench(opened_at_fault(verdict))


@widget_of.register
def workbench_on_check(check: Check) -> Any:
    assert check.result
    return workbench(Report.of(check.result, check, check.seed), check.device)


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


@still_of.register
def network_still(result: Result, colour: str, folded: bool | None, check: Check | None = None) -> Still:
    if colour not in COLOURS:
        raise InputError(f"`colour` must be one of {', '.join(map(repr, COLOURS))}, not {colour!r}.")
    if colour == "error" and not check:
        raise InputError("Only a comparison has errors. Call tx.compare(result).map().")
    return Still(map_still(Network(Report(result, None, check, seed=0)), colour, folded))


@reach_of.register
def reach_still(result: Result, layer: str, at: Any) -> Reach:
    return Reach(reach(result, layer, at))


@divisibility_of.register
def divisibility_still(result: Result) -> Divisibility:
    return Divisibility(Remainders(result))
