import keras, numpy as np, tosa_explore as tx

model = keras.Sequential([keras.Input((None, None, 3), name="photo"), keras.layers.MaxPool2D(name="pool")])
result = tx.legalize(model, shapes={"photo": (1, 7, 7, 3)})
[pooled] = tx.run(result, [np.ones((1, 7, 7, 3))])
assert result.ok and tx.compare(result).ok
