"""The stepper and the debugger, without a browser."""

from xml.etree import ElementTree

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import CASES, concrete
from texts import WHOLE, case

import tosa_explore as tx
from tosa_explore.views.scenes.scene import Part, Spot


def test_the_verifier_is_not_said_to_accept_ops_that_are_left_dynamic_or_unconverted(tmp_path):
    model = keras.Sequential([keras.Input((None, None, 3)), keras.layers.Conv2D(2, 3), keras.layers.ReLU()])
    for source in (model, case("remainder.mlir", "1x60x59", "?x?x59", "1x30x29", "?x?x29")):
        debugger = tx.debug(source)
        for _ in debugger.verdict.diagnostics:
            assert "verifier accepts" not in debugger.canvas.html
            debugger.on_key("ArrowDown")
        tx.report(source, tmp_path / "r.html")
        assert "✓" not in (tmp_path / "r.html").read_text().partition("<h2>Steps")[0]
    assert "verifier accepts" in tx.debug(CASES / "remainder.mlir").canvas.html


def test_a_step_that_cannot_run_is_not_said_to_disagree():
    stepper = tx.legalize(concrete(tf.math.floordiv, np.int32([1] * 50), np.int32([1] * 50))).explore()
    stepper.filters["Rule"].value = "lower_floor_division"
    stepper.run_step()  # the random divisors include 0
    assert "could not be run" in stepper.status.html and "agree" not in stepper.status.html


def test_a_control_character_in_a_layers_name_leaves_pictures_whole(tmp_path):
    check = tx.compare(case("remainder.mlir", "x5xf32>\n  return", 'x5xf32> loc("a\\07b\\00")\n  return'))
    for still in (check.picture(), tx.legalize(check).picture(0)):
        drawn = ElementTree.parse(still.save(tmp_path / "p.svg"))
        assert "a\\x07b\\x00" in "".join(drawn.getroot().itertext())


def test_a_repair_keeps_the_names_in_the_source():
    debugger = tx.debug(WHOLE)
    debugger.on_click(Spot(Part.FINDING, (2,)))
    assert "- %4 = tf.MaxPool3D(%3)" in debugger.canvas.html


@pytest.mark.parametrize("path", sorted(CASES.iterdir()), ids=lambda path: path.name)
def test_the_debugger_shows_every_finding(path):
    debugger = tx.debug(path)
    for finding in debugger.verdict.diagnostics:
        assert debugger.finding is finding and finding.code in debugger.canvas.html
        debugger.on_key("ArrowDown")
