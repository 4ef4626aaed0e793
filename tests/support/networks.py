"""Whole networks with calibrated random weights, and the check that each must pass."""

import arm
import keras
import numpy as np
from helpers import normal
from keras import layers

import tosa_explore as tx

FAMILIES = """
    ConvNeXtTiny DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3 MobileNet MobileNetV2
    MobileNetV3Small NASNetMobile ResNet50 ResNet50V2 VGG16 Xception
""".split()


def unet_3d():
    start = keras.Input((13, 19, 11, 1))
    skip = layers.GroupNormalization(2)(layers.Conv3D(4, 3, padding="same", activation="elu")(start))
    x = layers.Conv3D(8, 3, padding="same", dilation_rate=2, activation="gelu")(layers.MaxPool3D(padding="same")(skip))
    x = layers.Cropping3D(((0, 1),) * 3)(layers.Conv3DTranspose(4, 3, 2, "same")(layers.BatchNormalization()(x)))
    return keras.Model(start, layers.Conv3D(3, 1)(layers.Concatenate()([x, skip])))


def audio_1d():
    start = keras.Input((4001, 1))
    x = layers.BatchNormalization()(layers.Conv1D(8, 31, 4, activation="swish")(start))
    for rate in (2, 5):
        x = x + layers.Conv1D(8, 3, padding="causal", dilation_rate=rate, activation="tanh")(x)
    x = layers.SeparableConv1D(8, 5, 3, activation="selu")(layers.MaxPool1D(3, 2)(x))
    x = layers.Conv1DTranspose(4, 5, 2)(layers.LayerNormalization()(layers.AveragePooling1D(4, 3, "same")(x)))
    return keras.Model(start, layers.Dense(5)(x))


def application(name):
    return lambda: getattr(keras.applications, name)(weights=None, input_shape=(97, 83, 3), classifier_activation=None)


NETWORKS = {name: application(name) for name in FAMILIES} | {"3-D U-Net": unet_3d, "1-D audio": audio_1d}


def calibrate(model, batch):
    """Give each batch norm the statistics of real activations. Untrained, the logits hardly depend on the input."""
    for layer in model._flatten_layers():
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(batch, training=True)


def checked(name):
    """The result, and its largest error as a share of how much the logits change from one input to another."""
    keras.utils.set_random_seed(0)
    model = NETWORKS[name]()
    batch = normal(8, *model.input.shape[1:]) * 50 + (128 if name in FAMILIES else 0)
    calibrate(model, batch)
    result = tx.legalize(model)
    assert result.ok, result
    assert all(any(value.data is None for value in op.inputs) for op in result.graph.ops)
    arm.validate(result.to_mlir())
    check = tx.compare(result, batch[:1], progress=False)
    assert check.ok, check
    expected, other = np.asarray(model(batch[:2]))
    error = np.abs(tx.run(result, batch[:1])[0][0] - expected).max() / np.abs(other - expected).max()
    assert error < 0.01, error
    return result, error
