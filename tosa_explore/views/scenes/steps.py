"""The picture that goes with a step on a window op."""

from ...dialects import as_current, row_of, window_kind, window_of
from ...dialects.windows import MalformedWindow, WindowForm
from ...ir import Op
from ...legalizer import Step
from ...windows import Study
from .divisibility import repair_rulers
from .scene import Scene, flow, stack, words
from .sides import Focus
from .windows import planes, windows


def study_of(op: Op) -> Study | None:
    """An op's geometry, if it is a window op that has one small enough to draw."""
    [*_, op] = as_current(op)
    if not window_kind(op):
        return None
    try:
        window = window_of(op)
    except MalformedWindow:
        return None
    drawable = all(
        axis.span <= 8192 and max(map(abs, (axis.size, axis.before, axis.after))) < 1 << 40 for axis in window.axes
    )
    padded = min(window.pads) >= 0 or window.kind == "transposed"
    return Study(window.kind, window.axes, same=op.attrs.get("padding") == "SAME") if drawable and padded else None


def last_output(study: Study) -> Focus:
    """The last window, since remainders and odd pads are at the end."""
    return Focus(tuple(max(size - 1, 0) for size in study.out_shape))


def _splits_into_planes(step: Step, study: Study) -> bool:
    is_3d_pool = study.is_pool and len(study.axes) == 3
    return is_3d_pool and any(row_of(op).window == WindowForm(study.kind, 2) for op in step.added)


def step_picture(step: Step, study: Study, focus: Focus) -> Scene:
    if _splits_into_planes(step, study):
        return planes(study, focus)
    if step.topic in ("repair", "blocker"):
        only_respelled = as_current(step.op) != [step.op]
        repair = step.topic == "repair" and not only_respelled
        shown = repair_rulers(study.window, repair)
        return stack(
            flow(*(stack(words(text, size=12), ruler) for text, ruler in shown)), windows(study, focus), gap=12
        )
    return windows(study, focus)


def picture_of(step: Step, captioned: bool = False) -> Scene | None:
    """A step's still. Its caption lets it stand alone."""
    if not (study := study_of(step.op)):
        return None
    title = words(f"{step.rule} in {step.place}", size=15, bold=True)
    caption = (title, words(step.explanation)) if captioned else ()
    return stack(*caption, step_picture(step, study, last_output(study)))
