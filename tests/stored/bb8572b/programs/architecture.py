import tensorflow as tf, tosa_explore as tx

result = tx.legalize(tf.function(lambda x: tf.square(x), input_signature=[tf.TensorSpec([3])]))
assert [step.rule for step in result.steps] == ["drop_identity", "lower_square"]
assert [op.name for op in result.graph_at(1).ops] == ["tf.Square"]     # the graph after one step
assert [op.name for op in result.graph.ops] == ["tosa.mul"]
