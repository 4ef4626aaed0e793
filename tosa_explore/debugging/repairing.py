"""The repair of a whole text, and the check of whether a part of it is repaired."""

from collections.abc import Iterable

from .. import verifier
from ..errors import ConversionError
from ..frontends import Model, load
from ..ir import Op
from ..legalizer import Result, legalize
from ..mlir import functions_lines
from ..verifier import Target


def objections(ops: Iterable[Op], result: Result) -> list[str]:
    """What the verifier has against these ops of a legalized graph."""
    found = (each.text for op in ops for each in verifier.constraints(op, result.target) if not each.holds)
    return list(dict.fromkeys(found))


def repaired_text(model: Model, target: Target) -> str:
    """Every function as legal TOSA, in its own place and under its own name. Calls are inlined."""
    modules: list[dict[str, Result]] = [{}]
    for each in sorted((model, *model.others), key=lambda each: each.line or 0):
        result = legalize(load(each), target=target)
        name = each.function if each.function and not each.fragment else "main"
        if not result.ok:
            where = f"The op on line {each.line}" if each.fragment else f"The function {name}"
            raise ConversionError(f"{where} cannot be repaired, so nothing was written. {result.blockers[0]}")
        if name in modules[-1]:
            modules.append({})
        modules[-1][name] = result
    texts = ("".join(functions_lines({name: result.graph for name, result in module.items()})) for module in modules)
    return "// -----\n".join(texts)
