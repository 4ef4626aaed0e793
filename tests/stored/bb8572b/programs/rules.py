import tensorflow as tf, tosa_explore as tx


@tx.rule("Tan")
def lower_tan(op, b):
    """A tangent is a sine over a cosine."""
    x = op.inputs[0]
    return b.apply("mul", b.apply("sin", x), b.apply("reciprocal", b.apply("cos", x)))


result = tx.legalize(tf.function(lambda x: tf.tan(x)), shapes=[(8,)], rules=[lower_tan])
assert "lower_tan" in [step.rule for step in result.steps] and tx.compare(result).ok
