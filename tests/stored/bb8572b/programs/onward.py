import keras, tosa_explore as tx

layers = [keras.layers.Conv2D(4, 3, activation="relu"), keras.layers.MaxPool2D()]
model = keras.Sequential([keras.Input((9, 9, 3), name="photo"), *layers])
tx.legalize(model).save("model.mlir")

import pathlib, numpy as np, tensorflow as tf

converter = tf.lite.TFLiteConverter.from_keras_model(model)
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([np.random.rand(1, 9, 9, 3).astype("float32")] for _ in range(20))
converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
converter.inference_input_type = converter.inference_output_type = tf.int8
pathlib.Path("quantized.tflite").write_bytes(converter.convert())
