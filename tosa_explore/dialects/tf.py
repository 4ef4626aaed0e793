"""One row for each TensorFlow op that the library knows, in alphabetical order."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..ir import Op, Value
from . import ranges, sums
from .ranges import Formula
from .rows import NO_ROW, Error, LastBit, Reads, Row, Trait, magnified_unless_float, rows_unless_transposed
from .windows import Kind, WindowForm

_pure = partial(Row, True)
_elementwise = partial(_pure, reads=Reads.SAME_PLACE)
_LIKE_THE_POOL = "it has the forward pool's faults"
_LRN_FAULT = "it spreads a NaN over all channels, and over many channels its running sum loses small terms"


def _never_run(traits: Trait = Trait.NONE) -> Row:
    return replace(NO_ROW, traits=traits)


def _moving(traits: Trait = Trait.NONE, index_operand: int | None = None) -> Row:
    """For an op whose operands are all data, indices into that data, or constants."""
    traits |= Trait.MOVES | Trait.SATURATES | Trait.WRAPS
    return _pure(Error.SELECTED, LastBit.PASSED_ON, ranges.among_operands, traits, index_operand=index_operand)


def _indexing(index_operand: int) -> Row:
    return _moving(Trait.CHECKS_INDICES, index_operand)


def _limiting(error: Error, values: Formula, reads: Reads = Reads.SAME_PLACE) -> Row:
    """For a maximum, a minimum or a clamp."""
    return _pure(error, LastBit.PASSED_ON, values, Trait.SATURATES | Trait.EITHER_ZERO, reads=reads)


def _sum(
    terms: Callable[[Op], int], last_bit: LastBit, values: Formula, traits: Trait = Trait.NONE, **more: Any
) -> Row:
    return _pure(Error.SUM, last_bit, values, traits | Trait.WIDENED, terms=terms, **more)


def _max_pool(rank: int) -> Row:
    traits = Trait.WIDENED | Trait.EITHER_ZERO
    return _pure(Error.SELECTED, LastBit.PASSED_ON, ranges.among_operands, traits, WindowForm("max", rank))


def _summing_window(kind: Kind, rank: int, last_bit: LastBit, values: Formula, traits: Trait = Trait.NONE) -> Row:
    form = WindowForm(kind, rank)
    return _sum(partial(sums.of_window, form), last_bit, values, traits, window=form)


def _every_operand(op: Op) -> tuple[Value, ...]:
    return op.inputs


def _divisor(op: Op) -> tuple[Value, ...]:
    return op.inputs[1:]


def _base_unless_multiplied(power: Op) -> tuple[Value, ...]:
    exponents = [value.data for value in power.inputs[1:]]
    is_product = all(y is not None and np.all((y > 0) & (y == np.floor(y))) for y in exponents)
    return () if is_product else power.inputs[:1]


def _reads_of_batch_norm(op: Op) -> Reads:
    return Reads.EVERYTHING if op.attrs.get("is_training", True) else Reads.SAME_PLACE_OF_FIRST


def _reads_of_select(op: Op) -> Reads:
    """A condition of lower rank chooses along the first axis."""
    return Reads.SAME_PLACE if op.inputs[0].rank in (0, op.output.rank) else Reads.EVERYTHING


def _last_bit_of_power(power: Op) -> LastBit:
    """A negative base has a power only where the exponent is whole."""
    is_constant = all(exponent.data is not None for exponent in power.inputs[1:])
    return LastBit.PASSED_ON if is_constant else LastBit.MAGNIFIED


_MATMUL = _sum(sums.of_matmul, LastBit.BLURRED, ranges.anything, Trait.MATRIX_PRODUCT, reads=rows_unless_transposed)

ROWS: dict[str, Row] = {
    "Abs": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.absolute, Trait.SATURATES),
    "Add": _elementwise(Error.ONE_ROUNDING, LastBit.PASSED_ON, ranges.added, Trait.ADDS | Trait.WRAPS),
    "AddN": _sum(sums.of_operands, LastBit.CORRECTED, ranges.added, Trait.ADDS | Trait.WRAPS, reads=Reads.SAME_PLACE),
    "AddV2": _elementwise(Error.ONE_ROUNDING, LastBit.PASSED_ON, ranges.added, Trait.ADDS | Trait.WRAPS),
    "All": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything, reads=Reads.REDUCED_AXES),
    "Angle": _elementwise(Error.ANGLE, LastBit.BLURRED, ranges.anything),
    "Any": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything, reads=Reads.REDUCED_AXES),
    "ArgMax": _pure(Error.EXACT, LastBit.MAGNIFIED, ranges.position, reads=Reads.REDUCED_AXES),
    "ArgMin": _pure(Error.EXACT, LastBit.MAGNIFIED, ranges.position, reads=Reads.REDUCED_AXES),
    "Assert": _never_run(Trait.ASSERTS),
    "AssignVariableOp": _never_run(Trait.STATE),
    "Atan2": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.between(-4, 4), singular=_every_operand),
    "AvgPool": _summing_window("avg", 2, LastBit.CORRECTED, ranges.among_operands),
    "AvgPool3D": _summing_window("avg", 3, LastBit.CORRECTED, ranges.among_operands, Trait.ALWAYS_F32),
    "AvgPool3DGrad": _sum(sums.of_pool_gradient, LastBit.PASSED_ON, ranges.anything, kernel_fault=_LIKE_THE_POOL),
    "AvgPoolGrad": _sum(sums.of_pool_gradient, LastBit.PASSED_ON, ranges.anything, kernel_fault=_LIKE_THE_POOL),
    "BatchMatMul": _MATMUL,
    "BatchMatMulV2": _MATMUL,
    "BatchMatMulV3": _MATMUL,
    "BatchToSpaceND": _moving(),
    "BiasAdd": _pure(
        Error.ONE_ROUNDING,
        LastBit.PASSED_ON,
        ranges.added,
        Trait.ADDS | Trait.WRAPS,
        reads=Reads.SAME_PLACE_OF_FIRST,
        bias_operand=1,
    ),
    "Bitcast": _pure(Error.EXACT, LastBit.MAGNIFIED, ranges.anything),
    "BitwiseAnd": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.masked, Trait.WRAPS),
    "BitwiseOr": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.bitwise, Trait.WRAPS),
    "BitwiseXor": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.bitwise, Trait.WRAPS),
    "BroadcastArgs": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "BroadcastTo": _moving(Trait.REPEATS),
    "Bucketize": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.bucket),
    "Case": _never_run(Trait.BRANCH | Trait.BY_INDEX),
    "Cast": _elementwise(Error.EXACT, magnified_unless_float, ranges.rounded, Trait.CASTS),
    "Ceil": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.rounded),
    "ClipByValue": _limiting(Error.EXACT, ranges.clipped),
    "CombinedNonMaxSuppression": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "Complex": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "ComplexAbs": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.anything),
    "Concat": _moving(),
    "ConcatV2": _moving(),
    "Conj": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "Const": _never_run(Trait.CONSTANT | Trait.OPAQUE),
    "Conv2D": _summing_window("conv", 2, LastBit.BLURRED, ranges.anything),
    "Conv2DBackpropInput": _summing_window("transposed", 2, LastBit.BLURRED, ranges.anything),
    "Conv3D": _summing_window("conv", 3, LastBit.BLURRED, ranges.anything),
    "Conv3DBackpropInputV2": _summing_window("transposed", 3, LastBit.BLURRED, ranges.anything),
    "Cos": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.between(-1, 1)),
    "CropAndResize": _pure(
        Error.BILINEAR, LastBit.MAGNIFIED, ranges.anything, Trait.ALWAYS_F32 | Trait.CHECKS_INDICES, index_operand=2
    ),
    "Cumprod": _pure(Error.UNKNOWN, LastBit.PASSED_ON, ranges.anything),
    "Cumsum": _sum(sums.along_axis, LastBit.CORRECTED, ranges.summed_along_axis, Trait.WRAPS),
    "DepthToSpace": _moving(),
    "DepthwiseConv2dNative": _summing_window("depthwise", 2, LastBit.BLURRED, ranges.anything),
    "Div": _elementwise(Error.QUOTIENT, LastBit.CORRECTED, ranges.quotient, singular=_divisor),
    "DivNoNan": _elementwise(
        Error.QUOTIENT, LastBit.CORRECTED, ranges.anything, Trait.TESTS_FOR_ZERO, singular=_divisor
    ),
    "DynamicPartition": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "Einsum": _sum(sums.of_einsum, LastBit.BLURRED, ranges.einsum, Trait.MATRIX_PRODUCT, reads=Reads.EQUATION),
    "Elu": _elementwise(Error.ELU, LastBit.PASSED_ON, ranges.anything, Trait.WIDENED),
    "EnsureShape": _moving(),
    "Enter": _never_run(Trait.OLD_CONTROL_FLOW),
    "Equal": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.anything, Trait.COMPARES),
    "Erf": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.between(-1, 1)),
    "Erfc": _elementwise(Error.ERFC, LastBit.BLURRED, ranges.anything),
    "Exit": _never_run(Trait.OLD_CONTROL_FLOW),
    "Exp": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.anything),
    "ExpandDims": _moving(Trait.KEEPS_LAYOUT | Trait.RESHAPES),
    "Expm1": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.anything),
    "ExtractImagePatches": _moving(),
    "FakeQuantWithMinMaxArgs": _elementwise(Error.TWO_ROUNDINGS, LastBit.MAGNIFIED, ranges.anything),
    "FakeQuantWithMinMaxVars": _elementwise(Error.TWO_ROUNDINGS, LastBit.MAGNIFIED, ranges.anything),
    "Fill": _moving(),
    "Floor": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.rounded),
    "FloorDiv": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.quotient),
    "FloorMod": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.remainder),
    "FusedBatchNorm": _pure(
        Error.BATCH_NORM, LastBit.BLURRED, ranges.anything, Trait.ALWAYS_F32, reads=_reads_of_batch_norm
    ),
    "FusedBatchNormV2": _pure(
        Error.BATCH_NORM, LastBit.BLURRED, ranges.anything, Trait.ALWAYS_F32, reads=_reads_of_batch_norm
    ),
    "FusedBatchNormV3": _pure(
        Error.BATCH_NORM, LastBit.BLURRED, ranges.anything, Trait.ALWAYS_F32, reads=_reads_of_batch_norm
    ),
    "Gather": _indexing(1),
    "GatherNd": _indexing(1),
    "GatherV2": _indexing(1),
    "Greater": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.anything, Trait.COMPARES),
    "GreaterEqual": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.anything, Trait.COMPARES),
    "Identity": _moving(Trait.KEEPS_LAYOUT | Trait.RESHAPES | Trait.IDENTITY),
    "IdentityN": _moving(),
    "If": _never_run(Trait.BRANCH),
    "IfRegion": _never_run(Trait.BRANCH),
    "Imag": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "Inv": _elementwise(Error.QUOTIENT, LastBit.BLURRED, ranges.anything, singular=_every_operand),
    "Invert": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.monotonic(lambda x: -1 - x), Trait.WRAPS),
    "InvertPermutation": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "IsFinite": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "IsNan": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "LRN": _pure(
        Error.LOCAL_NORM,
        LastBit.BLURRED,
        ranges.anything,
        Trait.WIDENED | Trait.ALWAYS_F32,
        kernel_fault=_LRN_FAULT,
        reads=Reads.LAST_AXIS,
    ),
    "LeakyRelu": _elementwise(Error.TWO_ROUNDINGS, LastBit.PASSED_ON, ranges.anything),
    "LeftShift": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.shifted_left),
    "Less": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.anything, Trait.COMPARES),
    "LessEqual": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.anything, Trait.COMPARES),
    "LinSpace": _pure(Error.UNKNOWN, LastBit.PASSED_ON, ranges.anything),
    "ListDiff": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "Log": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.anything, singular=_every_operand),
    "Log1p": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.anything),
    "LogSoftmax": _pure(Error.LOG_SOFTMAX, LastBit.BLURRED, ranges.anything, Trait.WIDENED, reads=Reads.LAST_AXIS),
    "LogicalAnd": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "LogicalNot": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "LogicalOr": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "LoopCond": _never_run(Trait.OLD_CONTROL_FLOW),
    "MatMul": _MATMUL,
    # The low 32 bits of a negative limit need not be negative, so this does not wrap.
    "MatrixBandPart": _pure(Error.SELECTED, LastBit.PASSED_ON, ranges.among_operands, Trait.MOVES | Trait.SATURATES),
    "MatrixDiagV3": _pure(Error.SELECTED, LastBit.PASSED_ON, ranges.anything),
    "Max": _limiting(Error.SELECTED, ranges.among_operands, reads=Reads.REDUCED_AXES),
    "MaxPool": _max_pool(2),
    "MaxPool3D": _max_pool(3),
    "MaxPoolV2": _max_pool(2),
    "Maximum": _limiting(Error.EXACT, ranges.monotonic(max)),
    "Mean": _sum(sums.of_reduction, LastBit.CORRECTED, ranges.among_operands, Trait.AVERAGES, reads=Reads.REDUCED_AXES),
    "Merge": _never_run(Trait.OLD_CONTROL_FLOW),
    "Min": _limiting(Error.SELECTED, ranges.among_operands, reads=Reads.REDUCED_AXES),
    "Minimum": _limiting(Error.EXACT, ranges.monotonic(min)),
    "MirrorPad": _moving(),
    "Mul": _elementwise(
        Error.ONE_ROUNDING, LastBit.PASSED_ON, ranges.monotonic(operator.mul), Trait.SCALES | Trait.WRAPS
    ),
    "Neg": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.monotonic(operator.neg), Trait.SCALES | Trait.WRAPS),
    "NextIteration": _never_run(Trait.OLD_CONTROL_FLOW),
    "NonMaxSuppressionV2": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "NonMaxSuppressionV3": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "NonMaxSuppressionV4": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "NonMaxSuppressionV5": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "NotEqual": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.anything, Trait.COMPARES),
    "OneHot": _moving(index_operand=0),
    "OnesLike": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything, Trait.READS_SHAPE | Trait.REPEATS),
    "Pack": _moving(),
    "Pad": _moving(),
    "PadV2": _moving(),
    "PlaceholderWithDefault": _moving(),
    "Pow": _elementwise(Error.FUNCTION, _last_bit_of_power, ranges.power, singular=_base_unless_multiplied),
    "PreventGradient": _moving(),
    "Prod": _pure(Error.PRODUCT, LastBit.PASSED_ON, ranges.anything, Trait.WIDENED, reads=Reads.REDUCED_AXES),
    "RFFT": _pure(Error.FOURIER, LastBit.BLURRED, ranges.anything, reads=Reads.LAST_AXIS),
    "RFFT2D": _pure(Error.FOURIER, LastBit.BLURRED, ranges.anything),
    "Range": _pure(Error.UNKNOWN, LastBit.PASSED_ON, ranges.anything),
    "Rank": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything, Trait.READS_SHAPE),
    "ReadVariableOp": _never_run(Trait.VARIABLE),
    "Real": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.anything),
    "RealDiv": _elementwise(Error.QUOTIENT, LastBit.CORRECTED, ranges.quotient, Trait.SCALES, singular=_divisor),
    "Reciprocal": _elementwise(Error.QUOTIENT, LastBit.BLURRED, ranges.anything, singular=_every_operand),
    "Relu": _limiting(Error.EXACT, ranges.monotonic(lambda x: max(x, 0))),
    "Relu6": _limiting(Error.EXACT, ranges.between(0, 6)),
    "Reshape": _moving(Trait.RESHAPES),
    "ResizeBicubic": _pure(
        Error.BICUBIC, LastBit.CORRECTED, ranges.anything, Trait.ALWAYS_F32, reads=Reads.NEARBY_CELLS
    ),
    "ResizeBilinear": _pure(
        Error.BILINEAR, LastBit.CORRECTED, ranges.among_operands, Trait.ALWAYS_F32, reads=Reads.NEARBY_CELLS
    ),
    "ResizeNearestNeighbor": _moving(),
    "ReverseV2": _moving(),
    "RightShift": _elementwise(Error.EXACT, LastBit.PASSED_ON, ranges.shifted_right),
    "Rint": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.rounded),
    # TensorFlow reads the low 32 bits of a shift. Clamping one would change the result, so this does not saturate.
    "Roll": _pure(Error.SELECTED, LastBit.PASSED_ON, ranges.of_first_operand, Trait.MOVES | Trait.WRAPS),
    "Round": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.rounded),
    "Rsqrt": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.anything, singular=_every_operand),
    "ScatterNd": _sum(sums.of_scatter, LastBit.PASSED_ON, ranges.scattered, Trait.CHECKS_INDICES, index_operand=0),
    "Select": replace(_moving(), reads=_reads_of_select),
    "SelectV2": replace(_moving(), reads=Reads.SAME_PLACE),
    "Selu": _elementwise(Error.ELU, LastBit.PASSED_ON, ranges.anything, Trait.WIDENED),
    "Shape": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything, Trait.READS_SHAPE),
    "ShapeN": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything, Trait.READS_SHAPE),
    "Sigmoid": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.between(0, 1), Trait.WIDENED),
    "Sign": _elementwise(Error.EXACT, LastBit.MAGNIFIED, ranges.between(-1, 1), Trait.SATURATES),
    "Sin": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.between(-1, 1)),
    "Size": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything, Trait.READS_SHAPE),
    "Slice": _moving(),
    "Snapshot": _moving(),
    "Softmax": _pure(Error.SOFTMAX, LastBit.BLURRED, ranges.between(0, 1), Trait.WIDENED, reads=Reads.LAST_AXIS),
    "Softplus": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.anything, Trait.WIDENED),
    "Softsign": _elementwise(Error.FUNCTION, LastBit.CORRECTED, ranges.between(-1, 1)),
    "SpaceToBatchND": _moving(),
    "SpaceToDepth": _moving(),
    "SparseToDense": _indexing(0),
    "Split": _moving(),
    "SplitV": _moving(),
    "Sqrt": _elementwise(Error.FUNCTION, LastBit.CORRECTED, ranges.anything, singular=_every_operand),
    "Square": _elementwise(Error.ONE_ROUNDING, LastBit.PASSED_ON, ranges.square, Trait.WRAPS),
    "SquaredDifference": _elementwise(Error.TWO_ROUNDINGS, LastBit.PASSED_ON, ranges.squared_difference, Trait.ADDS),
    "Squeeze": _moving(Trait.KEEPS_LAYOUT | Trait.RESHAPES),
    "StatelessCase": _never_run(Trait.BRANCH | Trait.BY_INDEX),
    "StatelessIf": _never_run(Trait.BRANCH),
    "StatelessWhile": _never_run(Trait.LOOP),
    "StopGradient": _moving(),
    "StridedSlice": _moving(),
    "Sub": _elementwise(
        Error.ONE_ROUNDING,
        LastBit.PASSED_ON,
        ranges.monotonic(operator.sub),
        Trait.ADDS | Trait.SUBTRACTS | Trait.WRAPS,
    ),
    "Sum": _sum(sums.of_reduction, LastBit.CORRECTED, ranges.summed, Trait.WRAPS, reads=Reads.REDUCED_AXES),
    "Switch": _never_run(Trait.OLD_CONTROL_FLOW),
    "Tanh": _elementwise(Error.FUNCTION, LastBit.BLURRED, ranges.between(-1, 1)),
    "TensorScatterUpdate": _indexing(1),
    "Tile": _moving(Trait.REPEATS),
    "TopKV2": _pure(Error.EXACT, LastBit.MAGNIFIED, ranges.data_or_position, reads=Reads.LAST_AXIS),
    "Transpose": _moving(),
    "Unique": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "UniqueV2": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "UniqueWithCounts": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "Unpack": _moving(),
    "VarHandleOp": _never_run(Trait.OPAQUE),
    "Variable": _never_run(Trait.VARIABLE),
    "VariableV2": _never_run(Trait.VARIABLE),
    "Where": _never_run(Trait.DATA_DEPENDENT_SIZE),
    "While": _never_run(Trait.LOOP),
    "WhileRegion": _never_run(Trait.LOOP),
    "ZerosLike": _pure(Error.EXACT, LastBit.PASSED_ON, ranges.anything, Trait.READS_SHAPE | Trait.REPEATS),
}
