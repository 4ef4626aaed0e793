"""Which attributes each op has. MLIR lets an op carry any other, and ignores it."""

from ..ir import Op
from .checks import Checks
from .signatures import signatures

_OPS = {
    "acc_type stride pad kernel": "avg_pool2d",
    "nan_mode stride pad kernel": "max_pool2d",
    "acc_type stride pad dilation local_bound": "conv2d conv3d depthwise_conv2d",
    "acc_type stride out_pad local_bound": "transpose_conv2d",
    "axis": "concat reverse reduce_all reduce_any reduce_product reduce_sum",
    "axis nan_mode": "argmax reduce_max reduce_min",
    "nan_mode": "maximum minimum",
    "nan_mode min_val max_val": "clamp",
    "round": "arithmetic_right_shift",
    "perms": "transpose",
    "mode": "resize",
    "scale32 rounding_mode per_channel input_unsigned output_unsigned": "rescale",
}
_OWN = {kind: keys.split() for keys, kinds in _OPS.items() for kind in kinds.split()}


def ignored_attributes(op: Op) -> list[str]:
    checked = op.dialect == "tosa" and signatures(op.kind)
    return [key for key in op.attrs if key not in _OWN.get(op.kind, ())] if checked else []


def check_attributes(checks: Checks) -> None:
    """The names and flags. Numbers are checked where shapes are worked out from them."""
    op = checks.op
    if op.kind == "custom":
        for key in ("operator_name", "domain_name", "implementation_attrs"):
            checks.require("attribute", isinstance(op.attrs.get(key), str), f"`{key}` must be a string.")
    mode = op.attrs.get("nan_mode", "PROPAGATE")
    checks.demand("attribute", mode in ("PROPAGATE", "IGNORE"), "`nan_mode` must be PROPAGATE or IGNORE.")
    for key, default in (("round", None), ("local_bound", False)):
        if key in _OWN.get(op.kind, ()):
            checks.demand("attribute", type(op.attrs.get(key, default)) is bool, f"`{key}` must be true or false.")
    for key in ignored_attributes(op):  # ignoring these two would change what their author meant
        meant = key in ("dilation", "input_unsigned") and op.attrs[key] not in (False, (1, 1))
        checks.demand("attribute", not meant, f"{op.name} has no `{key}` in TOSA 1.0.")
