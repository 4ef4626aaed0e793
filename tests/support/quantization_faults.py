"""Plants seeded faults in small networks, quantizes them with TFLite's converter, and scores the ranking of the damage.

`python tests/support/quantization_faults.py COUNT FIRST` tries COUNT seeds, of which every sixth is healthy.
LiteRT alone decides whether a draw makes a trial, and a seed draws again until one does: a fault must ruin the output
and first show at its own layer, and a healthy model must keep its output.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from quantization_networks import attention, built, detector, mobile, perceptron, plain, residual, unet, values

import tosa_explore as tx

SHAPES = (plain, residual, mobile, perceptron, unet, detector, attention)
RUINED_DB, SOUND_DB = 10, 20
MOST_DRAWS = 20
CALIBRATION, SAMPLES = np.arange(64), np.arange(64, 80)


@dataclass
class Trial:
    """`calibration` and `data` hold an array for each input, with the samples along its first axis."""

    model: keras.Model
    calibration: list
    data: list
    layers: list = field(default_factory=list)  # the Keras layers at fault
    cause: str | None = None
    story: str = ""
    integer_ends: bool = False
    output_db: float = 0.0
    draws: int = 0
    path: Path | None = None

    @property
    def samples(self):
        return [sample if len(sample) > 1 else sample[0] for sample in one_by_one(self.data)]

    def feeds(self, arrays, content):
        """The samples in the order of a .tflite file's inputs."""
        names = [f"serving_default_{each.name}:0" for each in self.model.inputs]
        order = [names.index(each["name"]) for each in Interpreter(model_content=content).get_input_details()]
        return one_by_one([arrays[index] for index in order])

    def converter(self):
        names = [each.name for each in self.model.inputs]
        converter = tf.lite.TFLiteConverter.from_keras_model(self.model)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (dict(zip(names, each)) for each in one_by_one(self.calibration))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        if self.integer_ends:
            converter.inference_input_type = converter.inference_output_type = tf.int8
        return converter


def one_by_one(arrays):
    return [[row[None] for row in rows] for rows in zip(*arrays)]


def rows(data, indices):
    return [array[indices] for array in data]


def pick(random, options):
    return options[random.integers(len(options))]


def drawn(random, shapes=SHAPES, **options):
    """A network, all its data, and a trial with nothing wrong yet."""
    shape, activation = pick(random, shapes), pick(random, [None, None, "softmax", "sigmoid"])
    net, data = built(shape, random, activation, **options)
    trial = Trial(net.model, rows(data, CALIBRATION), rows(data, SAMPLES), integer_ends=bool(random.random() < 0.3))
    trial.story = f"{shape.__name__}, {activation or 'linear'}"
    return net, data, trial


def liveliest(net, block, data):
    """One of a block's busiest channels, each sample's peak in it, and the peak of the whole block."""
    output = values(net.model, block.output, data)
    peaks = output.reshape(len(output), -1, output.shape[-1]).max(1)
    channel = pick(net.random, np.argsort(peaks.std(0))[-4:])
    return channel, peaks[:, channel], output.max()


def healthy(random):
    return drawn(random)[2]


def unseen_pattern(random):
    """One channel answers strongly to something that no calibration sample has."""
    net, data, trial = drawn(random)
    block, reader = pick(random, net.links)
    channel, peaks, usual = liveliest(net, block, data)
    order, excess = np.argsort(peaks), random.uniform(5, 12)
    threshold = peaks[order[79]]
    block.rescale(channel, excess * usual / (peaks.max() - threshold), threshold)
    reader.weigh(channel, random.uniform(2, 4) / excess)
    trial.calibration, trial.data = rows(data, order[:80]), rows(data, random.permutation(order[-32::2]))
    trial.layers = block.names
    return trial


def narrow_data(random):
    """The calibration data was scaled down, as by the wrong preprocessing."""
    net, _, trial = drawn(random)
    trial.calibration[0] /= random.uniform(4, 10)
    trial.layers = [net.model.inputs[0].name]
    return trial


def rare_pattern(random):
    """One channel answers hugely to one calibration sample, and to none of the data."""
    net, data, trial = drawn(random)
    block, reader = pick(random, net.links)
    channel, peaks, usual = liveliest(net, block, data)
    order = np.argsort(peaks)
    threshold = (peaks[order[79]] + peaks.max()) / 2
    gain = random.uniform(60, 200) * usual / (peaks.max() - threshold)
    block.rescale(channel, gain, threshold)
    reader.weigh(channel, 1 / gain)
    ordinary = random.permutation(order[:80])
    trial.calibration, trial.data = rows(data, [*ordinary[:64], order[-1]]), rows(data, ordinary[64:])
    trial.layers = block.names
    return trial


def sentinel(random):
    """One calibration sample holds a huge number, in a channel of the input that the model ignores."""
    net, _, trial = drawn(random)
    first = next(layer for layer in net.model.layers if layer.weights)
    kernel, bias = first.get_weights()
    kernel[..., -1, :] = 0
    first.set_weights([kernel, bias])
    trial.calibration[0][random.integers(64)].flat[-1] = pick(random, [-999, 500, 999])
    trial.layers = [net.model.inputs[0].name]
    return trial


def loud_channel(random):
    net, data, trial = drawn(random)
    block, reader = pick(random, net.links)
    channel, gain = liveliest(net, block, data)[0], random.uniform(200, 800)
    block.rescale(channel, gain)
    reader.weigh(channel, 1 / gain)
    trial.layers = block.names
    return trial


def unequal_parts(random):
    """The converter may give the shared scale to the op that makes the small part, so that is at fault too."""
    net, _, trial = drawn(random, (unet, detector))
    (join,), gain = net.joins, random.uniform(200, 800)
    channels = slice(join.first.output.shape[-1])
    join.first.rescale(channels, gain)
    if join.reader:
        join.reader.weigh(channels, 1 / gain)
    trial.layers = [join.name, *join.others]
    return trial


def outlier_weights(random):
    """Each filter has huge weights for a channel that is dead or tiny."""
    net, data, trial = drawn(random)
    block, reader = pick(random, [link for link in net.links if type(link[1].layers[0]).__name__ != "DepthwiseConv2D"])
    channel = liveliest(net, block, data)[0]
    block.rescale(channel, pick(random, [0.0, 1e-5]))
    kernel, bias = reader.layers[0].get_weights()
    signs = random.choice([-1, 1], kernel[..., channel, :].shape)
    kernel[..., channel, :] = signs * random.uniform(150, 600) * np.abs(kernel).max()
    reader.layers[0].set_weights([kernel, bias])
    trial.layers = reader.names
    return trial


def huge_mask(random):
    """The converter also gives the mask's scale to the scores and to the mask's ones, which all become zero."""
    score = pick(random, [-1e9, float(np.finfo(np.float32).min)])
    net, _, trial = drawn(random, [attention], masked_score=score)
    trial.layers, trial.story = net.masking, f"{trial.story}, {score:.0e}"
    return trial


PLANTS = {
    "clipped": (unseen_pattern, unseen_pattern, narrow_data),
    "wide range": (rare_pattern, rare_pattern, sentinel),
    "loud channel": (loud_channel,),
    "shared scale": (unequal_parts,),
    "zeroed": (outlier_weights, outlier_weights, huge_mask),
    None: (healthy,),
}


def converted(converter):
    with contextlib.redirect_stdout(io.StringIO()):
        return converter.convert()


def layer_of(model, tensor_name):
    """The last Keras layer that went into a tensor. The converter renames the tensors at the two ends."""
    if tensor_name.startswith("serving_default_"):
        return tensor_name.removeprefix("serving_default_").removesuffix(":0")
    if tensor_name.startswith("StatefulPartitionedCall"):
        return model.layers[-1].name
    return next(iter(tensor_name.split("/")[1:]), tensor_name)


def tensors_of(trial, content):
    """By LiteRT, the real values of the first input and of each op's result on all samples, in order, with names."""
    lite = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    lite.allocate_tensors()
    details, ops = {each["index"]: each for each in lite.get_tensor_details()}, lite._get_ops_details()
    start = next(each["index"] for each in lite.get_input_details() if trial.model.inputs[0].name in each["name"])
    quantized = [op["outputs"][0] for op in ops if op["op_name"] == "QUANTIZE" and op["inputs"][0] == start]
    results = [op["outputs"][0] for op in ops if op["op_name"] not in ("QUANTIZE", "DEQUANTIZE")]
    found = {index: [] for index in [*(quantized or [start]), *results]}
    for sample in trial.feeds(trial.data, content):
        for detail, array in zip(lite.get_input_details(), sample):
            scale, zero = detail["quantization"]
            codes = np.clip(np.round(array / scale) + zero, -128, 127).astype(np.int8) if scale else array
            lite.set_tensor(detail["index"], codes)
        lite.invoke()
        for index, arrays in found.items():
            scale, zero = details[index]["quantization"]
            arrays.append((lite.get_tensor(index).astype(np.float64) - zero) * (scale or 1))
    return [(details[index]["name"], np.stack(arrays)) for index, arrays in found.items()]


def whole_db(exact, rough):
    return 10 * np.log10(np.sum(exact**2) / max(np.sum((rough - exact) ** 2), 1e-30))


def typical_db(exact, rough):
    """What three quarters of the values keep, each against its own size, so that loud ones cannot hide the rest."""
    shares = np.abs(rough - exact)[exact != 0] / np.abs(exact[exact != 0])
    return -20 * np.log10(max(np.quantile(shares, 0.75), 1e-15))


def output_db(trial, exact, rough):
    """The signal to noise of the output, or of its worse half if it is a concatenation."""
    last = trial.model.layers[-1]
    if not isinstance(last, keras.layers.Concatenate):
        return whole_db(exact, rough)
    return min(map(whole_db, np.split(exact, 2, last.axis), np.split(rough, 2, last.axis)))


def is_fair(trial, content):
    rough = tensors_of(trial, content)
    exact = values(trial.model, trial.model.output, trial.data).astype(np.float64)
    trial.output_db = float(output_db(trial, exact, rough[-1][1].reshape(exact.shape)))
    if not trial.cause:
        return trial.output_db >= SOUND_DB
    if not trial.output_db < RUINED_DB:
        return False
    floats = tensors_of(trial, converted(tf.lite.TFLiteConverter.from_keras_model(trial.model)))
    for (name, exact), (_, array) in zip(floats, rough, strict=True):
        has_tiny_shares = name.endswith("Softmax")  # a sound one rounds most of them to zero
        if whole_db(exact, array) < RUINED_DB or (not has_tiny_shares and typical_db(exact, array) < RUINED_DB):
            return layer_of(trial.model, name) in trial.layers
    return False


def make(seed, stem):
    turn, place = divmod(seed, len(PLANTS))
    cause = list(PLANTS)[place]
    plant = PLANTS[cause][turn % len(PLANTS[cause])]
    for draw in range(1, MOST_DRAWS + 1):
        trial = plant(np.random.default_rng([seed, draw]))
        trial.cause, trial.story, trial.draws = cause, f"{plant.__name__} in {trial.story}", draw
        content = converted(trial.converter())
        fair = is_fair(trial, content)
        if fair:
            break
    else:
        raise RuntimeError(f"Seed {seed} made no fair trial in {MOST_DRAWS} draws.")
    trial.model.save(stem.with_suffix(".keras"))
    stem.with_suffix(".tflite").write_bytes(content)
    np.savez(stem.with_suffix(".npz"), *trial.calibration, *trial.data)
    facts = ("layers", "cause", "story", "integer_ends", "output_db", "draws")
    stem.with_suffix(".json").write_text(json.dumps({fact: getattr(trial, fact) for fact in facts}))


def trial_of(seed, folder):
    """The trial of a seed, which is made only if the folder lacks it."""
    stem = Path(folder) / f"{seed:03}"
    if not stem.with_suffix(".json").exists():
        stem.parent.mkdir(parents=True, exist_ok=True)
        make(seed, stem)
    model, facts = keras.saving.load_model(stem.with_suffix(".keras")), stem.with_suffix(".json").read_text()
    with np.load(stem.with_suffix(".npz")) as stored:
        arrays, inputs = list(stored.values()), len(model.inputs)
    return Trial(model, arrays[:inputs], arrays[inputs:], path=stem.with_suffix(".tflite"), **json.loads(facts))


def outcome(trial):
    """What became of a trial. A miss is printed, and so is a verdict that is wrong."""
    check = tx.compare(trial.model, against=trial.path, samples=trial.samples, progress=False)
    top = check.ranking[:2]
    causes = [entry.cause for entry in top if set(entry.layers) & set(trial.layers)]
    if not trial.cause:
        result = "healthy passed" if check.ok else "healthy failed"
    elif trial.cause in causes:
        result = "right but passed" if check.ok else "right"
    else:
        result = "wrong cause" if causes else "missed"
    if result not in ("right", "healthy passed"):
        print(f"{trial.path.stem} {result}: {trial.story}, {trial.cause} at {trial.layers}, {trial.output_db:.0f} dB")
        for entry in top:
            print(f"    {entry.layers} {entry.cause}, {entry.sqnr:.0f} dB: {entry.sentence}")
    return result


def is_good_enough(outcomes):
    right = outcomes["right"] + outcomes["right but passed"]
    faulty = right + outcomes["wrong cause"] + outcomes["missed"]
    return right >= 0.95 * faulty and not outcomes["healthy failed"]


def sweep(seeds, cache=None):
    with tempfile.TemporaryDirectory() as folder:
        return Counter(outcome(trial_of(seed, cache or folder)) for seed in seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the converted trials")
    given = parser.parse_args()
    outcomes = sweep(range(given.first, given.first + given.count), given.cache)
    print(dict(sorted(outcomes.items())))
    sys.exit(0 if is_good_enough(outcomes) else 1)
