"""One pool as each framework would compute it, and the TOSA and StableHLO that say the same."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .. import reference
from ..errors import InputError
from ..frontends import Model
from ..geometry import Axis
from ..ir import Graph, Op, Type, Value, constant
from ..legalizer import Result, legalize
from ..legalizer.builder import Builder
from ..legalizer.rules.pools import plane_by_plane
from ..legalizer.rules.repairs import lowest
from ..legalizer.workspace import Workspace
from ..runtime.pools import divisors
from .legality import window_op
from .settings import Settings
from .study import Study


@dataclass(frozen=True)
class Convention:
    frameworks: tuple[str, ...]
    """Those that take these settings, and give this output. There may be none."""
    detail: str
    settings: Settings
    rival: Settings | None = None
    """A convention that differs from this one in a few cells only."""
    doubt: str = ""
    """Why there is no one output to show."""


def _plain(given: Settings) -> Settings:
    ones = (1,) * len(given.size)
    return replace(given, dilation=ones, ceil_mode=False, count_include_pad=False, int8=None, zero_point=0)


def _has_nan(given: Settings) -> bool:
    values = given.study.values
    return values is not None and not bool((values > -np.inf).all())


def _in_tensorflow(given: Settings, padding: str) -> Convention:
    settings, doubt = replace(given, padding=padding, nan="tensorflow"), ""
    if given.kind == "max" and len(given.size) == 3 and _has_nan(given):
        doubt = "With NaN or -inf, its 3-D result depends on the kernel that it runs."
    if not given.is_pool and max(given.dilation) > 1 and max(given.stride) > 1:
        doubt = "Keras takes a stride or a dilation, but not both."
    return Convention(("TensorFlow",), padding, settings, doubt=doubt)


def _with_explicit_pads(given: Settings, detail: str) -> Convention:
    """PyTorch pads both sides alike, and a pool by at most half its kernel. ONNX does not say what a NaN does."""
    asked = [given.axis(index) for index in range(len(given.size))]
    in_pytorch = all(axis.before == axis.after for axis in asked)
    in_onnx = True
    if given.is_pool:
        in_pytorch &= all(axis.before <= axis.kernel // 2 for axis in asked)
        in_onnx = all(max(axis.before, axis.after) < axis.kernel for axis in asked)
    if given.kind == "avg":  # PyTorch's has no dilation, and counts its padding unless it is told not to
        in_pytorch &= max(given.dilation) == 1 and (given.count_include_pad or not any(axis.before for axis in asked))
    if given.kind == "max":
        in_onnx &= not _has_nan(given)
    frameworks = tuple(name for name, takes in (("PyTorch", in_pytorch), ("ONNX", in_onnx)) if takes)
    return Convention(frameworks, f"{given.padding_code()}{detail}", replace(given, nan="propagate"))


def with_a_nan(given: Settings) -> Settings:
    """The same values, with NaN in the first window and in a cell of the next."""
    values = np.array(given.study.values, np.float32)
    values[tuple(slice(size) for size in given.kernel)] = np.nan
    values[(*[0] * (len(given.size) - 1), min(given.kernel[-1], given.size[-1] - 1))] = np.nan
    return replace(given, values=values if given.channels else values[..., 0])


def conventions(given: Settings) -> list[Convention]:
    """The same values, kernel and stride under each convention. Explicit pads are the given ones, or half a kernel."""
    base = _plain(given) if given.is_pool else given
    halves = tuple((axis.span // 2, axis.span // 2) for axis in base.axes)
    padded = replace(base, padding=halves if isinstance(given.padding, str) else given.padding)
    found = [_in_tensorflow(base, "VALID"), _in_tensorflow(base, "SAME"), _with_explicit_pads(padded, "")]
    if not given.is_pool:
        return found
    if given.kind == "avg":
        found.append(_with_explicit_pads(replace(padded, count_include_pad=True), ", count_include_pad"))
    dilation = given.dilation if max(given.dilation) > 1 else (2,) * len(given.size)
    found.append(_with_explicit_pads(replace(padded, ceil_mode=True), ", ceil_mode"))
    found.append(_with_explicit_pads(replace(padded, dilation=dilation), f", dilation {max(dilation)}"))
    values = base.study.values
    assert values is not None
    if given.kind == "max" and len(given.size) < 3 and not _has_nan(base):
        unpadded = replace(with_a_nan(base), padding=((0, 0),) * len(given.size))
        skipping = _in_tensorflow(unpadded, "VALID")
        found += [skipping, replace(_with_explicit_pads(unpadded, ""), rival=skipping.settings)]
    elif given.kind == "avg" and np.array_equal(np.clip(values, -128, 127).round(), values):
        zero_point = given.zero_point or int(values.max())
        detail, tosa = (
            f"int8, SAME, zero point {zero_point}",
            replace(base, padding="SAME", int8="tosa", zero_point=zero_point),
        )
        found.append(Convention(("TOSA",), detail, tosa))
        if len(given.size) < 3:
            found.append(Convention(("TFLite",), detail, replace(tosa, int8="tflite"), tosa))
    return found


class _Lowering:
    """Writes a pool, in any convention, as TOSA ops. The legalizer then repairs their remainders and pads."""

    def __init__(self, study: Study, dtype: str) -> None:
        self.study, self.dtype = study, dtype
        self.b = Builder(Op("tx.pool", (), ()), Workspace(Graph((), (), ())))
        self.zero_point = constant([study.zero_point], dtype)

    def pool(self, x: Value, rows: Axis, columns: Axis) -> Value:
        mode = "IGNORE" if self.study.ignore_nan else "PROPAGATE"
        self.b.ops.append(window_op(self.study.kind, x, rows, columns, mode, self.zero_point))
        return self.b.ops[-1].output

    def dilated(self, x: Value, dimension: int, axis: Axis) -> Value:
        """Fold the axis into rows of `dilation` cells. Cells that are a dilation apart then stand in one column."""
        b, shape = self.b, x.shape
        lead, rest, rows = (
            math.prod(shape[:dimension]),
            math.prod(shape[dimension + 1 :]),
            -(-axis.padded // axis.dilation),
        )
        fill = lowest(self.dtype) if self.study.kind == "max" else self.zero_point
        pads = (0, 0, axis.before, rows * axis.dilation - axis.before - axis.size, 0, 0)
        x = b.reshape(b.pad(b.reshape(x, (lead, axis.size, rest)), pads, fill), (lead, rows, axis.dilation, rest))
        x = self.pool(x, Axis(rows, axis.kernel), Axis(axis.dilation, 1))
        x = b.slice_axis(b.reshape(x, (lead, -1, 1, rest)), 1, 0, axis.travel + 1)
        if axis.stride > 1:
            x = self.pool(x, Axis(axis.travel + 1, 1, axis.stride), Axis(1, 1))
        return b.reshape(x, (*shape[:dimension], axis.out, *shape[dimension + 1 :]))

    def whole(self, x: Value) -> Value:
        b, study, axes = self.b, self.study, self.study.counting_axes
        if study.counted:
            x = b.pad(x, [0, 0, *np.ravel(study.counted).tolist(), 0, 0], constant([study.pad_value], self.dtype))
        if max(study.window.each("dilation")) > 1:
            for dimension, axis in enumerate(axes, 1):
                x = self.dilated(x, dimension, axis)
            shares = math.prod(study.window.each("kernel")) / np.maximum(divisors(axes), 1)
            return b.apply("mul", x, shares[..., None]) if study.kind == "avg" and (shares != 1).any() else x
        if len(axes) == 3:
            return plane_by_plane(b, x, axes, self.pool)
        rows, columns = (Axis(1, 1), *axes)[-2:]
        pooled = self.pool(b.reshape(x, (1, rows.size, columns.size, -1)), rows, columns)
        return b.reshape(pooled, (1, *study.out_shape))


def as_tosa(study: Study) -> Result:
    """Legal TOSA that gives a pool's output, for an input with a batch and a channel axis."""
    if not study.is_pool:
        raise InputError("Only pools are written as TOSA here. For a convolution, pass a Keras layer to tx.legalize.")
    if study.problem:
        raise InputError(study.problem)
    if study.kind == "avg" and not study.divisors.all():
        raise InputError("A window that lies wholly in the padding has no average, in TOSA or anywhere else.")
    if study.kind == "avg" and study.is_int8 and (len(study.axes) == 3 or max(study.window.each("dilation")) > 1):
        raise InputError("TOSA would need two int8 pools for this, and they would round twice.")
    lowering = _Lowering(study, "i8" if study.is_int8 else "f32")
    x = Value(Type((1, *study.window.each("size"), study.channels), lowering.dtype), "input")
    y = lowering.whole(x)
    if (
        study.kind == "max"
        and study.starts_at_lowest
        and study.values is not None
        and not (study.values > -np.inf).all()
    ):
        y = lowering.b.tosa("clamp", y, min_val=float(np.finfo(np.float32).min), max_val=math.inf, nan_mode="IGNORE")
    return legalize(Model("The pool", Graph((x,), tuple(lowering.b.ops), (y,), ("output",))))


def as_stablehlo(given: Settings) -> str:
    """The pool as TensorFlow's own compiler lowers it, to stablehlo.reduce_window."""
    if not given.is_pool or not isinstance(given.padding, str) or given.code() != _plain(given).code():
        raise InputError("TensorFlow lowers only its own pools: SAME or VALID, on floats, with no other option.")
    if given.study.problem:
        raise InputError(given.study.problem)
    tf = reference.tensorflow()
    pool = tf.nn.max_pool if given.kind == "max" else tf.nn.avg_pool
    function = tf.function(lambda x: pool(x, given.kernel, given.stride, given.padding), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec((1, *given.size, given.channels or 1)))
    passes = "tf-standard-pipeline,xla-legalize-tf,hlo-legalize-to-stablehlo,canonicalize"
    return str(tf.mlir.experimental.convert_function(concrete, pass_pipeline=passes))
