"""The repair of a whole text, and the check of whether a part of it is repaired."""

from collections.abc import Iterable
from dataclasses import replace

from .. import verifier
from ..errors import ConversionError
from ..frontends import Model, load
from ..frontends.quoted_ops import needs_no_repair
from ..ir import Op
from ..legalizer import Result, legalize
from ..mlir import functions_lines
from ..verifier import Target


def objections(ops: Iterable[Op], result: Result) -> list[str]:
    """What the verifier has against these ops of a legalized graph."""
    found = (each.text for op in ops for each in verifier.constraints(op, result.target) if not each.holds)
    return list(dict.fromkeys(found))


def repaired_text(model: Model, target: Target) -> str:
    """Every function as legal TOSA, in its own place and under its own name. Calls are inlined.

    Of the lone ops in a log, those that need no repair are left out.
    """
    if all(map(needs_no_repair, (model, *model.others))):
        raise ConversionError(f"Nothing was written. {model.diagnostics[-1].message}")
    modules: list[dict[str, Result]] = [{}]
    for each in sorted((model, *model.others), key=lambda each: each.line or 0):
        if needs_no_repair(each) and each.fragment:
            continue
        result = legalize(load(replace(each, diagnostics=()) if needs_no_repair(each) else each), target=target)
        name = each.function if each.function and not each.fragment else "main"
        if not result.ok:
            where = f"The op on line {each.line}" if each.fragment else f"The function {name}"
            raise ConversionError(f"{where} cannot be repaired, so nothing was written. {result.blockers[0]}")
        if name in modules[-1]:
            modules.append({})
        modules[-1][name] = result
    texts = ("".join(functions_lines({name: result.graph for name, result in module.items()})) for module in modules)
    return "// -----\n".join(texts)
