"""How often we and TFLite's QuantizationDebugger find what quantizing ruined, and how long each takes."""

import argparse
import contextlib
import csv
import io
import math
import multiprocessing
import resource
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import keras
import numpy as np
import tensorflow as tf
from networks import calibrate
from quantization_faults import converted, layer_of, outcome, trial_of
from quantization_networks import readers, structured
from timing import best, report

import tosa_explore as tx

MODELS = {"mobilenetv2": keras.applications.MobileNetV2, "resnet50": keras.applications.ResNet50}
MEASURES = {  # the larger, the worse
    "rmse/scale": lambda row: math.sqrt(float(row["mean_squared_error"])) / float(row["scale"]),
    "noise/signal": lambda row: float(row["mean_squared_error"]) / max(float(row["signal"]), 1e-30),
}


def debugger_of(converter, samples, **options):
    with contextlib.redirect_stdout(io.StringIO()):
        options = tf.lite.experimental.QuantizationDebugOptions(**options)
        return tf.lite.experimental.QuantizationDebugger(
            converter=converter, debug_dataset=samples, debug_options=options
        )


def table_of(debugger):
    debugger.run()
    text = io.StringIO()
    debugger.layer_statistics_dump(text)
    return list(csv.DictReader(io.StringIO(text.getvalue())))


def debugger_hits(seed, cache):
    """By each measure, whether the debugger's top two hold a faulty layer, and whether they hold it or the next."""
    trial, hits = trial_of(seed, cache), {}
    signal = {"signal": lambda exact, codes, scale, zero: np.mean(np.square(exact, dtype=np.float64))}
    samples = trial.feeds(trial.data, trial.path.read_bytes())
    table = table_of(debugger_of(trial.converter(), lambda: samples, layer_direct_compare_metrics=signal))
    for name, measure in MEASURES.items():
        top = [row["tensor_name"] for row in sorted(table, key=measure)[-2:]]
        blamed = {layer_of(trial.model, part) for tensor in top for part in tensor.split(";")}
        hits[name] = not blamed.isdisjoint(trial.layers)
        hits[f"{name}, or next"] = not blamed.isdisjoint(trial.layers + readers(trial.model, trial.layers))
    return hits


def debugger_results(faulty, cache):
    """Each seed's hits. They come from another process, as the debugger aborts on a mask of float32's least value."""
    waiting = list(faulty)
    while waiting:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                while waiting:
                    seed = waiting.pop(0)
                    yield seed, pool.submit(debugger_hits, seed, cache).result()
            except BrokenProcessPool:
                print(f"The debugger aborted on trial {seed}, which counts as a miss.", flush=True)


def score(count, first, cache):
    """The debugger names no causes and gives no verdict, so it needs only the layer. We need the cause too."""
    planted, hits = {}, defaultdict(Counter)
    for seed in range(first, first + count):
        trial = trial_of(seed, cache)
        planted[seed] = trial.cause
        hits["ours"][trial.cause] += int(outcome(trial) in ("right", "right but passed", "healthy passed"))
    for seed, results in debugger_results([seed for seed in planted if planted[seed]], cache):
        for measure, is_right in results.items():
            hits[measure][planted[seed]] += int(is_right)
    totals = Counter(planted.values())
    causes = [cause for cause in totals if cause]
    print("| |", " | ".join(f"{cause} ({totals[cause]})" for cause in causes), "| All |")
    for judge, right in hits.items():
        counts = [right[cause] for cause in causes]
        print(f"| {judge} |", " | ".join(map(str, counts)), f"| {sum(counts)} of {totals.total() - totals[None]} |")
    print(f"We pass {hits['ours'][None]} of {totals[None]} healthy models.")


def pictures(count, seed):
    """A stream that takes no more memory for more pictures, and next to no time."""
    stock = structured(np.random.default_rng(seed), 16, (224, 224, 3)).astype(np.float32)
    return (np.roll(stock[index % 16], index // 16, 1)[None] for index in range(count))


def converter_of(model):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([picture] for picture in pictures(16, 0))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    return converter


def saved(name, folder):
    """The Keras model and the path of its int8 file, which are made only if the folder lacks them."""
    source, lite = folder / f"bench_{name}.keras", folder / f"bench_{name}_int8.tflite"
    if not lite.exists():
        keras.utils.set_random_seed(0)
        model = MODELS[name](weights=None, classifier_activation=None)
        for layer in model.layers:
            if layer.name.endswith(("_3_bn", "_project_BN")):  # at full strength, random branches amplify any noise
                layer.gamma.assign(0.2 * layer.gamma)
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.beta.assign(layer.gamma * np.random.uniform(0.5, 1.5, layer.beta.shape))
        calibrate(model, np.concatenate(list(pictures(16, 0))))
        start = keras.Input((224, 224, 3), batch_size=1)
        model = keras.models.clone_model(model, start, lambda layer: layer)
        model.save(source)
        lite.write_bytes(converted(converter_of(model)))
    return keras.saving.load_model(source), lite


def our_seconds(model, lite, count):
    return best(lambda: tx.compare(model, against=lite, samples=pictures(count, 1), progress=False), 1)


def debugger_seconds(model, count):
    def samples():
        return ([picture] for picture in pictures(count, 1))

    return best(lambda: table_of(debugger_of(converter_of(model), samples)), 1)


def speed(count, folder):
    for name in MODELS:
        model, lite = saved(name, folder)
        ours, theirs = our_seconds(model, lite, count), debugger_seconds(model, count)
        report(f"{name}, {count} samples", ours, "the debugger with its set-up", theirs)
        for more in (count, 10 * count):
            subprocess.check_call([sys.executable, __file__, "alone", name, f"--count={more}", f"--cache={folder}"])


def alone(name, count, folder):
    """Ours in a process of its own, so that the peak is not the converter's."""
    seconds = our_seconds(*saved(name, folder), count)
    status = Path("/proc/self/status")  # Linux's ru_maxrss starts at the parent's peak
    if status.exists():
        peak = 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{name}, {count} samples, alone: {seconds:.1f} s, with a peak of {peak / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["score", "speed", "alone"])
    parser.add_argument("model", choices=MODELS, nargs="?", default="mobilenetv2", help="the one to run alone")
    parser.add_argument("--count", type=int, help="90 trials or 100 samples, unless given")
    parser.add_argument("--first", type=int, default=0, help="the first trial's seed")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the converted models")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = given.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        if given.part == "score":
            score(given.count or 90, given.first, cache)
        elif given.part == "speed":
            speed(given.count or 100, cache)
        else:
            alone(given.model, given.count or 100, cache)
