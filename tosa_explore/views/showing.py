"""The widgets and stills that the methods of results return. ipywidgets loads only when one is opened."""

from typing import Any

from ..comparison import Check
from ..debugging import Verdict
from ..errors import InputError
from ..frontends import by_input
from ..legalizer import Result, Step
from ..runtime.feeds import as_arrays
from ..teaching.reach import reach
from ..teaching.remainders import Remainders
from .drawing import Still
from .network import COLOURS, Network
from .network_pictures import Divisibility, Reach
from .reports.report import Report, opened_at_fault
from .scenes.comparison_chart import comparison_chart, worst_layer
from .scenes.network_map import map_still
from .scenes.steps import picture_of


def workbench(report: Report | None, device: str = "auto") -> Any:
    from .widgets.workbench import Workbench

    return Workbench(report, device)


def workbench_on_result(result: Result, device: str = "auto", inputs: Any = None) -> Any:
    given = by_input(as_arrays(inputs), [value.name for value in result.source.inputs])
    return workbench(Report.of(result, given=given), device)


def workbench_on_verdict(verdict: Verdict) -> Any:
    return workbench(opened_at_fault(verdict))


def workbench_on_check(check: Check) -> Any:
    assert check.result
    return workbench(Report.of(check.result, check, check.seed), check.device)


def step_still(step: Step) -> Still | None:
    scene = picture_of(step, captioned=True)
    return Still(scene) if scene else None


def comparison_still(check: Check) -> Still:
    return Still(comparison_chart(check, worst_layer(check)))


def network_still(result: Result, colour: str, folded: bool | None, check: Check | None = None) -> Still:
    if colour not in COLOURS:
        raise InputError(f"`colour` must be one of {', '.join(map(repr, COLOURS))}, not {colour!r}.")
    if colour == "error" and not check:
        raise InputError("Only a comparison has errors. Call tx.compare(result).map().")
    return Still(map_still(Network(Report(result, None, check, seed=0)), colour, folded))


def reach_still(result: Result, layer: str, at: Any) -> Reach:
    return Reach(reach(result, layer, at))


def divisibility_still(result: Result) -> Divisibility:
    return Divisibility(Remainders(result))
