import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, codes, concrete, kinds, normal

import tosa_explore as tx

X = normal(4, 5)


def tangent(sine="sin"):
    @tx.rule("Tan")
    def lower_tan(op, b):
        """A tangent is a sine over a cosine."""
        x = op.inputs[0]
        b.say(f"It has {x.size} elements.")
        return b.tf("RealDiv", b.apply(sine, x), b.apply("cos", x))

    return lower_tan


def test_a_rule_for_an_op_that_has_none_is_traced_run_and_compared():
    function = concrete(lambda x: tf.tan(x) + 1, X)
    assert "@tx.rule" in tx.legalize(function).blockers[0].repair
    result = tx.legalize(function, rules=[tangent()])
    [step] = (step for step in result.steps if step.rule == "lower_tan")
    assert (step.explanation, step.lesson) == ("It has 20 elements.", "A tangent is a sine over a cosine.")
    assert step.notable and kinds(result) == ["sin", "cos", "reciprocal", "mul", "add"]
    assert_close(tx.run(result, X)[0], function(X), roundings=16, cancelling=1)
    assert tx.compare(result, X).ok


def test_a_wrong_rule_fails_the_comparison_and_its_case_shrinks():
    check = tx.compare(tx.legalize(concrete(tf.tan, X), rules=[tangent("tanh")]), X)
    assert codes(check) == ["mismatch"] and tx.shrink(check).graph.inputs[0].size == 1


def test_an_earlier_result_takes_rules_and_keeps_them():
    result = tx.legalize(tx.legalize(concrete(tf.tan, X)), rules=[tangent()])
    assert result.ok and tx.legalize(result, target=tx.Target(extensions=())).ok
    assert not tx.legalize(result, rules=[]).ok


@pytest.mark.parametrize(("tolerance", "passes"), [(0, False), (1e-5, False), (2e-4, True)])
def test_a_rule_comes_before_ours_and_is_held_to_the_error_that_it_declares(tolerance, passes):
    @tx.rule("Tanh", tolerance=tolerance)
    def a_little_off(op, b):
        return b.apply("add", b.apply("tanh", op.inputs[0]), 1e-4)

    result = tx.legalize(concrete(tf.tanh, X), rules=[a_little_off])
    assert kinds(result) == ["tanh", "add"] and tx.compare(result, X).ok == passes


def test_a_rule_may_pass_or_decline():
    @tx.rule("Tan Tanh")
    def choosy(op, b):
        if op.kind == "Tan":
            raise tx.Decline("Not today.")

    result = tx.legalize(concrete(lambda x: tf.tan(tf.tanh(x)), X), rules=[choosy])
    assert kinds(result) == ["tanh", "Tan"] and result.blockers[0].message == "Not today."


CUSTOM = '%0 = "tfl.custom"(%x) {custom_code = "Twice", custom_option = "0x"} : (tensor<2xf32>) -> tensor<2xf32>'


def test_a_custom_op_converts_but_nothing_can_vouch_for_it():
    result = tx.legalize(CUSTOM, rules=[tx.rule("tfl.custom.Twice")(lambda op, b: b.apply("mul", op.inputs[0], 2))])
    assert tx.run(result, np.float32([1, 2]))[0].tolist() == [2, 4] and codes(tx.compare(result)) == ["not-compared"]


def test_an_op_with_side_effects_is_still_never_run():
    function = concrete(lambda x: x + tf.random.uniform([]), X)
    result = tx.legalize(function, rules=[tx.rule("RandomUniform")(lambda op, b: b.constant(0.5, "f32"))])
    assert result.ok and codes(tx.compare(result)) == ["not-compared"]


def test_a_bug_in_a_rule_is_raised_and_misuse_is_named():
    with pytest.raises(IndexError):
        tx.legalize(CUSTOM, rules=[tx.rule("tfl.custom.Twice")(lambda op, b: op.inputs[1])])
    with pytest.raises(tx.InputError, match="must return values from the builder"):
        tx.legalize(CUSTOM, rules=[tx.rule("tfl.custom.Twice")(lambda op, b: 2.0)])
    with pytest.raises(tx.InputError, match="decorated with"):
        tx.legalize(CUSTOM, rules=[print])
    with pytest.raises(tx.InputError, match="Name the ops"):
        tx.rule(print)


def test_a_notebook_report_names_the_rules_that_it_needs(tmp_path):
    tx.report(tx.legalize(concrete(tf.tan, X), rules=[tangent()]), tmp_path / "r.ipynb")
    assert "rules=[lower_tan]" in (tmp_path / "r.ipynb").read_text()


def test_a_rule_can_wrap_its_own_op():
    @tx.rule("Tanh")
    def limited(op, b):
        return b.tf("Tanh", b.apply("minimum", op.inputs[0], 20))

    assert kinds(tx.legalize(concrete(tf.tanh, X), rules=[limited])) == ["minimum", "tanh"]


@pytest.mark.parametrize(
    "wrong", [lambda op, b: b.apply("mul", op.inputs[0], 0.9), lambda op, b: b.zeros(op.output.shape, "f32")]
)
def test_a_wrong_rule_is_blamed_and_shrunk_inside_a_loop(wrong):
    function = concrete(lambda x: tf.scan(lambda state, row: tf.tanh(state * 3 + row), x) + 1, X)
    check = tx.compare(tx.legalize(function, rules=[tx.rule("Tanh")(wrong)]), X)
    assert check.blockers[0].op.kind == tx.shrink(check).graph.ops[0].kind == "Tanh"


def test_a_rule_that_changes_its_ops_attributes_does_not_change_the_reference():
    @tx.rule("LeakyRelu")
    def with_the_default_slope(op, b):
        op.attrs.pop("alpha")
        return b.apply("maximum", op.inputs[0], b.apply("mul", op.inputs[0], 0.2))

    result = tx.legalize(concrete(lambda x: tf.nn.leaky_relu(x, 0.5), X), rules=[with_the_default_slope])
    assert codes(tx.compare(result, X)) == ["mismatch"]


def test_a_rule_changes_no_call_that_it_is_not_given():
    function = concrete(lambda x: x + tf.atanh(tf.constant(0.5)), X)
    before = tx.legalize(function)
    with_rule = tx.legalize(function, rules=[tx.rule("Atanh")(lambda op, b: None)])
    assert with_rule.ok and not before.ok  # with the rule, the op may be run, and so it is folded
    assert repr(tx.legalize(function)) == repr(before) == repr(tx.legalize(with_rule, rules=[]))


def test_a_rule_that_passes_on_every_op_is_named():
    @tx.rule("Tan")
    def idle(op, b):
        pass

    [finding] = tx.legalize(concrete(tf.tan, X), rules=[idle]).blockers
    assert finding.code == "no-rule" and "idle" in finding.message


@pytest.mark.parametrize("wrong", [lambda op, b: op.output, lambda op, b: b.apply("add", op.output, 1)])
def test_a_rule_that_uses_its_own_result_is_refused(wrong):
    with pytest.raises(tx.InputError, match="uses the result that it is to replace"):
        tx.legalize(concrete(tf.tan, X), rules=[tx.rule("Tan")(wrong)])


def test_a_rule_for_an_op_that_is_misspelt_or_absent_is_not_passed_over():
    function = concrete(tf.tan, X)
    with pytest.raises(tx.InputError, match=r"tf\.tan, and there is no such op\. Did you mean 'tf\.Tan'"):
        tx.legalize(function, rules=[tx.rule("tan")(lambda op, b: None)])
    assert tx.legalize(function, rules=[tx.rule("Atan")(lambda op, b: None)]).has("unused-rule")


@pytest.mark.parametrize(
    ("function", "code"),
    [
        (lambda x: tf.tan(tf.sqrt(-1 - x * x)), "not-finite"),
        (lambda x: tf.concat([tf.tan(tf.sqrt(-1 - x * x)), x], 0), "inconclusive"),
        (lambda x: tf.tan(tf.nn.relu(x - 99)) + x, "inconclusive"),
    ],
)
def test_a_wrong_rule_does_not_pass_on_values_that_hide_it(function, code):
    check = tx.compare(tx.legalize(concrete(function, X), rules=[tangent("tanh")]), X)
    assert codes(check) == [code] and "cannot be judged" in check.headline


def test_a_right_rule_passes_although_one_of_its_uses_gives_only_zeros():
    function = concrete(lambda x: tf.tan(x * 0) + tf.tan(x), X)
    assert tx.compare(tx.legalize(function, rules=[tangent()]), X).ok


def test_a_wrong_rule_fails_in_a_branch_that_is_not_taken():
    function = concrete(lambda x: tf.cond(x[0, 0] > 99, lambda: tf.sqrt(x), lambda: x), X)
    wrong = tx.rule("Sqrt")(lambda op, b: b.apply("add", op.inputs[0], 100))
    assert codes(tx.compare(tx.legalize(function, rules=[wrong]), X)) == ["mismatch"]
