"""A small VoxelMorph: a 3-D U-Net predicts a flow field, and a bilinear warp moves each slice of a scan along it."""

import keras
import tensorflow as tf
from keras import layers


def warp(image, flow):
    """Sample `image` [N, H, W, C] at each pixel's position minus `flow` [N, H, W, 2], bilinearly."""
    height, width = image.shape[1:3]
    rows, columns = tf.meshgrid(tf.range(height), tf.range(width), indexing="ij")
    points = tf.cast(tf.stack([rows, columns], axis=-1), flow.dtype) - flow
    corners, weights = [], []
    for position, size in zip(tf.unstack(points, axis=-1), (height, width)):
        corner = tf.clip_by_value(tf.floor(position), 0.0, size - 2.0)
        corners.append(tf.cast(corner, tf.int32))
        weights.append(tf.clip_by_value(position - corner, 0.0, 1.0)[..., None])

    pixels = tf.reshape(image, [-1, image.shape[-1]])
    first = tf.range(tf.shape(image)[0])[:, None, None] * height * width
    top_left = first + corners[0] * width + corners[1]

    def blend_row(left):
        start = tf.gather(pixels, left)
        return start + weights[1] * (tf.gather(pixels, left + 1) - start)

    top = blend_row(top_left)
    return top + weights[0] * (blend_row(top_left + width) - top)


class SpatialTransformer(layers.Layer):
    """Warps every slice of a volume in its own plane. `flow_channels` is what the flow is reshaped to."""

    def __init__(self, flow_channels=3, **options):
        super().__init__(**options)
        self.flow_channels = flow_channels

    def compute_output_shape(self, shapes):
        return shapes[0]

    def call(self, inputs):
        volume, flow = inputs
        _, depth, height, width, channels = volume.shape
        slices = tf.shape(volume)[0] * depth
        flow = tf.reshape(flow, [slices, height, width, self.flow_channels])
        moved = warp(tf.reshape(volume, [slices, height, width, channels]), flow[..., :2])
        return tf.reshape(moved, [-1, depth, height, width, channels])


def build(size, flow_channels=3):
    """The network for volumes of `size` cubed, which must be a multiple of 16."""

    def block(x, filters, name):
        for index in (1, 2):
            x = layers.Conv3D(filters, 3, padding="same", kernel_initializer="he_normal", name=f"{name}_conv{index}")(x)
            x = layers.Activation("relu", name=f"{name}_relu{index}")(x)
        return x

    moving, fixed = (keras.Input((size, size, size, 1), name=name) for name in ("moving", "fixed"))
    x = layers.Concatenate(name="pair")([moving, fixed])
    skips = []
    for level, filters in enumerate((16, 32, 32, 32), 1):
        skips.append(block(x, filters, f"down{level}"))
        x = layers.MaxPool3D(2, name=f"down{level}_pool")(skips[-1])
    x = block(x, 64, "bottom")
    for level in (4, 3, 2, 1):
        x = layers.UpSampling3D(2, name=f"up{level}_grow")(x)
        x = block(layers.Concatenate(name=f"up{level}_join")([x, skips.pop()]), 32, f"up{level}")
    flow = layers.Conv3D(3, 3, padding="same", name="flow")(x)
    moved = SpatialTransformer(flow_channels, name="moved")([moving, flow])
    return keras.Model([moving, fixed], [moved, flow], name="voxelmorph")
