"""The picture that goes with a step on a window op."""

from ...dialects import as_current, row_of, window_kind, window_of
from ...dialects.windows import MalformedWindow, WindowForm
from ...ir import Op
from ...legalizer import Step
from ...teaching.example import WindowExample
from .divisibility import repair_rulers
from .scene import Scene, flow, headline, stack, words
from .sides import Focus
from .window_views import fitted_to_screen, planes, windows

_LONGEST_WINDOW, _LONGEST_AXIS = 8192, 1 << 40


def geometry_of(op: Op) -> WindowExample | None:
    """An op's geometry, if it is a window op that has one small enough to draw."""
    op = as_current(op)[-1]
    if not window_kind(op):
        return None
    try:
        window = window_of(op)
    except MalformedWindow:
        return None
    if max(window.each("span")) > _LONGEST_WINDOW or max(map(abs, window.each("size") + window.pads)) >= _LONGEST_AXIS:
        return None
    if min(window.pads) < 0 and window.kind != "transposed":
        return None
    return WindowExample(window.kind, window.axes, same=op.attrs.get("padding") == "SAME")


def last_output(example: WindowExample) -> Focus:
    """The last window, since remainders and odd pads are at the end."""
    return Focus(tuple(max(size - 1, 0) for size in example.out_shape))


def picture_of(step: Step, captioned: bool = False) -> Scene | None:
    """The still of a step, if its op has a window. A caption names the step and gives its explanation."""
    if not (example := geometry_of(step.op)):
        return None
    caption = stack(headline(f"{step.rule} in {step.place}"), words(step.explanation)) if captioned else Scene()
    adds_2d_pools = example.is_pool and any(row_of(op).window == WindowForm(example.kind, 2) for op in step.added)
    view = planes if example.rank == 3 and adds_2d_pools else windows
    rulers = []
    if step.topic in ("repair", "blocker"):
        is_repaired = step.topic == "repair" and as_current(step.op) == [step.op]  # and not only respelled
        rulers = [stack(words(text, size=12), ruler) for text, ruler in repair_rulers(example.window, is_repaired)]
    return stack(caption, flow(*rulers), fitted_to_screen(view, example, last_output(example)), gap=10)
