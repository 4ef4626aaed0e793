import keras, tosa_explore as tx

layers = [keras.layers.Conv2D(4, 3, 2, "same", name="conv"), keras.layers.MaxPool2D()]
model = keras.Sequential([keras.Input((8, 8, 3)), *layers])
theirs = tx.legalize(model).to_mlir().replace("pad = array<i64: 0, 1, 0, 1>", "pad = array<i64: 1, 0, 1, 0>")

check = tx.compare(model, against=theirs)
[(layer, fault)] = check.faults
assert (layer.layer, fault.op.name, fault.cause) == ("conv", "tosa.conv2d", "padding")
