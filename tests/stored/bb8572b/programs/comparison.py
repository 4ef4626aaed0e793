import keras, tosa_explore as tx

model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 3, name="conv"), keras.layers.MaxPool2D()])
check = tx.compare(model)       # on seeded random input, unless you pass your own
assert check.ok and check.layers[0].layer == "conv"
