"""The repair of a whole text, and the check of whether a part of it is repaired."""

from collections.abc import Iterable

from .. import verifier
from ..errors import ConversionError
from ..frontends import Model, load
from ..ir import Op
from ..legalizer import Trace, legalize
from ..mlir import functions_lines
from ..verifier import Target


def objections(ops: Iterable[Op], trace: Trace) -> list[str]:
    """What the verifier has against these ops of a legalized graph."""
    found = (each.text for op in ops for each in verifier.constraints(op, trace.target) if not each.holds)
    return list(dict.fromkeys(found))


def repaired_text(model: Model, target: Target) -> str:
    """Every function as legal TOSA, in its own place and under its own name. Calls are inlined."""
    modules: list[dict[str, Trace]] = [{}]
    for each in sorted((model, *model.others), key=lambda each: each.line or 0):
        trace = legalize(load(each), target=target)
        name = each.function if each.function and not each.fragment else "main"
        if not trace.ok:
            where = f"The op on line {each.line}" if each.fragment else f"The function {name}"
            raise ConversionError(f"{where} cannot be repaired, so nothing was written. {trace.blockers[0]}")
        if name in modules[-1]:
            modules.append({})
        modules[-1][name] = trace
    texts = ("".join(functions_lines({name: trace.graph for name, trace in module.items()})) for module in modules)
    return "// -----\n".join(texts)
