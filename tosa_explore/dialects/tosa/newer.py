"""What the draft of TOSA 1.1 adds, so that it can be named. None of it is checked or run."""

_SHAPE_OPS = (
    "add_shape assert_equal_shape concat_shape dim div_ceil_shape div_floor_shape exp2_shape log2_ceil_shape "
    "log2_floor_shape max_shape min_shape mod_shape mul_shape slice_shape sub_shape"
)
_BLOCK_SCALED_OPS = (
    "cast_from_block_scaled cast_to_block_scaled conv2d_block_scaled matmul_t_block_scaled reshape_block_scaled "
    "row_gather_block_scaled"
)
_FOR_CONSTANTS = "If its kernel, stride and pad are constants, write {}, which takes them as attributes."

OPS = {
    "argmin": "Reverse the order of the values, and use argmax.",
    "avg_pool2d_adaptive": _FOR_CONSTANTS.format("avg_pool2d"),
    "matmul_t": "Transpose the last two axes of the right operand, and use matmul.",
    "max_pool2d_adaptive": _FOR_CONSTANTS.format("max_pool2d"),
    "row_gather": "List the index of every row, and use gather.",
    **dict.fromkeys(_SHAPE_OPS.split(), "Export the model at a fixed size, so that every shape is a constant."),
    **dict.fromkeys(_BLOCK_SCALED_OPS.split(), "Export the model without block-scaled types."),
}
"""Each op, with what does its work in TOSA 1.0."""

_TYPES = ("i64", "f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E8M0FNU", "!tosa.mxint8", "!tosa.block_scaled")


def is_newer_type(dtype: str) -> bool:
    return dtype.partition("<")[0] in _TYPES
