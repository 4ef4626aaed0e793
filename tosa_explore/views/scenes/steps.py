"""The picture that goes with a step on a window op."""

from ...ir import window_of
from ...ir.windows import KINDS, MalformedWindow
from ...legalizer import Step
from ...teaching import Study
from .divisibility import rulers
from .scene import Scene, stack
from .sides import Focus
from .windows import planes, windows


def study_of(step: Step) -> Study | None:
    """The geometry of the step's op, if it is a window op that has one."""
    op = step.op
    if op.name not in KINDS or not all(value.type.static for value in op.inputs):
        return None
    try:
        window = window_of(op)
    except (MalformedWindow, ValueError):
        return None
    return Study(window.kind, window.axes)


def last_output(study: Study) -> Focus:
    """The last window, since remainders and odd pads are at the end."""
    return Focus(tuple(max(size - 1, 0) for size in study.out_shape))


def step_picture(step: Step, study: Study, focus: Focus) -> Scene:
    if step.rule == "split_pool3d":
        return planes(study, focus)
    if step.topic in ("repair", "blocker"):
        return stack(rulers(study.window, repair=step.topic == "repair", brief=True), windows(study, focus), gap=12)
    return windows(study, focus)
