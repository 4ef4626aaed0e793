import keras, tosa_explore as tx

model = keras.Sequential([keras.Input((9, 8, 8, 1)), keras.layers.Conv3D(4, 3), keras.layers.MaxPool3D(2)])
result = tx.legalize(model)         # or a tf.function, a SavedModel, a .keras, .pb or .tflite file, or MLIR
result.explore()                    # step through it
tx.report(result, "report.html")    # with tx.compare's check of each layer against TensorFlow
result.save("model.tosa.mlir")
tx.pool("max", size=(8, 9), kernel=3, stride=2, padding=1).explore()    # the picture above
