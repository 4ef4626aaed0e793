"""What legalizing, verifying and shrinking mean for each kind of source.

The first function of each group reads a model, and those registered after it carry on from an earlier result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

from .. import frontends, legalizer
from ..comparison import Check
from ..debugging import Case, Verdict, diagnose, is_unconverted, shrink_finding, shrink_mismatch, their_case
from ..errors import InputError
from ..frontends import Model, Shapes, with_shapes
from ..ir import Diagnostic
from ..legalizer import RULES, Result, Rule
from ..runtime import pick_device
from ..verifier import DEFAULT, Target


@dataclass(frozen=True)
class Request:
    """The user's arguments, other than the source."""

    shapes: Shapes = None
    outputs: Sequence[str] | None = None
    inputs: Sequence[str] | None = None
    function: str | None = None
    target: Target | None = None
    rules: tuple[Rule, ...] | None = None
    """The user's and then the library's."""
    arrays: Shapes = None
    """The data that will be run. It gives the shapes that are still open, unless `shapes` does."""

    @property
    def open_shapes(self) -> Shapes:
        return self.arrays if self.shapes is None else self.shapes

    def read(self, source: Any) -> Model:
        return frontends.read(source, self.open_shapes, self.outputs, self.inputs, self.function)

    def chosen_again(self, model: Model, *other_names: str) -> Model:
        """An earlier result's model. Only its own function can be named again, and that leaves the others out."""
        another = self.function and self.function.removeprefix("@") not in (model.function, *other_names)
        if self.outputs or self.inputs or another:
            raise InputError(
                "Inputs, outputs and the function are chosen when a model is read. Pass it, not its result."
            )
        return replace(model, others=()) if self.function else model


@singledispatch
def result_for(source: Any, request: Request) -> Result:
    return legalizer.load_and_legalize(request.read(source), request.rules or RULES, request.target or DEFAULT)


@result_for.register
def _result_for_verdict(earlier: Verdict, request: Request) -> Result:
    model = with_shapes(request.chosen_again(earlier.model), request.open_shapes)
    return legalizer.load_and_legalize(model, request.rules or RULES, request.target or earlier.target)


@result_for.register
def _result_for_result(earlier: Result, request: Request) -> Result:
    model = request.chosen_again(earlier.model, "main")  # which is what its TOSA is called
    for value, dims in zip(earlier.graph.inputs, with_shapes(Model("", earlier.graph), request.shapes).shapes):
        if dims not in (None, value.type.dims):
            raise InputError(f"The shape of {value.name!r} is fixed when a model is read. Pass the model again.")
    rules, target = request.rules or earlier.rules, request.target or earlier.target
    if (rules, target) == (earlier.rules, earlier.target) and model.others == earlier.model.others:
        return earlier
    if rules != earlier.rules and model.as_read:
        return legalizer.load_and_legalize(replace(model.as_read, others=model.others), rules, target)
    return legalizer.legalize(model, rules, target)


@result_for.register
def _result_for_check(earlier: Check, request: Request) -> Result:
    return result_for(earlier.result, request)


@singledispatch
def verdict_for(source: Any, request: Request) -> Verdict:
    return diagnose(request.read(source), request.target or DEFAULT)


@verdict_for.register
def _verdict_for_verdict(earlier: Verdict, request: Request) -> Verdict:
    return diagnose(with_shapes(request.chosen_again(earlier.model), request.shapes), request.target or earlier.target)


@verdict_for.register
def _verdict_for_conversion(earlier: Result | Check, request: Request) -> Verdict:
    result = result_for(earlier, request)
    model = Model(result.model.name, result.graph, path=result.model.path)
    return diagnose(model, result.target) if result.ok else Verdict(model, tuple(result.blockers), result.target)


def _first_on_an_op(blockers: Sequence[Diagnostic]) -> Diagnostic:
    if not blockers:
        raise InputError("Nothing fails here, so there is nothing to shrink.")
    return next((each for each in blockers if each.op), blockers[0])


def _shrunk(finding: Diagnostic, target: Target = DEFAULT, rules: Sequence[Rule] = RULES) -> Case:
    if finding.code == "output-differs":
        raise InputError("This output differs only end to end, and no one layer fails, so there is no op to shrink.")
    if finding.code == "mismatch":
        raise InputError("A mismatch is shrunk with its data. Pass the whole comparison.")
    return shrink_finding(finding, target, rules)


@singledispatch
def case_for(source: Any) -> Case:
    return case_for(verdict_for(source, Request()))


@case_for.register
def _case_for_finding(finding: Diagnostic) -> Case:
    return _shrunk(finding)


@case_for.register
def _case_for_verdict(verdict: Verdict) -> Case:
    if is_unconverted(verdict.model):
        return case_for(result_for(verdict, Request()))
    return _shrunk(_first_on_an_op(verdict.blockers), verdict.target)


@case_for.register
def _case_for_result(result: Result) -> Case:
    return _shrunk(_first_on_an_op(result.blockers), result.target, result.rules)


@case_for.register
def _case_for_check(check: Check) -> Case:
    if check.against:
        return their_case(check)
    result = result_for(check, Request())
    if layer := next((each for each in check.layers if each.operands), None):
        case = shrink_mismatch(dict(layer.operands), result.rules, pick_device(check.device))
        return replace(case, source=result.model.path)
    return _shrunk(_first_on_an_op(check.blockers), result.target, result.rules)
