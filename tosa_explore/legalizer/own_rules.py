"""What sets a user's rule apart: it may get anything wrong, and it may name an op that the library does not know."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .. import frontends, reference
from ..dialects import ROWS
from ..errors import InputError
from ..frontends import Model
from ..frontends.model import suggestion
from ..ir import Diagnostic, Graph, Op, Value
from ..reference.lite_schema import members
from .builder import Builder
from .rule import Answer, Rewrite, Rule
from .trace import Step


def checked(rewrite: Rewrite) -> Rewrite:
    """Wrap a user's function so that what it returns is checked.

    It gets a copy of the op, so that it cannot change the source that it is then compared with.
    """

    @functools.wraps(rewrite)
    def on_a_copy(op: Op, b: Builder) -> Answer:
        b.root = replace(op, attrs=dict(op.attrs))
        answer = rewrite(b.root, b)
        if answer is None:
            return None
        values = answer if isinstance(answer, list | tuple) else [answer]
        if not all(isinstance(value, Value) for value in values):
            raise InputError(f"The rule {rewrite.__name__} must return values from the builder, or None: {answer!r}.")
        at_hand = {value for each in (op, *b.looked_at) for value in each.inputs}
        at_hand.update(value for each in b.ops for value in each.outputs)
        used = (*values, *(value for each in b.ops for value in each.inputs))
        if any(value.data is None and value not in at_hand for value in used):
            raise InputError(
                f"The rule {rewrite.__name__} uses the result that it is to replace, or a value from another op. Build "
                "on op.inputs, or return None to leave the op to other rules."
            )
        return answer

    return on_a_copy


def _names_in(ops: Sequence[Op]) -> set[str]:
    """The names of these ops and of all in their regions, the bodies of the source's own loops included."""
    return {op.name for op in ops}.union(*(_names_in(region.ops) for op in ops for region in op.regions))


def _exists(name: str) -> bool:
    """Whether some model could have an op of this name, even if this one has none."""
    dialect, _, kind = name.partition(".")
    if name in ROWS:
        return True
    if dialect == "tfl":
        return kind.startswith("custom.") or kind in map(str.lower, members("BuiltinOperator").values())
    return dialect == "tf" and reference.op_def(kind) is not None


def _has_no_state(name: str) -> bool:
    definition = reference.op_def(name.removeprefix("tf.")) if name.startswith("tf.") else None
    return definition is not None and not definition.is_stateful


def _declaring_pure(graph: Graph, names: set[str]) -> Graph:
    def declared(op: Op) -> Op:
        regions = tuple(_declaring_pure(region, names) for region in op.regions)
        return replace(op, declared_pure=op.name in names, regions=regions)

    return replace(graph, ops=tuple(map(declared, graph.ops)))


def loaded_for(model: Model, rules: Sequence[Rule]) -> Model:
    """Load a model that has been read. The ops that the user's rules name may then be run, unless they have state."""
    named = {name: rule for rule in rules if rule.is_users for name in rule.ops}
    if not named:
        return frontends.load(model)
    present = _names_in(model.graph.ops)
    for name, rule in named.items():
        if name not in present and not _exists(name):
            hint = suggestion(name, present) or suggestion(name, ROWS)
            raise InputError(f"The rule {rule.name} is for {name}, and there is no such op.{hint}")
    pure = {name for name in named.keys() & present if _has_no_state(name)}
    return replace(frontends.load(replace(model, graph=_declaring_pure(model.graph, pure))), as_read=model)


def unused_rules(rules: Sequence[Rule], source: Graph, steps: Sequence[Step]) -> Iterator[Diagnostic]:
    """A note for each of the user's rules that met no op of its names."""
    for rule in rules:
        if rule.is_users and _names_in(source.ops + tuple(op for step in steps for op in step.added)).isdisjoint(
            rule.ops
        ):
            text = f"The rule {rule.name} was not used, because the model has no {' or '.join(rule.ops)}."
            yield Diagnostic("unused-rule", text, severity="note")
