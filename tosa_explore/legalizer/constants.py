"""The step that mends a constant whose declared type contradicts its contents."""

from ..dialects import with_inner_ops
from ..frontends import Model
from ..ir import Diagnostic
from .trace import Step

_LESSON = "A constant states its type twice. If its contents and all of its users agree, the declaration is a slip."


def redeclared_constants(model: Model) -> dict[Diagnostic, Step]:
    """For each such finding of the reader's whose repair is certain. Its op reads the contents, and is as declared."""
    conflicts = [each for each in model.diagnostics if each.code == "type-conflict"]
    constants = {each: each.op for each in conflicts if each.op and each.op.name == "tosa.const"}
    if not constants or len(constants) < len(conflicts):  # a user reads some value as another type
        return {}
    read = {value for op in with_inner_ops(model.graph.ops) for value in op.inputs}
    if not model.fragment:
        read.update(model.graph.outputs)
    steps = {}
    for finding, op in constants.items():
        [held] = op.inputs
        if held in read:
            text = f"This constant holds {held.type}, and is read as that. Its declared {op.output.type} gives way."
            unrunnable = "It changes only a declaration."
            steps[finding] = Step("redeclare_constant", "repair", op, text, _LESSON, unrunnable=unrunnable)
    return steps
