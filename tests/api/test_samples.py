"""`samples=` and `tolerance=`, as a user gives them."""

import json
import signal
import threading
import tracemalloc

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import codes, concrete, normal

import tosa_explore as tx
from tosa_explore.cli import main

DATA = normal(7, 6, 6, 2)


def network(shape=(6, 6, 2)):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    body = [layers.Conv2D(4, 3, activation="relu", name="conv"), layers.GlobalAveragePooling2D(name="pool")]
    return keras.Sequential([keras.Input(shape, name="photo"), *body, layers.Dense(3, name="head")])


def as_tflite(model, path, calibrated=False):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if calibrated else []
    if calibrated:
        converter.representative_dataset = lambda: ([each[None]] for each in DATA)
    path.write_bytes(converter.convert())
    return path


@pytest.fixture(scope="module")
def model():
    return network()


@pytest.fixture(scope="module")
def result(model):
    return tx.legalize(model)


@pytest.fixture(scope="module")
def int8(model, tmp_path_factory):
    return as_tflite(model, tmp_path_factory.mktemp("int8") / "int8.tflite", calibrated=True)


@pytest.fixture(scope="module")
def doubling():
    """The source, and a TOSA of it that is wrong above 50."""
    source = tx.legalize(concrete(lambda x: x * 2, normal(1, 4)))
    return source, tx.legalize(concrete(lambda x: tf.minimum(x * 2, 100), normal(1, 4))).to_mlir()


def with_peaks(**peaks):
    data = normal(9, 4)
    for name, peak in peaks.items():
        data[int(name[2:]), 1] = peak
    return data


def refilled():
    buffer = np.empty((1, 6, 6, 2), np.float32)
    for each in DATA:
        buffer[0] = each
        yield [buffer]


FORMS = {
    "an array": lambda: DATA,
    "batches of 1": lambda: list(DATA[:, None].astype(np.float64)),
    "by name": lambda: ({"photo": each} for each in DATA),
    "one mapping": lambda: {"photo": DATA},
    "labelled": lambda: zip(DATA, "abcdefg"),
    "a generator function that refills its array": lambda: refilled,
    "a dataset": lambda: tf.data.Dataset.from_tensor_slices(DATA).filter(lambda x: True),
    "labelled batches": lambda: tf.data.Dataset.from_tensor_slices(({"photo": DATA}, np.arange(7))).batch(3),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_samples(result, form):
    check = tx.compare(result, samples=FORMS[form]())
    assert check.ok and check.sample_count == 7 and check.outputs[0].top_class == 1
    assert np.array_equal(check.given[0][0], DATA[check.worst_sample])
    assert check.judged_samples == tuple(sorted({0, check.worst_sample}))
    assert "There were 7 samples, and the layers were checked on sample" in check.headline


def test_a_folder_is_read_in_natural_order_and_a_bad_file_is_named(doubling, tmp_path):
    source, theirs = doubling
    for index, each in enumerate(with_peaks(at8=60)):
        (np.save if index % 2 else np.savez)(tmp_path / f"x{index + 5}", each)
    (tmp_path / "._x1.npy").write_text("not an array")
    assert tx.compare(source, against=theirs, samples=tmp_path).worst_sample == 8
    (tmp_path / "x6.npy").write_text("not an array")
    with pytest.raises(tx.InputError, match=r"Sample 1 \(.*x6.npy\)"):
        tx.compare(source, samples=tmp_path)


def test_open_sizes_come_from_the_first_sample():
    assert tx.compare(network((None, None, 2)), samples=[DATA[:4], DATA[4:]]).sample_count == 7
    sound = tf.function(lambda x: x + 1, input_signature=[tf.TensorSpec([None])])
    assert tx.compare(sound, samples=normal(3, 5)).given[0].shape == (5,)
    assert tx.compare(keras.layers.Dense(2), samples=normal(3, 4, 5)).given[0].shape == (4, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": []}, "no samples"),
        ({"samples": 3}, "iterable"),
        ({"samples": "nowhere"}, "no folder"),
        ({"samples": DATA, "inputs": DATA[:1]}, "not both"),
        ({"samples": [DATA[0], DATA[1], DATA[2, 1:]]}, r"Sample 2 cannot .* shape \[1, 6, 6, 2\]"),
        ({"samples": [DATA[:3], DATA[:3].astype(str)]}, r"Sample 3 \(in batch 1\)"),
        ({"samples": [DATA[0], {}]}, "Sample 1 .* no array for the input 'photo'"),
        ({"samples": [(DATA[0], DATA[1])]}, "Sample 0 .* several arrays of one shape"),
        ({"samples": DATA, "against": [normal(1, 3)]}, "dump"),
        *(({"tolerance": bad}, "tolerance must be") for bad in (-1, np.nan, np.inf, "0.1", True)),
    ],
)
def test_what_cannot_be_used_is_refused(result, arguments, message):
    with pytest.raises(tx.InputError, match=message):
        tx.compare(result, **arguments)


def test_an_endless_dataset_and_a_batch_of_another_size_are_refused(result):
    with pytest.raises(tx.InputError, match="for ever"):
        tx.compare(result, samples=tf.data.Dataset.from_tensor_slices(DATA).repeat())
    with pytest.raises(tx.InputError, match=r"Sample 1 .*\[2, 4\], not \[3, 4\]"):
        tx.compare(concrete(tf.abs, normal(2, 4)), samples=[normal(2, 4), normal(3, 4)])


def test_a_failure_on_a_late_sample_is_named_and_the_worst_is_shown(doubling):
    source, theirs = doubling
    check = tx.compare(source, against=theirs, samples=with_peaks(at3=51, at6=90, at7=52))
    assert (check.ok, check.worst_sample, check.judged_samples, check.sample_count) == (False, 6, (0, 3, 6), 9)
    assert check.blockers[0].message.startswith("Sample 6: ") and check.given[0][0, 1] == 90
    assert (check.outputs[0].error, check.outputs[0].sample, check.outputs[0].differing) == (80, 6, 3)
    assert "on samples 0, 3, 6. The worst is sample 6." in check.headline


def test_a_sample_that_cannot_be_judged_fails_whatever_the_tolerance():
    def guarded(x):
        with tf.control_dependencies([tf.debugging.assert_less(x, 50.0)]):
            return x * 2

    source, blank = tx.legalize(concrete(guarded, normal(1, 4))), with_peaks()
    blank[5] = -np.inf
    for data, code in ((with_peaks(at5=60), "not-compared"), (blank, "not-finite")):
        for tolerance in (None, 1):
            check = tx.compare(source, samples=data, tolerance=tolerance)
            assert (codes(check), check.worst_sample, check.sample_count) == ([code], 5, 9)


def test_a_tolerance_lets_the_outputs_decide(doubling):
    source, theirs = doubling
    data = with_peaks(at3=51, at6=52)
    passed = tx.compare(source, against=theirs, samples=data, tolerance=4)
    assert passed.ok and passed.has("mismatch") and "within 4 of TensorFlow in every output. It differs" in repr(passed)
    failed = tx.compare(source, against=theirs, samples=data, tolerance=3.5)
    assert [each.message for each in failed.blockers] == [
        "The output 'output_0' differs by 4 on sample 6, and the tolerance is 3.5."
    ]
    assert "by more than 3.5 in 1 output" in failed.headline and tx.shrink(failed)
    assert tx.compare(source, data[3:4], against=theirs, tolerance=2).ok
    nearly = {"against": [data[:1] * 2 + 1e-6], "inputs": data[:1]}
    assert tx.compare(source, **nearly).ok and not tx.compare(source, **nearly, tolerance=0).ok


def test_a_tolerance_holds_for_a_quantized_model(result, int8):
    check = tx.compare(result, against=int8, samples=DATA)
    [output] = check.outputs
    assert check.ok and tx.compare(result, against=int8, samples=DATA, tolerance=output.error).ok
    failed = tx.compare(result, against=int8, samples=DATA, tolerance=output.error / 2)
    assert f"on sample {output.sample}," in failed.blockers[0].message
    with pytest.raises(tx.InputError, match="quantized"):
        tx.shrink(failed)


def test_a_tflite_source_is_held_against_the_kept_interpreter(int8):
    check = tx.compare(int8, samples=DATA)
    assert check.ok and check.judged_samples == (0,) and check.outputs[0].error == 0


def test_memory_does_not_grow():
    source, peaks = tx.legalize(concrete(tf.abs, normal(1, 25_000))), []
    for count in (10, 10, 100):
        tracemalloc.start()
        tx.compare(source, samples=(normal(25_000, seed=seed) for seed in range(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1_000_000  # which is ten samples


def test_an_interrupt_leaves_the_old_report_and_a_usable_interpreter(result, int8, tmp_path, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))

    def interrupted():
        yield from DATA[:3]
        threading.Timer(0.02, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
        for _ in range(1000):
            yield from DATA

    path = tmp_path / "report.json"
    tx.report(result, path)
    before = path.read_bytes()
    for source, against in ((result, int8), (int8, None)):
        with pytest.raises(KeyboardInterrupt):
            tx.report(source, path, against=against, samples=interrupted())
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]
    assert tx.compare(result, against=int8, samples=DATA).ok


def test_the_command_line_takes_samples_and_a_tolerance(int8, tmp_path, capsys):
    network((None, None, 2)).save(source := tmp_path / "open.keras")
    np.save(tmp_path / "all.npy", DATA)
    command = ["compare", str(source), "--samples", str(tmp_path / "all.npy"), "--json"]
    assert main(command) == 0 and json.loads(capsys.readouterr().out)["samples"] == 7
    assert main([*command, "--against", str(int8), "--tolerance", "1e-6"]) == 1
    assert main([*command, "--tolerance", "-1"]) == 2


def test_a_table_has_no_empty_column(result):
    assert all(all(table.header) for table in tx.compare(result).summary().tables[:2])


@pytest.fixture(scope="module")
def changed():
    other = network()
    weights, bias = other.get_layer("head").get_weights()
    weights[0, 0] += 0.5
    other.get_layer("head").set_weights([weights, bias])
    return other


def run_again(path, monkeypatch):
    """The notebook's cells as far as its check."""
    monkeypatch.chdir(path.parent)
    cells, names = json.loads(path.read_text())["cells"], {"display": id}
    for source in ("".join(each["source"]) for each in cells if each["cell_type"] == "code"):
        exec(source.partition("display(")[0] if "check" not in names else "", names)
    return names["check"]


@pytest.mark.parametrize("kind", ["Keras", "tflite", "SavedModel", "check"])
def test_against_takes_any_source_and_its_report_runs_again(result, changed, kind, tmp_path, monkeypatch):
    other = changed
    if kind == "SavedModel":
        changed.export(other := tmp_path / "saved", verbose=False)
    elif kind != "Keras":
        other = tx.compare(changed) if kind == "check" else as_tflite(changed, tmp_path / "float.tflite")
    check = tx.compare(result, against=other, samples=DATA)
    [(layer, fault)] = check.faults
    assert (layer.layer, fault.cause) == ("head", "weight") and "line" not in repr(check)
    tx.report(check, tmp_path / "r.ipynb")
    again = run_again(tmp_path / "r.ipynb", monkeypatch)
    assert [each.layer for each, _ in again.faults] == ["head"]
    assert again.outputs[0].error == pytest.approx(check.layers[-1].accumulated, rel=1e-4)


def test_against_is_traced_at_the_shapes_of_the_source():
    layer, x = keras.layers.Dense(2), normal(3, 4)
    assert tx.compare(layer, x, against=layer).ok


def test_reports_of_a_quantized_model_keep_the_samples_and_the_tolerance(result, int8, tmp_path, monkeypatch):
    report = tx.report(result, tmp_path / "r.ipynb", against=int8, samples=DATA, tolerance=1e-6)
    assert "r.against.tflite" in report.companions and "the worst alone" in (tmp_path / "r.ipynb").read_text()
    again = run_again(tmp_path / "r.ipynb", monkeypatch)
    assert again.is_of_quantizing and again.tolerance == 1e-6 and not again.ok
    for name in ("r.json", "r.html"):
        assert tx.report(report.check, tmp_path / name).check is report.check
    stored = json.loads((tmp_path / "r.json").read_text())["comparison"]
    assert (stored["samples"], stored["tolerance"]) == (7, 1e-6) and "7 samples" in (tmp_path / "r.html").read_text()
    with pytest.raises(tx.InputError, match="give `samples` again"):
        tx.report(report.check, tmp_path / "r.json", tolerance=1)


def test_no_tolerance_passes_a_quantized_model_whose_source_gives_no_number(tmp_path):
    model = keras.Sequential([keras.Input((600,)), keras.layers.Dense(2)])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations, converter.target_spec.supported_types = [tf.lite.Optimize.DEFAULT], [tf.float16]
    (path := tmp_path / "f16.tflite").write_bytes(converter.convert())
    check = tx.compare(model, against=path, samples=np.full((2, 600), np.nan), tolerance=1e9)
    assert check.is_of_quantizing and codes(check) == ["not-finite"]


def test_compare_takes_a_function_and_rules():
    @tx.rule("Abs")
    def wrong(op, b):
        return b.apply("exp", op.inputs[0])

    assert not tx.compare(concrete(tf.abs, normal(4)), rules=[wrong], samples=normal(2, 4)).ok
    with pytest.raises(tx.InputError, match="`function` chooses"):
        tx.compare(concrete(tf.abs, normal(4)), function="other")


def test_our_own_conversion_fails_on_the_one_sample_that_shows_a_wrong_rule():
    @tx.rule("Relu6")
    def unbounded(op, b):
        return b.apply("abs", op.inputs[0])

    data = np.abs(with_peaks(at4=7))
    check = tx.compare(concrete(tf.nn.relu6, normal(1, 4)), rules=[unbounded], samples=data)
    assert (codes(check), check.worst_sample) == (["mismatch"], 4) and check.explore()
