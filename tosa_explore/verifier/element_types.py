"""Holds an op's element types against its row, and says what TOSA has in their place."""

from collections.abc import Iterable

from ..dialects import tosa_row
from ..dialects.tosa.checks import ONLY_FORMAL, Checks
from ..dialects.tosa.newer import is_newer_type
from ..dialects.tosa.row import TosaRow
from ..dialects.tosa.signatures import Signature, expand
from ..ir import Op, Value


def _signature(op: Op, row: TosaRow) -> Signature:
    operands, results = (tuple(value.dtype for value in side) for side in (op.inputs, op.outputs))
    if "input_unsigned" in row.attributes:  # MLIR marks an unsigned side in its type as well, and TOSA does not
        operands, results = (tuple(dtype.removeprefix("u") for dtype in side) for side in (operands, results))
    if row.takes_a_list:
        operands = tuple(dict.fromkeys(operands))
    accumulator = op.attrs.get("acc_type") if "acc_type" in row.attributes else None
    return Signature(operands, results, str(accumulator) if accumulator else None)


def _alternatives(found: Signature, known: Iterable[Signature], row: TosaRow) -> str:
    def data_type(signature: Signature) -> str:
        return (*signature.operands, *signature.results)[row.main_operand]

    data_types = dict.fromkeys(map(data_type, known))
    if data_type(found) not in data_types:
        return f"Its data can be {', '.join(data_types)}."
    results = dict.fromkeys(each.results for each in known if each.operands == found.operands)
    if results and found.results not in results:
        return f"From these operands its result can be {', '.join(map(' and '.join, results))}."
    return ""


def _on_newer_types(dtypes: Iterable[str]) -> str:
    return " ".join(f"{dtype} is a type of TOSA 1.1." for dtype in dict.fromkeys(dtypes) if is_newer_type(dtype))


def _objection(checks: Checks, row: TosaRow, found: Signature, what: str) -> str:
    lacking = f"{checks.standard} has no {what}."
    if checks.spirv:
        return f"{lacking} {_alternatives(found, row.spirv_signatures, row)}".strip()
    newer = _on_newer_types((*found.operands, *found.results))
    if found in expand(row.newer_types):
        newer = "TOSA 1.1 adds it."
    return " ".join(filter(None, [lacking, newer, _alternatives(found, row.signatures, row)]))


def check_types(checks: Checks, row: TosaRow) -> None:
    op, found = checks.op, _signature(checks.op, row)
    known = row.spirv_signatures if checks.spirv else row.signatures
    shown = f"({', '.join(found.operands).replace('index', 'shape')}) -> {', '.join(found.results) or '()'}"
    if found.accumulator:
        shown += f" with accumulator {found.accumulator}"
    what = f"{op.kind} of {shown}"
    if found in known:
        checks.require("type", True, f"The element types must be a combination that TOSA has: {shown}.")
        for need in known[found]:
            checks.need(need, what)
    elif needs := expand(row.disputed_types).get(found):
        text = (
            f"Today's tosa-opt takes a {what} only as TOSA 1.1, although the specification of 1.0 has it in the "
            f"extension {needs[0]}."
        )
        checks.require("type", False, text, ONLY_FORMAL, "tx.legalize does it in a wider type.")
    else:
        checks.require("type", False, _objection(checks, row, found, what))


def check_handed_on(checks: Checks, values: Iterable[Value]) -> None:
    """For tensors that no op computes with. TOSA can hold a tensor if it can have a constant of that type."""
    row = tosa_row(Op("tosa.const", (), ()))
    assert row is not None
    for dtype, is_constant in dict.fromkeys((value.dtype, value.data is not None) for value in values):
        needs = row.signatures.get(Signature((), (dtype,), None))
        if needs is None:
            checks.require("type", False, f"TOSA 1.0 has no {dtype} tensors. {_on_newer_types([dtype])}".strip())
        elif is_constant:
            checks.need(needs[0], f"A constant of {dtype}")
