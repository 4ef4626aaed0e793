import tensorflow as tf, tosa_explore as tx

result = tx.legalize(tf.function(lambda x: tf.math.lgamma(tf.cumsum(x))), shapes=[(8,)])
assert [each.message for each in result.blockers] == ["No rule converts tf.Lgamma to TOSA."]
