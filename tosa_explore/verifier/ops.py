"""Holds one op against its row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..dialects import as_current, row_of, tosa_row
from ..dialects.spellings import upgraded
from ..dialects.spirv import from_spirv, is_spirv
from ..dialects.tosa.checks import Checks, Constraint, Unfit
from ..dialects.tosa.level import tensor_limits
from ..dialects.tosa.row import TosaRow, UncheckedRow
from ..dialects.tosa.signatures import Signature
from ..dialects.tosa.target import DEFAULT, Target
from ..dialects.tosa.upgrades import Ambiguous
from ..ir import Dims, Op, Type

_ORDINALS = {1: "first", 2: "second"}
_FLAGS = {"round": None, "local_bound": False}
"""The attributes that are true or false, each with its default if it has one."""


def ignored_attributes(op: Op) -> list[str]:
    """MLIR lets an op carry attributes that are not its own, and ignores them."""
    row = tosa_row(op)
    return [key for key in op.attrs if key not in row.attributes] if row else []


def _check_attributes(checks: Checks, row: TosaRow) -> None:
    """The names and flags. Numbers are checked where shapes are worked out from them."""
    op = checks.op
    mode = op.attrs.get("nan_mode", "PROPAGATE")
    checks.demand("attribute", mode in ("PROPAGATE", "IGNORE"), "`nan_mode` must be PROPAGATE or IGNORE.")
    for key, default in _FLAGS.items():
        if key in row.attributes:
            checks.demand("attribute", type(op.attrs.get(key, default)) is bool, f"`{key}` must be true or false.")
    for key in ignored_attributes(op):  # ignoring these two would change what their author meant
        meant = key in ("dilation", "input_unsigned") and op.attrs[key] not in (False, (1, 1))
        checks.demand("attribute", not meant, f"{op.name} has no `{key}` in TOSA 1.0.")


def _signature(op: Op, row: TosaRow) -> Signature:
    operands, results = (tuple(value.dtype for value in side) for side in (op.inputs, op.outputs))
    if "input_unsigned" in row.attributes:  # MLIR marks an unsigned side in its type as well, and TOSA does not
        operands, results = (tuple(dtype.removeprefix("u") for dtype in side) for side in (operands, results))
    if row.takes_a_list:
        operands = tuple(dict.fromkeys(operands))
    accumulator = op.attrs.get("acc_type") if "acc_type" in row.attributes else None
    return Signature(operands, results, str(accumulator) if accumulator else None)


def _type_advice(found: Signature, known: Sequence[Signature], row: TosaRow) -> str:
    def data_type(signature: Signature) -> str:
        return (*signature.operands, *signature.results)[row.main_operand]

    data_types = dict.fromkeys(map(data_type, known))
    if data_type(found) not in data_types:
        return f"Its data can be {', '.join(data_types)}."
    results = dict.fromkeys(each.results for each in known if each.operands == found.operands)
    if results and found.results not in results:
        return f"From these operands its result can be {', '.join(map(' and '.join, results))}."
    return ""


def _check_counts(checks: Checks, row: TosaRow) -> None:
    op, results = checks.op, row.result_count
    counted = len(op.inputs) >= 1 if row.takes_a_list else len(op.inputs) == len(row.operands)
    gives = "one result" if results == 1 else f"{results} results"
    text = (
        f"It takes {len(row.operands)} operands and gives {gives}; it has {len(op.inputs)} and gives {len(op.outputs)}."
    )
    checks.demand("operand-count", counted and len(op.outputs) == results, text)


def _check_types(checks: Checks, row: TosaRow) -> None:
    op, found = checks.op, _signature(checks.op, row)
    known = row.spirv_signatures if checks.spirv else row.signatures
    shown = f"({', '.join(found.operands).replace('index', 'shape')}) -> {', '.join(found.results)}"
    if found.accumulator:
        shown += f" with accumulator {found.accumulator}"
    if found not in known:
        advice = _type_advice(found, list(known), row)
        checks.require("type", False, f"{checks.standard} has no {op.kind} of {shown}. {advice}".strip())
        return
    checks.require("type", True, f"The element types must be a combination that TOSA has: {shown}.")
    for need in known[found]:
        checks.need(need, f"{op.kind} of {shown}")


def _check_shapes(checks: Checks, row: TosaRow) -> Sequence[Dims]:
    op = checks.op
    if row.window:  # these cope with unknown dimensions, and check the declared result axis by axis
        return row.shapes(checks)
    if not all(value.type.static for value in op.inputs):
        checks.skip("Its operands' shapes are not all known, so its shapes were not checked.")
        return ()
    shapes = row.shapes(checks)
    for number, (result, shape) in enumerate(zip(op.outputs, shapes, strict=True), 1):
        if result.type.dims is not None:
            which = "The result" if len(shapes) == 1 else f"The {_ORDINALS.get(number, f'number {number}')} result"
            text = f"{which} must have shape {list(shape)}; it is declared as {result.type}."
            checks.require("result-shape", result.type.admits(shape), text)
    return shapes


def _apply(checks: Checks, row: TosaRow) -> Sequence[Dims]:
    """Checks all but the level's limits on tensors. Returns the results' shapes, if they could be worked out."""
    with suppress(Unfit):
        _check_counts(checks, row)
        _check_attributes(checks, row)
        _check_types(checks, row)
        return _check_shapes(checks, row)
    return ()


def checked(op: Op, target: Target) -> Checks:
    """Checks one op in the form of TOSA 1.0 or of SPIR-V TOSA."""
    checks = Checks(from_spirv(op) if is_spirv(op) else op, target, is_spirv(op))
    row = row_of(checks.op)
    if checks.spirv and not row.window:
        checks.skip("Of SPIR-V TOSA, only the six window ops are checked.")
    elif isinstance(row, TosaRow):
        _apply(checks, row)
        tensor_limits(checks)
    elif isinstance(row, UncheckedRow):
        checks.need(row.extension, op.name)
        for key in row.strings:
            checks.require("attribute", isinstance(op.attrs.get(key), str), f"`{key}` must be a string.")
        checks.skip(f"{op.name} is in TOSA 1.0, but is not checked and cannot be run here.")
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


def constraints(op: Op, target: Target = DEFAULT) -> list[Constraint]:
    """Every constraint on an op, whether it holds or not."""
    if op.dialect != "tosa" and not is_spirv(op):
        return [Constraint("not-tosa", False, f"Every op must be a TOSA op; {op.name} is not.")]
    return [each for checks in all_checks(op, target) for each in checks.found]


def result_types(op: Op) -> tuple[list[Type], list[Constraint]]:
    """The types that a TOSA op must give, and the constraints that it breaks, those of the level apart."""
    checks = Checks(as_current(op)[-1])
    row = tosa_row(checks.op)
    shapes = _apply(checks, row) if row else ()
    types = [Type(shapes[index] if shapes else None, value.dtype) for index, value in enumerate(op.outputs)]
    return types, [each for each in checks.found if not each.holds and each.code != "level"]
