"""The map, the chart, the workbench and the report of a comparison with a quantized model."""

import re
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tosa_explore as tx
from tosa_explore.views.reports.page import page
from tosa_explore.views.reports.report import Report
from tosa_explore.views.scenes.codes import noise_pictures
from tosa_explore.views.scenes.scene import WIDTH, Box, Line, Text

SAMPLES = [*np.random.default_rng(0).uniform(-1, 1, (3, 1, 8, 8, 3)).astype(np.float32)]
SAMPLES[1] *= 4


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    parts = [layers.Conv2D(64, 3, name="conv"), layers.ReLU(name="relu"), layers.Conv2D(32, 1, name="last")]
    return keras.Sequential([keras.Input((8, 8, 3), batch_size=1, name="image"), *parts])


def quantized(model, folder, calibration=None, types=()):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations, converter.target_spec.supported_types = [tf.lite.Optimize.DEFAULT], types
    converter.representative_dataset = calibration and (lambda: [[each] for each in calibration])
    (folder / "q.tflite").write_bytes(converter.convert())
    return folder / "q.tflite"


@pytest.fixture(scope="module")
def clipped(model, tmp_path_factory):
    """Calibration never saw the loud sample."""
    return tx.compare(model, against=quantized(model, tmp_path_factory.mktemp("q"), SAMPLES[::2]), samples=SAMPLES)


def shapes(scene, kind, style=None):
    return [each for *_, each in scene.flat() if isinstance(each, kind) and (not style or each.style == style)]


def texts(scene):
    return [each.text for each in shapes(scene, Text)]


def plots(noise):
    *_, row = noise_pictures(noise, WIDTH).parts[-1]
    return [plot for *_, plot in row.parts]


def captions(check):
    shown = texts(check.map().scene())
    return {name: shown[shown.index(name) + 1] for name in ("image", "conv", "relu", "last")}


def test_the_map_gives_each_layer_its_figure_and_fused_layers_share_one(clipped):
    figures, shown = {each.layer: f"{each.worst:.0f} dB" for each in clipped.ranking}, captions(clipped)
    assert shown["image"] == f"{figures['image']}, clipped"
    assert shown["conv"] == shown["relu"] and shown["relu"].startswith(figures["relu"])
    assert captions(replace(clipped, ranking=clipped.ranking[:1]))["last"] == "not measured"
    assert not re.search("✓|agrees", " ".join(texts(clipped.map("status").scene())))
    with pytest.raises(tx.InputError, match="'noise'"):
        clipped.map("error")


def test_what_is_red_lies_beyond_the_grid(clipped):
    histogram, channels = plots(clipped.ranking[0])
    for plot in (histogram, channels):
        [grid] = shapes(plot, Box, "heat1")
        assert grid.width / shapes(plot, Box, "rule")[0].width == pytest.approx(1 / 4, abs=0.02)
        blue, red = (shapes(plot, Box, style) for style in ("bar", "bad-bar"))
        assert all(grid.x - 9 < each.x and each.x + each.width < grid.x + grid.width + 9 for each in blue)
        assert min(each.x for each in red) < 9 and blue
    assert "A sample of 576 values" in histogram.description and len(shapes(channels, Box, "bar")) == 3


def test_the_chart_is_in_network_order_and_opens_on_any_layer(clipped):
    shown = texts(clipped.picture().scene())
    assert [each for each in shown if each in ("image", "relu", "last")] == ["image", "relu", "last"]
    assert clipped.ranking[0].sentence in repr(clipped.picture()) and clipped.picture().scene().fits_screen
    assert "▼ relu" in repr(clipped.picture(layer="conv"))
    with pytest.raises(tx.InputError, match="No layer called 'cnov'"):
        clipped.picture(layer="cnov")


@pytest.mark.parametrize("channels", [1, 2048])
@pytest.mark.parametrize("extreme", [0, 1, 3e38, np.inf, np.nan])
def test_any_values_stay_inside_the_plots(clipped, channels, extreme):
    noise, ends = clipped.ranking[0], np.full(channels, float(extreme))
    totals = noise.totals._replace(lowest=-ends, highest=ends, values=ends[np.isfinite(ends)])
    for scene in plots(replace(noise, totals=totals)):
        boxes = shapes(scene, Box)
        assert len(boxes) < 100 and all(0 <= each.x <= each.x + each.width <= scene.width + 2 for each in boxes)


def test_the_workbench_opens_on_the_worst_layer_and_says_whose_values_it_shows(clipped):
    bench = clipped.explore()._bench
    state, tabs = bench.state, {each["name"]: each["tabs"] for each in reversed(bench.state["layers"])}
    assert (state["layers"][state["start"]]["name"], state["tab"], state["colour"]) == ("image", "Noise", "noise")
    assert clipped.ranking[0].advice in bench.part(tabs["image"]["Noise"]) and not tabs["conv"]["Layer IR"]
    for key in (tabs["conv"]["Window"], tabs["image"]["Values"]):
        assert "the worst sample (number 1), in the float model" in bench.part(key)
    assert f"Float has {SAMPLES[1][0, 1, 2, 0].item():.9g} " in bench.part(tabs["image"]["Values"] + ":0,1,2,0")


def test_the_report_tells_it_with_scripts_off(clipped):
    story = page(Report.of(clipped.result, clipped)).partition("<main")[2].partition("</main>")[0]
    assert all(each.sentence in story for each in clipped.ranking) and "agrees" not in story
    assert "Noise so far" in story and "dB, clipped</text>" in story and story.count(">A sample of 576") == 2


@pytest.mark.parametrize("types", [(), (tf.float16,)], ids=["dynamic range", "f16"])
def test_a_tensor_that_stays_in_float_has_no_codes(model, tmp_path, types):
    check = tx.compare(model, against=quantized(model, tmp_path, types=types), samples=SAMPLES)
    scene = check.picture().scene()
    assert "no codes" in scene.description and not shapes(scene, Line, "code") + shapes(scene, Box, "bad-bar")
    assert "no codes" in check.explore()._bench.part(f"noise:{check.explore()._bench.state['start']}")


def test_quantized_tosa_has_no_ranking_and_still_opens(model, clipped):
    check = tx.compare(model, SAMPLES[0], against=tx.legalize(clipped.against.path).to_mlir())
    assert not check.ranking and check.explore()._bench.state["start"] is None
    assert captions(check)["conv"] == "not measured" and "only its outputs" in repr(check.picture())
    assert "only its outputs" in page(Report.of(check.result, check))
