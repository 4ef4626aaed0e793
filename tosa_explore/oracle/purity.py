"""The TensorFlow ops that may be run. Each only maps numbers to numbers: no state, file, callback or randomness."""

from ..ir import Op

MOVEMENT = frozenset(
    """
    BatchToSpaceND BroadcastTo Concat ConcatV2 DepthToSpace EnsureShape ExpandDims Fill Gather GatherNd GatherV2
    Identity IdentityN MirrorPad OneHot Pack Pad PadV2 PlaceholderWithDefault PreventGradient Reshape ReverseV2 Select
    SelectV2 Slice Snapshot SpaceToBatchND SpaceToDepth Split SplitV Squeeze StopGradient StridedSlice Tile Transpose
    Unpack
    """.split()
)
"""Ops whose every output element is a copy of an input element."""

SHAPE_QUERIES = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})
"""Ops that read only the shape of their input."""

_ARITHMETIC = frozenset(
    """
    Abs Add AddN AddV2 All Any ArgMax ArgMin AvgPool AvgPool3D BatchMatMul BatchMatMulV2 BiasAdd BitwiseAnd BitwiseOr
    BitwiseXor BroadcastArgs Cast Ceil ClipByValue Conv2D Conv2DBackpropInput Conv3D Cos Cumprod Cumsum
    DepthwiseConv2dNative Div DivNoNan Elu Equal Erf Erfc Exp Floor FloorDiv FloorMod FusedBatchNorm FusedBatchNormV2
    FusedBatchNormV3 Greater GreaterEqual Invert InvertPermutation LeakyRelu LeftShift Less LessEqual LinSpace
    ListDiff Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul Max MaxPool MaxPool3D MaxPoolV2 Maximum Mean
    Min Minimum Mul Neg NotEqual Pow Prod Range RealDiv Reciprocal Relu Relu6 ResizeBilinear ResizeNearestNeighbor
    RightShift Round Rsqrt Selu Sigmoid Sign Sin Softmax Softplus Softsign Sqrt Square SquaredDifference Sub Sum Tanh
    AvgPool3DGrad AvgPoolGrad Conv3DBackpropInputV2 Expm1 FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Inv IsFinite
    Einsum IsNan MatrixBandPart Rint ScatterNd
    """.split()
)
_PURE = MOVEMENT | SHAPE_QUERIES | _ARITHMETIC


def is_pure(op: Op) -> bool:
    return op.dialect == "tf" and op.kind in _PURE
