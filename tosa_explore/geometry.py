"""One axis of a sliding window. Rules, verifier, kernels and pictures all get their arithmetic here."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True, slots=True)
class Axis:
    """A window sliding along `size` real cells. Cell positions below 0, or from `size` up, are padding."""

    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        """The distance that one window covers, the gaps of a dilation included."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def travel(self) -> int:
        """How far the window can slide. Negative when it does not fit."""
        return self.padded - self.span

    @property
    def fits(self) -> bool:
        return self.travel >= 0

    @property
    def remainder(self) -> int:
        """The cells left after the last window. TensorFlow ignores them; TOSA forbids them."""
        return self.travel % self.stride

    @property
    def out(self) -> int:
        return self.travel // self.stride + 1 if self.fits else 0

    @property
    def division(self) -> str:
        """The sum that TOSA wants to divide exactly, with this axis's numbers."""
        return f"({self.size} + {self.before} + {self.after} - {self.span}) / {self.stride}"

    @property
    def same_padding(self) -> int:
        """The total pad that SAME asks for. Negative when the last window ends short of the input's end."""
        return (-(-self.size // self.stride) - 1) * self.stride + self.span - self.size

    def same(self) -> Self:
        """Pad as TensorFlow's SAME does: enough for ceil(size / stride) outputs, the odd cell trailing."""
        total = max(self.same_padding, 0)
        return replace(self, before=total // 2, after=total - total // 2)

    def ceiled(self) -> Self:
        """PyTorch's and ONNX's ceil_mode: a last window may overhang, unless it would start in the trailing pad."""
        out = -(-self.travel // self.stride) + 1
        if self.start(out - 1) >= self.size:
            out -= 1
        return replace(self, after=max(self.start(out - 1) + self.span - self.size, 0)) if out > 0 else self

    def absorbed(self, before: int, after: int) -> Self:
        """The same windows once this much of the padding has been made into real cells."""
        return replace(self, size=self.size + before + after, before=self.before - before, after=self.after - after)

    def around(self, first: int, last: int) -> tuple[int, Self]:
        """Only the outputs `first` to `last`: the cell where their part of the input starts, and the axis on it."""
        start = self.start(first)
        stop = self.size + self.after if last == self.out - 1 else self.start(last) + self.span
        low = min(max(start, 0), self.size)
        high = max(min(stop, self.size), low)
        return low, replace(self, size=high - low, before=max(low - start, 0), after=stop - max(high, start))

    def trimmed(self) -> Self:
        """The same windows with no remainder: shorten the trailing pad, then drop real cells."""
        from_pad = min(self.after, self.remainder)
        return replace(self, after=self.after - from_pad, size=self.size - (self.remainder - from_pad))

    def start(self, output: int) -> int:
        return output * self.stride - self.before

    def cells(self, output: int) -> range:
        """The positions that an output reads, in kernel order, padding included."""
        return range(self.start(output), self.start(output) + self.span, self.dilation)

    def taps(self, output: int) -> list[tuple[int, int]]:
        """The (kernel index, real cell) pairs behind an output."""
        return [(tap, cell) for tap, cell in enumerate(self.cells(output)) if 0 <= cell < self.size]

    def readers(self, cell: int) -> list[int]:
        """The outputs that read a position."""
        first = max(0, -((self.span - 1 - cell - self.before) // self.stride))
        last = min(self.out - 1, (cell + self.before) // self.stride)
        return [output for output in range(first, last + 1) if cell in self.cells(output)]

    def reach(self, tap: int) -> tuple[slice, slice]:
        """For one kernel index: the outputs where it lands on a real cell, and those cells."""
        offset = tap * self.dilation - self.before
        first = max(0, -(offset // self.stride))
        stop = min(self.out, (self.size - 1 - offset) // self.stride + 1)
        if stop <= first:
            return slice(0, 0), slice(0, 0)
        return slice(first, stop), slice(
            first * self.stride + offset, (stop - 1) * self.stride + offset + 1, self.stride
        )


def transposed(size: int, kernel: int, stride: int, before: int, after: int, dilation: int = 1) -> Axis:
    """The convolution that a transposed one runs backwards: its `size` is the output, and its `out` the input.

    `before` and `after` are TOSA's `out_pad`, which grows the output; they are that convolution's pads, negated.
    """
    span = Axis(size, kernel, dilation=dilation).span
    return Axis((size - 1) * stride + before + after + span, kernel, stride, dilation, -before, -after)


def adaptive_windows(size: int, outputs: int) -> list[range]:
    """The cells of each output of an adaptive pool. They are the least that cover its even share of the axis."""
    return [range(at * size // outputs, -(-(at + 1) * size // outputs)) for at in range(outputs)]


def axis_names(rank: int) -> tuple[str, ...]:
    return ("depth", "height", "width")[-rank:]
