"""TOSA's own conditionals and loops: read in each spelling, checked, repaired, run and written."""

import subprocess

import arm
import numpy as np
import pytest
from helpers import codes
from needs import DEVICE
from tosa_texts import BRANCH, CAPTURING_BRANCH, CAPTURING_LOOP, LEGAL, LOOP, NESTED, changed, const, spelled_out

import tosa_explore as tx
from tosa_explore import verifier
from tosa_explore.runtime import can_run, executor

X = np.float32([-1.5, 2, -3])
RUNS = [
    *((text, np.bool_(True), abs(X)) for text in (BRANCH, CAPTURING_BRANCH)),
    *((text, np.bool_(False), 2 * X) for text in (BRANCH, CAPTURING_BRANCH)),
    (LOOP, np.int32(0), X),
    (LOOP, np.int32(5), 32 * X),
    (CAPTURING_LOOP, np.int32(5), 6 * X),
    (NESTED, np.int32(5), abs(5 * X)),
]
ABS = "%1 = tosa.abs %a : (<3xf32>) -> <3xf32>"


@pytest.mark.parametrize(("text", "first", "expected"), RUNS, ids=range(len(RUNS)))
def test_it_runs_as_in_the_reference_model_in_every_form(text, first, expected, tmp_path):
    result = tx.legalize(text)
    assert result.ok and result.extensions == ["controlflow"] and all(map(can_run, result.graph.ops))
    np.testing.assert_array_equal(arm.run(result.graph, [first, X], result.extensions)[0], expected)
    printed = subprocess.run([arm.tool("tosa-opt")], input=result.to_mlir(), capture_output=True, text=True).stdout
    for source in (text, result.to_mlir(), printed, result.save(tmp_path / "m.tosa")):
        np.testing.assert_array_equal(tx.run(source, [first, X], device=DEVICE)[0], expected)


def test_it_is_noted_just_when_strict_tosa_opt_refuses_the_spelling():
    unlisted = changed(nested_branches(1), "^bb0(%c1: <i1>, %x1: <3xf32>):", "")
    texts = [*LEGAL.values(), nested_branches(1), unlisted]
    objections = arm.objections(texts, ["controlflow"])
    notes = [{each.code for each in tx.verify(text).diagnostics} for text in texts]
    assert notes == [{"old-spelling"} if objection else set() for objection in objections]
    assert objections.count(None) == 3


def nested_branches(depth):
    def level(at):
        if at == depth:
            return f"%y{at} = tosa.abs %x{at} : (<3xf32>) -> <3xf32>"
        head = f"tosa.cond_if %c{at} (%c{at + 1} = %c{at}, %x{at + 1} = %x{at}) : <i1> (<i1>, <3xf32>) -> <3xf32>"
        start = f"^bb0(%c{at + 1}: <i1>, %x{at + 1}: <3xf32>):"
        then_branch = f"{start}\n{level(at + 1)}\ntosa.yield %y{at + 1} : <3xf32>"
        return f"%y{at} = {head} {{\n{then_branch}\n}} else {{\n{start}\ntosa.yield %x{at + 1} : <3xf32>\n}}"

    return spelled_out(
        f"func.func @main(%c0: <i1>, %x0: <3xf32>) -> <3xf32> {{\n{level(0)}\nreturn %y0 : <3xf32>\n}}\n"
    )


FAULTS = {
    "a condition of two": (changed(BRANCH, " <i1>", " <2xi1>", "(<i1>", "(<2xi1>"), "condition"),
    "a condition of i8": (changed(BRANCH, " <i1>", " <i8>", "(<i1>", "(<i8>"), "condition"),
    "an extra argument": (changed(BRANCH, "%a: <3xf32>", "%a: <3xf32>, %c: <3xf32>"), "region-mismatch"),
    "a branch that yields nothing": (changed(BRANCH, "(%1) : (<3xf32>)", "() : ()"), "region-mismatch"),
    "no yield": (changed(BRANCH, '"tosa.yield"(%1)', '"tf.Yield"(%1)'), "no-return"),
    "a fault inside": (changed(BRANCH, "tosa.abs", "tosa.clz"), "type"),
    "a fault two regions down": (changed(NESTED, "tosa.abs", "tosa.clz"), "type"),
    "a loop's condition of i32": (changed(LOOP, "%more : <i1>", "%n : <i32>"), "condition"),
    "a body that swaps": (
        changed(LOOP, "%fewer, %next : <i32>, <3xf32>", "%next, %m : <3xf32>, <i32>"),
        "region-mismatch",
    ),
    "a yield in a function": (changed(BRANCH, "  return", "  tosa.yield %0 : <3xf32>\n  return"), "region-mismatch"),
    "six deep": (nested_branches(6), "level"),
}


def test_each_fault_is_one_that_tosa_opt_finds_too():
    texts = [text for text, _ in FAULTS.values()]
    *objections, at_the_limit = arm.objections([*texts, nested_branches(5)], ["controlflow"])
    assert all(objections) and not at_the_limit and tx.verify(nested_branches(5)).ok
    assert [name for name, (text, code) in FAULTS.items() if code not in codes(tx.verify(text))] == []
    assert [name for name, (text, code) in FAULTS.items() if code not in codes(tx.legalize(text))] == []


def test_extensions_inside_a_region_count():
    half = "%h = tosa.cast %a : (<3xf32>) -> <3xbf16>\n%1 = tosa.cast %h : (<3xbf16>) -> <3xf32>"
    text = changed(BRANCH, ABS, half)
    assert verifier.needed_extensions(tx.verify(text).model.graph) == ["bf16", "controlflow"]
    assert codes(tx.verify(text, target=tx.Target(extensions=["controlflow"]))) == ["profile"] * 2
    assert codes(tx.verify(BRANCH, target=tx.Target(extensions=[]))) == ["profile"]


@pytest.mark.parametrize(
    ("inner", "code", "expected"),
    [
        ('%1 = "tosa.mul"(%a, %a) {shift = 0 : i32} : (<3xf32>, <3xf32>) -> <3xf32>', "outdated", X * X),
        ('%1 = "tf.Square"(%a) : (<3xf32>) -> <3xf32>', "not-tosa", X * X),
        (const("k", 1.0, "f32") + "\n%1 = tosa.add %a, %k : (<3xf32>, <f32>) -> <3xf32>", "rank", X + 1),
    ],
    ids=["outdated", "not-tosa", "rank"],
)
def test_the_ops_in_a_region_are_repaired(inner, code, expected):
    text = changed(BRANCH, ABS, inner, "}) :", '}) {label = "a"} :')
    result = tx.legalize(text)
    assert codes(tx.verify(text)) == [code] and result.steps[0].rule == "rewrite_regions"
    np.testing.assert_array_equal(arm.run(result.graph, [True, X], result.extensions)[0], expected)
    check = tx.compare(result, [True, X], device=DEVICE)
    assert check.ok and check.layers


@pytest.mark.parametrize("kind", ["Lgamma", "WhileRegion"])
def test_an_op_that_stays_in_a_region_blocks(kind):
    assert codes(tx.legalize(changed(BRANCH, "tosa.abs %a", f'"tf.{kind}"(%a)'))) == ["no-rule"]


def test_an_unknown_batch_is_carried_through_the_regions():
    result = tx.legalize(NESTED.replace("<3xf32>", "<?x3xf32>"), {"x": [2, 3]})
    batch = np.stack([X, X + 1])
    np.testing.assert_array_equal(arm.run(result.graph, [5, batch], result.extensions)[0], abs(5 * batch))


def test_a_loop_stops_at_the_limit_together_with_those_inside_it(monkeypatch):
    monkeypatch.setattr(executor, "MAX_PASSES_RUN", 20)
    assert tx.run(LOOP, [20, X], device=DEVICE)[0][1] == 2**21
    twice = changed(
        LOOP,
        "%next = tosa.add %b, %b : (<3xf32>, <3xf32>) -> <3xf32>",
        "%next = func.call @inner(%count, %b) : (<i32>, <3xf32>) -> <3xf32>",
    ) + LOOP.replace("@main", "@inner")
    assert tx.run(twice, [4, X], device=DEVICE)[0][1] == 2**17
    for text, count in ((LOOP, 21), (twice, 5)):
        with pytest.raises(tx.ConversionError, match="has not ended after the limit of 20 passes"):
            tx.run(text, [count, X], device=DEVICE)
