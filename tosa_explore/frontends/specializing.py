"""Carries the inputs' shapes through a graph, so that every value has a static type."""

from collections.abc import Sequence
from dataclasses import replace

from ..dialects import Trait, has, is_control_flow
from ..ir import Diagnostic, Graph, Op, Type
from .cutting import without_dead_ops
from .inference import Inference, retyped
from .model import Model
from .unrolling import Unroller


def _old_control_flow(graph: Graph) -> list[Diagnostic]:
    """One finding for each loop of TensorFlow 1, or else one for all its conditionals."""
    old = [op for op in graph.ops if has(op, Trait.OLD_CONTROL_FLOW)]
    loops = [op for op in old if has(op, Trait.OLD_LOOP)]
    text = f"This is a {'loop' if loops else 'conditional'} of TensorFlow 1, made of Switch and Merge ops."
    repair = "Export it with TensorFlow 2, or after tf.compat.v1.enable_control_flow_v2()."
    return [Diagnostic.at(op, "control-flow", text, repair=repair) for op in loops or old[:1]]


def specialized(model: Model, types: Sequence[Type], for_conversion: bool) -> Model:
    """The model with these input types, and a diagnostic for each op that cannot take what reaches it."""
    graph = without_dead_ops(model.graph) if for_conversion else model.graph
    ask_tensorflow = for_conversion or not model.text
    inference = Inference(ask_tensorflow)
    unroller = Unroller(inference)
    as_declared = not ask_tensorflow and list(types) == [value.type for value in graph.inputs]

    def typed(op: Op) -> Op:
        if for_conversion and is_control_flow(op):
            return unroller.typed(op)
        return op if op.dialect != "tf" and as_declared else inference.typed(op)

    graph = retyped(graph, types, typed)
    unrollings, stuck = unroller.outcome(graph.outputs)
    if not all(type_.static for type_ in types):
        stuck = []  # an unknown shape may be all that is in the way
    faults = (*model.diagnostics, *inference.faults, *stuck, *(_old_control_flow(graph) if for_conversion else ()))
    return replace(model, graph=graph, diagnostics=faults, unrollings=tuple(unrollings))
