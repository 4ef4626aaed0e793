"""Small seeded networks for `quantization_faults.py`, each with the places where a fault can be planted."""

from dataclasses import dataclass, field

import keras
import numpy as np
from keras import layers


@dataclass
class Block:
    """Layers that TFLite fuses into one op: one with weights, and perhaps a batch norm and an activation."""

    layers: list
    output: keras.KerasTensor

    @property
    def names(self):
        return [layer.name for layer in self.layers]

    def rescale(self, channels, gain, threshold=0.0):
        """Turn `x` into `gain * (x - threshold)` in these channels, before the activation."""
        last = [layer for layer in self.layers if layer.weights][-1]
        factors, bias, *rest = last.get_weights()
        factors[..., channels] *= gain
        bias[channels] = gain * (bias[channels] - threshold)
        last.set_weights([factors, bias, *rest])

    def weigh(self, channels, gain):
        """Multiply the weights that meet these channels of the input."""
        kernel, *rest = self.layers[0].get_weights()
        kernel[..., channels, :] *= gain
        self.layers[0].set_weights([kernel, *rest])


@dataclass
class Join:
    """A concatenation. The channels of `first` lead it, and `reader` is None if it is the model's output."""

    name: str
    first: Block
    others: list
    reader: Block | None


@dataclass
class Network:
    random: np.random.Generator
    model: keras.Model = None
    links: list = field(default_factory=list)  # a block that ends in a ReLU, and the only block that reads it
    joins: list = field(default_factory=list)
    head: Block | None = None
    masking: list = field(default_factory=list)  # the layers that make a mask and add it to the scores

    def __post_init__(self):
        self.numbers = iter(self.random.permutation([*range(1, 13), *range(101, 131)]))

    def name(self):
        stem = self.random.choice(["conv", "Conv_", "stage2.unit-", "bn", "dense_1_", "relu_", "x"])
        return f"{stem}{next(self.numbers)}"

    def block(self, x, kind, *sizes, norm=False, activation="relu", **options):
        inner = None if norm else activation
        made = [kind(*sizes, activation=inner, name=self.name(), **options)]
        if norm:
            made.append(layers.BatchNormalization(momentum=0.0, name=self.name()))
        if norm and activation:
            made.append(layers.Activation(activation, name=self.name()))
        for layer in made:
            x = layer(x)
        for weight in (weight for layer in made for weight in layer.trainable_weights):
            if len(weight.shape) == 1:
                weight.assign(weight + self.random.uniform(-0.2, 0.2, weight.shape))
        return Block(made, x)

    def conv(self, x, filters, size=3, strides=1, **options):
        return self.block(x, layers.Conv2D, filters, size, strides, "same", kernel_initializer="he_normal", **options)

    def dense(self, x, units, **options):
        return self.block(x, layers.Dense, units, kernel_initializer="he_normal", **options)

    def start(self, *shape):
        return keras.Input(shape, batch_size=1, name=str(self.random.choice(["pixels", "input_7", "In.0"])))

    def end(self, inputs, head, activation):
        self.head = head
        output = layers.Activation(activation, name=self.name())(head.output) if activation else head.output
        self.model = keras.Model(inputs, output, name="net")

    def classify(self, inputs, x, activation):
        pool = layers.GlobalAveragePooling2D if len(x.shape) == 4 else layers.GlobalAveragePooling1D
        self.end(inputs, self.dense(pool(name=self.name())(x), 10, activation=None), activation)


def plain(net, activation):
    start = net.start(16, 16, 3)
    a = net.conv(start, 12, norm=True)
    b = net.conv(layers.MaxPool2D(name=net.name())(a.output), 16, norm=True)
    c = net.conv(b.output, 16, strides=2, norm=True)
    d = net.conv(c.output, 24, norm=True)
    net.links = [(a, b), (b, c), (c, d)]
    net.classify(start, d.output, activation)


def residual(net, activation):
    start = net.start(16, 16, 3)
    x = net.conv(start, 16, strides=2, norm=True).output
    for _ in range(2):
        a = net.conv(x, 12, norm=True)
        b = net.conv(a.output, 16, norm=True, activation=None)
        x = layers.ReLU(name=net.name())(layers.Add(name=net.name())([x, b.output]))
        net.links.append((a, b))
    net.classify(start, x, activation)


def mobile(net, activation):
    start = net.start(16, 16, 3)
    x = net.conv(start, 12, strides=2, norm=True, activation="relu6").output
    for strides in (1, 2):
        wide = net.conv(x, 24, 1, norm=True)
        each = net.block(wide.output, layers.DepthwiseConv2D, 3, strides, "same", norm=True)
        narrow = net.conv(each.output, 12, 1, norm=True, activation=None)
        x = narrow.output
        net.links += [(wide, each), (each, narrow)]
    net.classify(start, x, activation)


def perceptron(net, activation):
    start = net.start(24)
    a = net.dense(start, 48)
    b = net.dense(a.output, 32, norm=True)
    c = net.dense(b.output, 32)
    head = net.dense(c.output, 8, activation=None)
    net.links = [(a, b), (b, c), (c, head)]
    net.end(start, head, activation)


def unet(net, activation):
    start = net.start(16, 16, 3)
    a = net.conv(start, 8)
    skip = net.conv(a.output, 8)
    down = net.conv(layers.MaxPool2D(name=net.name())(skip.output), 16)
    low = net.conv(down.output, 8)
    up = layers.UpSampling2D(name=net.name())
    join = layers.Concatenate(name=net.name())
    merged = net.conv(join([up(low.output), skip.output]), 12)
    head = net.conv(merged.output, 4, 1, activation=None)
    net.links, net.joins = [(a, skip), (down, low), (merged, head)], [Join(join.name, low, skip.names, merged)]
    net.end(start, head, activation)


def detector(net, activation):
    """Boxes and scores, joined along the last axis or the one before it. Any activation gives a sigmoid."""
    start = net.start(16, 16, 3)
    a = net.conv(start, 12, strides=2, norm=True)
    b = net.conv(a.output, 16, strides=2, norm=True)
    c = net.conv(b.output, 16, norm=True)
    boxes = net.conv(c.output, 4, 1, activation=None)
    scores = net.conv(c.output, 4, 1, activation="sigmoid" if activation else None)
    rows = [layers.Reshape((16, 4), name=net.name()) for _ in range(2)]
    join = layers.Concatenate(int(net.random.choice([1, -1])), name=net.name())
    net.links, net.joins = [(a, b), (b, c)], [Join(join.name, boxes, [*scores.names, rows[1].name], None)]
    net.model = keras.Model(start, join([rows[0](boxes.output), rows[1](scores.output)]), name="net")


def attention(net, activation, masked_score=-8.0):
    start, mask = net.start(8, 12), keras.Input((1, 8), batch_size=1, name="keep")
    x = net.dense(start, 16, activation=None).output
    query, key, value = (net.dense(x, 16, activation=None).output for _ in range(3))
    shrink, flip = layers.Rescaling(0.125, name=net.name()), layers.Rescaling(-1.0, 1.0, name=net.name())
    floor, scale = layers.ReLU(name=net.name()), layers.Rescaling(masked_score, name=net.name())
    add = layers.Add(name=net.name())
    scores = shrink(layers.Dot(2, name=net.name())([query, key]))
    shares = layers.Softmax(name=net.name())(add([scores, scale(floor(flip(mask)))]))
    x = layers.Add(name=net.name())([x, layers.Dot((2, 1), name=net.name())([shares, value])])
    a = net.dense(x, 32)
    b = net.dense(a.output, 16, activation=None)
    net.links, net.masking = [(a, b)], [layer.name for layer in (flip, floor, scale, shrink, add)]
    net.end([start, mask], b, activation)


def structured(random, count, shape):
    """Pictures of a colour and a few waves, or rows that mix a few factors, with a little noise."""
    noise = random.normal(0, 0.1, (count, *shape))
    if len(shape) < 3:
        return random.normal(0, 0.4, (count, *shape[:-1], 6)) @ random.normal(0, 1, (6, shape[-1])) + noise
    grid = np.moveaxis(np.indices(shape[:2]), 0, -1)
    angles = np.einsum("hwa,nak->nhwk", grid, random.normal(0, 0.5, (count, 2, 3)))
    waves = np.sin(angles + random.uniform(0, 7, (count, 1, 1, 3)))
    colours = random.uniform(-0.4, 0.4, (count, 3, shape[2]))
    return np.einsum("nhwk,nkc->nhwc", waves, colours) + random.uniform(-1, 1, (count, 1, 1, shape[2])) + noise


def built(shape, random, activation=None, **options):
    """A network whose batch norms fit its data and whose logits are centred, and 128 samples for each input."""
    keras.utils.set_random_seed(int(random.integers(2**31)))
    net = Network(random)
    shape(net, activation, **options)
    data = [structured(random, 128, net.model.inputs[0].shape[1:]).astype(np.float32)]
    if net.masking:
        data.append((np.arange(8) < random.integers(3, 9, (128, 1, 1))).astype(np.float32))
    net.model(keras.tree.pack_sequence_as(net.model.input, data), training=True)
    if net.head:
        logits = values(net.model, net.head.output, data)
        logits = logits.reshape(-1, logits.shape[-1])
        net.head.rescale(slice(None), 1.5 / logits.std(0).mean(), logits.mean(0))
    return net, data


def values(model, tensor, data):
    return np.asarray(keras.Model(model.input, tensor)(keras.tree.pack_sequence_as(model.input, data)))


def readers(model, names):
    """The layers that read these."""

    def sources(layer):
        return {tensor._keras_history.operation.name for tensor in keras.tree.flatten(layer.input)}

    return [layer.name for layer in model.layers if sources(layer) & set(names)]
