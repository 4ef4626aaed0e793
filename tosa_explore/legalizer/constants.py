"""The step that mends a constant whose declared type contradicts its contents."""

from ..dialects import with_inner_ops
from ..frontends import Model
from ..ir import Diagnostic
from .interface import boundary
from .trace import End, Step

_LESSON = "A constant states its type twice. If its contents and all of its users agree, the declaration is a slip."


def redeclared_constants(model: Model) -> dict[Diagnostic, Step]:
    """For each such finding of the reader's whose repair is certain. Its op reads the contents, and is as declared."""
    conflicts = [each for each in model.diagnostics if each.code == "type-conflict"]
    constants = {each: each.op for each in conflicts if each.op and each.op.name == "tosa.const"}
    if not constants or len(constants) < len(conflicts):  # a user reads some value as another type
        return {}
    graph = model.graph
    returned = () if model.fragment else graph.outputs  # a fragment does not say what type it returns
    users = {value: boundary("output", value) for value in returned}
    users |= {value: op for op in graph.ops for inner in with_inner_ops([op]) for value in inner.inputs}
    steps = {}
    for finding, op in constants.items():
        [held] = op.inputs
        if held in users:
            text = f"The constant on line {op.line} holds {held.type} and is read as that, so it is declared as that."
            unrunnable = "It changes only a declaration."
            end: End | None = ("output", returned.index(held)) if users[held].dialect == "func" else None
            step = Step("redeclare_constant", "repair", users[held], text, _LESSON, unrunnable=unrunnable, end=end)
            steps[finding] = step
    return steps
