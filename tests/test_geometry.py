import itertools

import pytest

from tosa_explore.geometry import Axis, transposed

AXES = [Axis(*numbers) for numbers in itertools.product((1, 4, 7), (1, 2, 3), (1, 2, 5), (1, 2), (0, 1, 3), (0, 2))]


def slide(axis):
    """Every window, found by stepping until one falls off the end."""
    starts = itertools.count(-axis.before, axis.stride)
    windows = ([start + tap * axis.dilation for tap in range(axis.kernel)] for start in starts)
    return list(itertools.takewhile(lambda cells: cells[-1] < axis.size + axis.after, windows))


def test_windows_readers_and_reach_match_plain_stepping():
    for axis in AXES:
        windows = slide(axis)
        assert [list(axis.cells(index)) for index in range(axis.out)] == windows
        for cell in range(-axis.before, axis.size + axis.after):
            assert axis.readers(cell) == [index for index, cells in enumerate(windows) if cell in cells]
        for tap in range(axis.kernel):
            outputs, cells = axis.reach(tap)
            real = [(index, window[tap]) for index, window in enumerate(windows) if 0 <= window[tap] < axis.size]
            assert list(zip(range(axis.out)[outputs], range(axis.size)[cells], strict=True)) == real


def test_trimming_keeps_every_window_and_leaves_no_remainder():
    for axis in filter(lambda axis: axis.fits, AXES):
        trimmed = axis.trimmed()
        assert trimmed.remainder == 0
        assert slide(trimmed) == slide(axis)
        assert trimmed.size == axis.size or trimmed.after == 0


@pytest.mark.parametrize(
    ("axis", "pads"),
    [(Axis(224, 7, 2), (2, 3)), (Axis(5, 2, 2), (0, 1)), (Axis(6, 1, 3), (0, 0)), (Axis(5, 3, 1, 2), (2, 2))],
)
def test_same_puts_the_odd_cell_last(axis, pads):
    assert (axis.same().before, axis.same().after) == pads


def test_a_transposed_axis_runs_from_output_to_input():
    axis = transposed(4, 3, 2, -1, 0)
    assert (axis.size, axis.out, axis.remainder) == (8, 4, 0)
