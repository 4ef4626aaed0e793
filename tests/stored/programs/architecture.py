from tosa_explore.legalizer.rule import rule


@rule("Square")
def lower_square(op, b):
    """A square is a product."""
    return b.apply("mul", op.inputs[0], op.inputs[0])
