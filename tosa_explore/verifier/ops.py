"""Holds one op against its row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..dialects import as_current, row_of, with_inner_ops
from ..dialects.spellings import upgraded
from ..dialects.spirv import from_spirv, is_spirv
from ..dialects.tosa import newer
from ..dialects.tosa.checks import Checks, Constraint, Unfit, shown
from ..dialects.tosa.level import tensor_limits
from ..dialects.tosa.row import ControlRow, TosaRow, UncheckedRow
from ..dialects.tosa.target import DEFAULT, Target
from ..dialects.tosa.upgrades import Ambiguous
from ..ir import Dims, Op, Type
from .element_types import check_handed_on, check_types

_ORDINALS = {1: "first", 2: "second"}
_FLAGS = {"round": None, "local_bound": False}
"""The attributes that are true or false, each with its default if it has one."""


def ignored_attributes(op: Op) -> list[str]:
    """MLIR lets an op carry attributes that are not its own, and ignores them."""
    row = row_of(op)
    return [key for key in op.attrs if key not in row.attributes] if isinstance(row, TosaRow | ControlRow) else []


def _check_attributes(checks: Checks, row: TosaRow) -> None:
    """The names and flags. Numbers are checked where shapes are worked out from them."""
    op = checks.op
    if op.attrs.get("nan_mode", "PROPAGATE") not in ("PROPAGATE", "IGNORE"):
        checks.require("attribute", False, "`nan_mode` must be PROPAGATE or IGNORE.")
    for key, default in _FLAGS.items():
        if key in row.attributes and type(op.attrs.get(key, default)) is not bool:
            checks.require("attribute", False, f"`{key}` must be true or false.")
    for key in ignored_attributes(op):  # ignoring these two would change what their author meant
        meant = key in ("dilation", "input_unsigned") and op.attrs[key] not in (False, (1, 1))
        checks.demand("attribute", not meant, f"{op.name} has no `{key}` in TOSA 1.0.")


def _check_counts(checks: Checks, row: TosaRow) -> None:
    op, results = checks.op, row.result_count
    counted = len(op.inputs) >= 1 if row.takes_a_list else len(op.inputs) == len(row.operands)
    gives = "one result" if results == 1 else f"{results} results"
    text = (
        f"It takes {len(row.operands)} operands and gives {gives}; it has {len(op.inputs)} and gives {len(op.outputs)}."
    )
    checks.demand("operand-count", counted and len(op.outputs) == results, text)


def _check_shapes(checks: Checks, row: TosaRow) -> Sequence[Dims | None]:
    op = checks.op
    if row.window:  # these check the declared result axis by axis
        return row.shapes(checks)
    if not all(value.type.static for value in op.inputs):
        checks.skip("Some of its operands' sizes are unknown, so the rules on those sizes were not checked.")
    shapes = row.shapes(checks)
    for number, (result, shape) in enumerate(zip(op.outputs, shapes, strict=True), 1):
        if result.type.dims is not None and shape is not None:
            which = "The result" if len(shapes) == 1 else f"The {_ORDINALS.get(number, f'number {number}')} result"
            text = f"{which} must have shape {shown(shape)}; it is declared as {result.type}."
            checks.require("result-shape", result.type.admits(shape), text)
    return shapes


def _apply(checks: Checks, row: TosaRow | ControlRow) -> Sequence[Dims | None]:
    """Checks all but the level's limits on tensors. Returns the results' shapes, if they could be worked out."""
    op = checks.op
    if row.extension:
        checks.need(row.extension, op.name)
    with suppress(Unfit):
        if isinstance(row, ControlRow):
            check_handed_on(checks, (*op.inputs, *(value for region in op.regions for value in region.outputs)))
            return row.shapes(checks)
        _check_counts(checks, row)
        _check_attributes(checks, row)
        check_types(checks, row)
        return _check_shapes(checks, row)
    return ()


def checked(op: Op, target: Target) -> Checks:
    """Checks one op in the form of TOSA 1.0 or of SPIR-V TOSA, but not the ops in its regions."""
    checks = Checks(from_spirv(op) if is_spirv(op) else op, target, is_spirv(op))
    row = row_of(checks.op)
    if checks.spirv and not row.window:
        checks.skip("Of SPIR-V TOSA, only the six window ops are checked.")
    elif isinstance(row, TosaRow | ControlRow):
        _apply(checks, row)
        tensor_limits(checks)
    elif isinstance(row, UncheckedRow):
        for key in row.attributes:
            checks.require("attribute", isinstance(op.attrs.get(key), str), f"`{key}` must be a string.")
        check_handed_on(checks, (*op.inputs, *op.outputs))
        tensor_limits(checks)
        checks.skip(f"{op.name} is in TOSA 1.0, but is not checked and cannot be run here.")
    elif op.kind in newer.OPS:
        checks.require("newer-op", False, f"{op.name} is an op of TOSA 1.1, not of 1.0.", advice=newer.OPS[op.kind])
    elif op.name == "tosa.yield":  # one that ends a region is that region's outputs, and no op
        checks.require("region-mismatch", False, "tosa.yield may stand only at the end of a branch or a loop's region.")
    else:
        checks.require("unknown-op", False, f"TOSA 1.0 has no op named {op.name}.")
    return checks


def all_checks(op: Op, target: Target) -> Iterator[Checks]:
    """An op from before 1.0 is outdated, and is then checked as what it would be today."""
    old, ops = Checks(op, target), [op]
    try:
        if found := upgraded(op):
            ops = found.ops
            old.require("outdated", False, f"This is TOSA from before 1.0. In 1.0, {found.changes}.")
    except Ambiguous as error:
        ops = []
        old.require("outdated", False, f"This is TOSA from before 1.0. {error}")
    yield old
    yield from (checked(each, target) for each in ops)


def own_constraints(op: Op, target: Target = DEFAULT) -> list[Constraint]:
    """Every constraint on an op, whether it holds or not."""
    if op.dialect != "tosa" and not is_spirv(op):
        return [Constraint("not-tosa", False, f"Every op must be a TOSA op; {op.name} is not.")]
    return [each for checks in all_checks(op, target) for each in checks.found]


def constraints(op: Op, target: Target = DEFAULT) -> list[Constraint]:
    """Every constraint on an op and on the ops in its regions."""
    return [each for one in with_inner_ops([op]) for each in own_constraints(one, target)]


def result_types(op: Op) -> tuple[list[Type], list[Constraint]]:
    """The types that a TOSA op must give, and the constraints that it breaks, those of the level apart."""
    checks = Checks(as_current(op)[-1])
    row = row_of(checks.op)
    shapes = dict(enumerate(_apply(checks, row) if isinstance(row, TosaRow | ControlRow) else ()))
    types = [Type(shapes.get(index), value.dtype) for index, value in enumerate(op.outputs)]
    return types, [each for each in checks.found if not each.holds and each.code != "level"]
