"""A pool or a convolution on a photograph or a scan, alone or beside a variation of itself."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...display import count
from ...errors import InputError
from ...ir import Array
from ...windows import Settings, Study, sentences
from .fitting import Plan
from .overviews import as_pixels, limits_of, overview
from .scene import Part, Scene, Spot, flow, stack, words
from .sides import Focus, Side, by
from .windows import Fitted, heading, input_planes, sentence_for, sentence_scene, title

VERSUS = ("pool", "shift", "padding")
_SIDE, _THIRD = 240, 256


def _shown(values: Array, channel: int) -> Array:
    """All three channels of a colour picture, and else this one."""
    return values if values.shape[-1] == 3 else values[..., channel, None]


@lru_cache(8)
def _pixels(study: Study, channel: int = 0) -> tuple[Array, Array]:
    """A pool's output has the shades of its input, so that a brighter picture means larger numbers."""
    assert study.values is not None
    shades = _shades(study)
    source = as_pixels(_shown(study.values, _input_channel(study, channel)), shades)
    return source, as_pixels(_shown(study.output, channel), shades if study.is_pool else None)


def _input_channel(study: Study, channel: int) -> int:
    """The one that this channel of the output reads, or the first if it reads them all."""
    assert study.values is not None
    if study.is_pool or study.kind == "depthwise":
        return int(channel * study.values.shape[-1] // study.output.shape[-1])
    return 0


def _close_up(study: Study, cells: Sequence[Sequence[int]], channel: int) -> Scene:
    """The pixels around the window, large."""
    assert study.values is not None
    reach = max(max(each) - min(each) + 1 for each in cells) + 6
    starts = [
        max(min((min(each) + max(each) + 1 - reach) // 2, size - reach), 0)
        for each, size in zip(cells, study.values.shape)
    ]
    part = study.values[starts[0] : starts[0] + reach, starts[1] : starts[1] + reach]
    marked = [[cell - start for cell in each] for each, start in zip(cells, starts)]
    pixels = as_pixels(_shown(part, _input_channel(study, channel)), _shades(study))
    return overview("Magnified", part.shape[:2], pixels, marked, _SIDE, None)


@lru_cache(8)
def _shades(study: Study) -> tuple[float, float]:
    assert study.values is not None
    return limits_of(study.values)


@Fitted
def _with_magnifier(study: Study, plan: Plan, focus: Focus) -> Scene:
    source, target = Side(study, focus, False), Side(study, focus, True)
    channel = focus.output[-1]
    pictures = [
        overview(
            f"{side.name} {by(side.shape)}", side.shape, pixels, side.lit[:-1], _SIDE, Spot(Part.OVERVIEW, (index,))
        )
        for index, (side, pixels) in enumerate(zip((source, target), _pixels(study, channel)))
    ]
    cells = [list(each) or [0] for each in study.reads(focus.output)]
    tight = Plan(1, min(plan.cells, max(axis.span for axis in study.axes)), 1)
    numbers = flow(*input_planes(source, tight), target.plane(0, channel, 1, 30), gap=12)
    body = stack(flow(pictures[0], pictures[1], _close_up(study, cells, channel), gap=14), numbers)
    return stack(heading(study), body, sentence_scene(sentence_for(source)))


class _Lesson(NamedTuple):
    pictures: dict[str, Array]
    sentence: str


def _two_pools(settings: Settings) -> _Lesson:
    if not settings.is_pool:
        raise InputError('versus="pool" sets a max pool beside an average, so it is for pools.')
    largest, mean = (replace(settings, kind=kind, int8=None, zero_point=0).study for kind in ("max", "avg"))
    assert mean.values is not None
    levels = [sentences.number(np.nanmean(each)) for each in (mean.values, largest.output, mean.output)]
    lesson = (
        "A maximum keeps the brightest cell of each window, so light details grow and thin dark ones vanish. "
        "An average keeps the brightness, and blurs."
    )
    if math.prod(settings.kernel) == 1:
        lesson = "A window of one cell is its own maximum and its own average."
    means = "The mean of the input is {}, of the maxima {}, and of the averages {}.".format(*levels)
    pictures = {"Input": _pixels(mean)[0], "Max pool": _pixels(largest)[1], "Average pool": _pixels(mean)[1]}
    return _Lesson(pictures, f"{lesson} {means}")


def _two_outputs(first: Study, second: Study, titles: tuple[str, str]) -> tuple[dict[str, Array], Array]:
    """The gaps are between the channels that are drawn, where both are finite."""
    rows, columns = map(min, first.window.out, second.window.out)
    old, new = (_shown(each.output, 0)[:rows, :columns].astype(float) for each in (first, second))
    is_finite = np.isfinite(old) & np.isfinite(new)
    gaps = np.abs(np.where(is_finite, old, 0) - np.where(is_finite, new, 0)).max(-1, keepdims=True)
    pictures = dict(zip(titles, (_pixels(first)[1], _pixels(second)[1])))
    largest = float(gaps.max())
    return pictures | {f"Difference, up to {sentences.number(largest)}": as_pixels(-gaps, (-largest or -1, 0))}, gaps


def _shifted(settings: Settings) -> _Lesson:
    study = settings.study
    assert study.values is not None
    moved = replace(study, values=np.concatenate([study.values[:, :1], study.values[:, :-1]], axis=1))
    pictures, gaps = _two_outputs(study, moved, ("Output", "Input moved by one pixel"))
    stride = study.axes[1].stride
    changes = gaps[gaps > 0]
    if not changes.size:
        return _Lesson(pictures, "One pixel to the right changes none of the outputs that are drawn.")
    share, usual = changes.size / gaps.size, sentences.number(changes.mean())
    part = f"{share:.0%}" if share >= 0.01 else "under 1%"
    text = f"One pixel to the right changes {part} of the outputs, by {usual} on average."
    if stride == 1:
        reason = "With a stride of 1, the output only moves along with the input."
    elif study.kind == "transposed":
        reason = f"It is transposed, so the output only moves along, by {stride} cells for each pixel."
    else:
        reason = f"It takes {stride} pixels to move the output by one cell. Less makes it another picture."
    return _Lesson(pictures, f"{text} {reason}")


def _two_paddings(settings: Settings) -> _Lesson:
    halves = tuple((axis.span // 2,) * 2 for axis in map(settings.axis, range(2)))
    same, symmetric = (replace(settings, padding=each, ceil_mode=False).study for each in ("SAME", halves))
    if problem := same.problem or symmetric.problem:
        raise InputError(problem)
    pads = halves[1][0] if halves[0] == halves[1] else (halves[0][0], halves[1][0])
    pictures, _ = _two_outputs(same, symmetric, ("SAME", f"Symmetric, padding={pads}"))
    dimension = 0 if same.axes[1].before == halves[1][0] and same.axes[0].before != halves[0][0] else 1
    first, second = same.axes[dimension], symmetric.axes[dimension]
    name, direction = (("height", "down"), ("width", "right"))[dimension]
    verb = "crops" if same.kind == "transposed" else "pads"
    text = f"On the {name}, SAME {verb} {first.before}+{first.after}, "
    text += f"and symmetric padding {second.before}+{second.after}."
    drift = second.before - first.before
    if not drift:
        return _Lesson(pictures, f"{text} At this size their windows are the same.")
    if same.kind == "transposed":
        effect = f"the output of SAME lies {count(drift, 'whole pixel')} further {direction}"
    else:
        share = "half" if 2 * drift == first.stride else f"{drift / first.stride:.2g}"
        effect = f"each window of SAME lies {drift} further {direction}, which is {share} of an output pixel"
    return _Lesson(pictures, f"{text} So {effect}. The picture drifts, and every edge in it differs.")


@lru_cache(4)
def _lesson(settings: Settings, versus: str) -> Scene:
    lesson = {"pool": _two_pools, "shift": _shifted, "padding": _two_paddings}[versus](settings)
    shape = settings.size
    pictures = [overview(name, shape, pixels, [[], []], _THIRD, None) for name, pixels in lesson.pictures.items()]
    for picture in pictures:
        picture.width = _THIRD
    head = words(title(settings.study, with_pads=versus != "padding"), size=15, bold=True)
    return stack(head, flow(*pictures, gap=20, width=math.inf), sentence_scene(lesson.sentence))


def image(settings: Settings, focus: Focus, versus: str | None) -> Scene:
    study = settings.study
    if len(study.axes) != 2:
        hint = " Pass channels= if the last axis holds channels." if len(study.axes) == 3 else ""
        return words(f"The image view is for two spatial axes.{hint}")
    return _lesson(settings, versus) if versus and not study.problem else _with_magnifier(study, focus)
