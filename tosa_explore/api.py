"""The public calls. Each takes any source, or an earlier result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import comparison, debugging, frontends, legalizer, runtime
from .comparison import forms
from .errors import InputError
from .frontends import Model, Shapes, by_input, with_shapes
from .ir import Diagnostic
from .ir.dtypes import to_numpy
from .results import Case, Check, Outputs, PoolForms, Result, Verdict
from .verifier import DEFAULT, Target

if TYPE_CHECKING:
    from .views.widgets.debugger import Debugger

Inputs = Sequence[Any] | Mapping[str, Any] | Any


def _unwrapped(source: Any) -> Any:
    return Result.of(source.trace) if isinstance(source, Check) else source


def _chosen_again(earlier: Result | Verdict, function: str | None, cut: bool = False) -> Model:
    """An earlier result's model. Only its own function can be named again, and that leaves the others out."""
    own = {earlier.model.function, "main"} if isinstance(earlier, Result) else {earlier.model.function}
    if cut or (function and function.removeprefix("@") not in own):
        raise InputError("Inputs, outputs and the function are chosen when a model is read. Pass it, not its result.")
    return replace(earlier.model, others=()) if function else earlier.model


def legalize(
    source: Any,
    shapes: Shapes = None,
    outputs: Sequence[str] | None = None,
    *,
    inputs: Sequence[str] | None = None,
    function: str | None = None,
    target: Target | None = None,
) -> Result:
    """Convert a model to TOSA 1.0, one small rewrite at a time.

    `source` is a Keras model, a tf.function or concrete function, a GraphDef, MLIR text, a pasted log, or the path of a
    model, MLIR or log. `function` chooses among the functions in MLIR. `shapes` fills in unknown input dimensions, in
    input order or by name. `outputs` and `inputs` name the tensors or layers between which to convert.
    The `target` is an earlier result's own, or else all of TOSA 1.0 at level 8K.
    """
    source = _unwrapped(source)
    if not isinstance(source, Result | Verdict):
        model = frontends.read(source, shapes, outputs, inputs, function)
        return Result.of(legalizer.legalize(frontends.load(model), target=target or DEFAULT))
    model = _chosen_again(source, function, cut=bool(outputs or inputs))
    target = target or source.target
    if isinstance(source, Verdict):
        return Result.of(legalizer.legalize(frontends.load(with_shapes(model, shapes)), target=target))
    for value, dims in zip(source.graph.inputs, with_shapes(Model("", source.graph), shapes).shapes):
        if dims not in (None, value.type.dims):
            raise InputError(f"The shape of {value.name!r} is fixed when a model is read. Pass the model again.")
    if target == source.target and model.others == source.model.others:
        return source
    return Result.of(legalizer.legalize(model, source.rules, target))


def verify(source: Any, shapes: Shapes = None, *, function: str | None = None, target: Target | None = None) -> Verdict:
    """Check a source as it stands, every function in it, and change nothing."""
    if isinstance(source, Result | Check):
        result = legalize(source, shapes, function=function, target=target)
        model = Model(result.model.name, result.graph, path=result.model.path)
        if not result.ok:
            return Verdict(model, tuple(result.blockers), result.target)
        return Verdict.of(debugging.diagnose(model, result.target))
    if isinstance(source, Verdict):
        model = with_shapes(_chosen_again(source, function), shapes)
        return Verdict.of(debugging.diagnose(model, target or source.target))
    return Verdict.of(debugging.diagnose(frontends.read(source, shapes, function=function), target or DEFAULT))


def debug(source: Any = None) -> "Debugger":
    """The debugger widget, with a box to paste a log or MLIR into, or open on a source."""
    from .views.widgets.debugger import Debugger

    return Debugger(None if source is None else verify(source))


def shrink(failure: Any) -> Case:
    """The smallest one-op case that fails as `failure` does: a diagnostic, a result that is not `ok`, or a source."""
    if isinstance(failure, Check) and (layer := next((each for each in failure.layers if each.operands), None)):
        result = legalize(failure)
        shrunk = debugging.shrink_mismatch(dict(layer.operands), result.rules, runtime.pick_device(failure.device))
        return Case(**vars(replace(shrunk, source=result.model.path)))
    if not isinstance(failure, Diagnostic | Check | Result | Verdict):
        failure = verify(failure)
    findings = [failure] if isinstance(failure, Diagnostic) else [each for each in failure.diagnostics if each.blocks]
    if not findings:
        raise InputError("Nothing fails here, so there is nothing to shrink.")
    finding = next((each for each in findings if each.op), findings[0])
    if finding.code == "output-differs":
        raise InputError("This output differs only end to end, and no one layer fails, so there is no op to shrink.")
    if finding.code == "mismatch":
        if isinstance(failure, Check):
            raise InputError(
                f"The interpreter runs only whole files, so this cannot be shrunk. It is in {finding.layer}."
            )
        raise InputError("A mismatch is shrunk with its data. Pass the whole comparison.")
    failure = _unwrapped(failure)
    target, rules = getattr(failure, "target", DEFAULT), getattr(failure, "rules", legalizer.RULES)
    return Case(**vars(debugging.shrink_finding(finding, target, rules)))


def _arrays(inputs: Inputs) -> Any:
    """Each input as an array, in the same list or mapping."""
    try:
        if isinstance(inputs, Mapping):
            return {name: np.asarray(item) for name, item in inputs.items()}
        if isinstance(inputs, list | tuple):
            return [None if item is None else np.asarray(item) for item in inputs]
    except ValueError as error:
        raise InputError(f"An input is not a rectangular array: {error}") from error
    return None if inputs is None else [np.asarray(inputs)]


def prepared(source: Any, inputs: Inputs, shapes: Shapes, outputs: Sequence[str] | None) -> tuple[Result, list[Any]]:
    """The legalized source, with its unknown dimensions taken from the arrays, and the arrays in input order."""
    arrays = _arrays(inputs)
    result = legalize(source, arrays if shapes is None and not isinstance(source, Result | Check) else shapes, outputs)
    return result, by_input(arrays, [value.name for value in result.graph.inputs])


def run(source: Any, inputs: Inputs, device: str = "auto") -> Outputs:
    """Run a model's TOSA on `inputs`. Returns a list of NumPy arrays, whose `.device` says where they were made."""
    chosen = runtime.pick_device(device)
    result, given = prepared(source, inputs, None, None)
    result.require_ok()
    source = result.model.graph
    arrays = runtime.execute(result.graph, result.carried(runtime.feeds(source.inputs, given)), chosen)
    return Outputs(
        (each.astype(to_numpy(value.dtype), copy=False) for each, value in zip(arrays, source.outputs)), chosen.name
    )


def pool_forms(source: Any, device: str = "auto", *, shapes: Shapes = None, seed: int = 0) -> PoolForms:
    """Time and check each 3-D pool of a model three ways: TensorFlow, one direct pass, and TOSA's two 2-D pools."""
    chosen, result = runtime.pick_device(device), legalize(source, shapes)
    result.require_ok()
    return PoolForms(forms.pool_forms(result, chosen, seed).rows)


def compare(
    source: Any,
    inputs: Inputs = None,
    device: str = "auto",
    *,
    shapes: Shapes = None,
    outputs: Sequence[str] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Check:
    """Compare a model's TOSA with TensorFlow, for the outputs and for each layer. Missing inputs are seeded random."""
    chosen = runtime.pick_device(device)
    result, given = prepared(source, inputs, shapes, outputs)
    return Check.of(comparison.compare(result, given, chosen, seed, progress))
