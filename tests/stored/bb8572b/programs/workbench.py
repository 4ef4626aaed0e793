import keras, numpy as np, tosa_explore as tx

model = keras.Sequential([keras.Input((9, 9, 3)), keras.layers.Conv2D(4, 3), keras.layers.MaxPool2D()])
result = tx.legalize(model)
result.explore(inputs=np.ones((1, 9, 9, 3)))    # or on a random input, if you give none
result.map("multiply-adds").save("map.svg")     # the map alone, as a still
