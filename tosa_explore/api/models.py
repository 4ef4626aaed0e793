"""The public calls on models. Each takes any source, or an earlier result."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import comparison, files, runtime
from ..comparison import Check
from ..comparison.judge import progress_bar
from ..comparison.pool_forms import PoolForms, timed_forms
from ..comparison.theirs import read_theirs
from ..debugging import Case, Verdict
from ..display import Findings
from ..files import REPORT_SUFFIXES, StrPath
from ..frontends import Shapes, by_input
from ..ir import Array, dtypes
from ..legalizer import Result, Rule
from ..legalizer.own_rules import with_library_rules
from ..runtime.feeds import as_arrays, sample_inputs
from ..verifier import Target
from ..views.reports.report import Report
from ..views.reports.writing import save_report
from ..views.showing import workbench
from .by_source import Request, case_for, result_for, verdict_for

Inputs = Sequence[Any] | Mapping[str, Any] | Any


class Outputs(list[Array]):
    """A model's outputs, in order. `.device` is where they were computed."""

    def __init__(self, arrays: Iterable[Array], device: str) -> None:
        super().__init__(arrays)
        self.device = device


def legalize(
    source: Any,
    shapes: Shapes = None,
    outputs: Sequence[str] | None = None,
    *,
    inputs: Sequence[str] | None = None,
    function: str | None = None,
    target: Target | None = None,
    rules: Sequence[Rule] | None = None,
) -> Result:
    """Convert a model to TOSA 1.0, one small rewrite at a time.

    `source` is a Keras model, a tf.function or concrete function, a GraphDef, MLIR text, a pasted log, or the path of a
    model, MLIR or log. `function` chooses a function or a signature. `shapes` fills in unknown input dimensions, in
    input order or by name. `outputs` and `inputs` name the tensors or layers between which to convert.
    The `target` is an earlier result's own, or else all of TOSA 1.0 at level 8K. `rules` are made with @tx.rule, and
    are tried before the library's.
    """
    every_rule = None if rules is None else with_library_rules(rules)
    return result_for(source, Request(shapes, outputs, inputs, function, target, every_rule))


def verify(source: Any, shapes: Shapes = None, *, function: str | None = None, target: Target | None = None) -> Verdict:
    """Check a source as it stands, every function in it, and change nothing."""
    return verdict_for(source, Request(shapes, function=function, target=target))


def debug(source: Any = None, shapes: Shapes = None) -> Any:
    """The workbench, open on a source, or else with a box for a log, MLIR or a path."""
    if source is None:
        return workbench(None)
    if isinstance(source, Result | Check | Verdict):
        return (source if shapes is None else legalize(source, shapes)).explore()
    return verify(source, shapes).explore()


def shrink(failure: Any) -> Case:
    """The smallest one-op case that fails as `failure` does: a diagnostic, a result that is not `ok`, or a source."""
    return case_for(failure)


def _prepared(source: Any, inputs: Inputs, shapes: Shapes, outputs: Sequence[str] | None) -> tuple[Result, list[Any]]:
    """The legalized source, with its unknown dimensions taken from the arrays, and the arrays in input order."""
    arrays = as_arrays(inputs)
    result = result_for(source, Request(shapes, outputs, arrays=arrays))
    return result, by_input(arrays, [value.name for value in result.graph.inputs])


def run(source: Any, inputs: Inputs, device: str = "auto") -> Outputs:
    """Run a model's TOSA on `inputs`. Returns a list of NumPy arrays, whose `.device` says where they were made."""
    chosen = runtime.pick_device(device)
    result, given = _prepared(source, inputs, None, None)
    result.require_ok()
    source = result.model.graph
    arrays = runtime.execute(result.graph, result.carried(runtime.feeds(source.inputs, given)), chosen)
    return Outputs(
        (each.astype(dtypes.to_numpy(value.dtype), copy=False) for each, value in zip(arrays, source.outputs)),
        chosen.name,
    )


def pool_forms(source: Any, device: str = "auto", *, shapes: Shapes = None, seed: int = 0) -> PoolForms:
    """Time and check each 3-D pool of a model three ways: TensorFlow, one direct pass, and TOSA's two 2-D pools."""
    chosen, result = runtime.pick_device(device), legalize(source, shapes)
    result.require_ok()
    return timed_forms(result, chosen, seed)


def compare(
    source: Any,
    inputs: Inputs = None,
    device: str = "auto",
    *,
    against: Any = None,
    samples: Any = None,
    shapes: Shapes = None,
    outputs: Sequence[str] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Check:
    """Compare a model's TOSA with TensorFlow, for the outputs and for each layer. Missing inputs are seeded random.

    `against` takes the place of our own conversion. It is another tool's TOSA, or the tensors that a back end dumped.
    """
    chosen = runtime.pick_device(device)
    result, given = _prepared(source, inputs, shapes, outputs)
    given = [None if array is None else array.copy() for array in given]  # the check reads them again when it is shown
    theirs = None if against is None else read_theirs(against, result.source)
    if theirs and theirs.is_quantized:
        names = [value.name for value in result.source.inputs]
        each_given = [given] if samples is None else (by_input(as_arrays(each), names) for each in samples)
        arrays = (sample_inputs(result.source, each, seed) for each in each_given)
        return comparison.compare_quantized(result, theirs, arrays, chosen)
    with progress_bar(progress) as shown:
        if theirs:
            return comparison.compare_against(result, theirs, given, chosen, seed, shown)
        return comparison.compare(result, given, chosen, seed, shown)


def report(
    source: Any,
    path: StrPath,
    *,
    against: Any = None,
    inputs: Inputs = None,
    shapes: Shapes = None,
    device: str | None = None,
    seed: int | None = None,
) -> Report:
    """Convert and compare, and write the story as .html, .ipynb or .json. It works for a failed conversion too.

    `against`, `inputs`, `device` and `seed` are as for tx.compare. An earlier comparison supplies those that are not
    given, and is run again only if one of them changes.
    """
    path = Path(os.path.expanduser(path))
    earlier = source if isinstance(source, Check) else None
    device = runtime.pick_device(device or (earlier.device if earlier else "auto")).name
    if seed is None:
        seed = earlier.seed if earlier else 0
    result, given = _prepared(source, inputs, shapes, None)
    files.destination(path, "A report", REPORT_SUFFIXES, result.model.path)  # so that it is refused before the work
    is_unchanged = earlier and inputs is None and against is None and (device, seed) == (earlier.device, earlier.seed)
    if earlier and inputs is None:
        given = list(earlier.given)
    if against is None and earlier:
        against = earlier.against
    check = None
    if result.ok or against is not None:
        check = earlier if is_unchanged else compare(result, given, device, against=against, seed=seed)
    return save_report(Report.of(result, check, seed, given), path, just_read=not isinstance(source, Findings))
