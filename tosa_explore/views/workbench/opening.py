"""Turns what the user opens into the subject of the workbench, which is a report with no file."""

from collections.abc import Sequence
from dataclasses import replace

from ...debugging import Verdict, diagnose
from ...frontends import Model
from ...legalizer import RULES, Rule, load_and_legalize
from ...verifier import Target
from ..reports.report import Report


def of_function(model: Model, line: int | None) -> Model:
    """The function of a text that holds a line, with the rest as its others."""
    chosen = model.function_at(line)
    if chosen is model:
        return model
    others = (replace(model, others=(), hints=()), *(each for each in model.others if each is not chosen))
    return replace(chosen, others=others, hints=model.hints, path=model.path)


def opened(model: Model, target: Target, rules: Sequence[Rule] = RULES, verdict: Verdict | None = None) -> Report:
    """A model as it was read, converted. For a text, the report also has the verdict on it as it stood."""
    if model.text and not verdict:
        verdict = diagnose(model, target)
    return Report(load_and_legalize(model, rules, target), verdict if model.text else None, None, seed=0)


def opened_at_fault(verdict: Verdict, rules: Sequence[Rule] = RULES) -> Report:
    """On the function that has the first finding."""
    line = next((each.line for each in verdict.blockers if each.line), None)
    return opened(of_function(verdict.model, line) if line else verdict.model, verdict.target, rules, verdict)


def with_earlier_inputs(report: Report, earlier: Report) -> Report:
    """The user's arrays stay with the inputs that still have the same names and types."""
    arrays = {(value.name, value.type): array for value, array in zip(earlier.result.source.inputs, earlier.given)}
    given = tuple(arrays.get((value.name, value.type)) for value in report.result.source.inputs)
    return replace(report, given=given, seed=earlier.seed)
