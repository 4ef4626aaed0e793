import keras, tosa_explore as tx

model = keras.Sequential([keras.Input((9, 8, 8, 1)), keras.layers.Conv3D(4, 3), keras.layers.MaxPool3D(2)])
result = tx.legalize(model)         # or a tf.function, a SavedModel, a .keras, .h5, .pb, .tflite or .tosa file, or MLIR
result.explore()                    # the workbench: the network, its rewrites and its values
tx.report(result, "report.html")    # the steps, and a check of each layer and output against TensorFlow
result.save("model.tosa.mlir")
tx.pool("max", size=(8, 9), kernel=3, stride=2, padding=1).explore()    # one window, to teach with
