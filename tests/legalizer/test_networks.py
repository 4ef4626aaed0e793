"""Whole networks."""

import arm
import keras
import numpy as np
import pytest
import voxelmorph
from helpers import kinds, normal
from networks import calibrate, checked

import tosa_explore as tx


def assert_three_ways(model, result, inputs):
    """End to end, within 1 part in 1,000 of the spread of the values, which a wrong layer would far exceed."""
    assert tx.compare(result, inputs).ok
    expected = keras.tree.flatten(model(inputs if len(inputs) > 1 else inputs[0]))
    for outputs in (tx.run(result, inputs), arm.run(result.graph, inputs)):
        for got, wanted in zip(outputs, expected, strict=True):
            assert np.std(wanted) > 0.1
            assert np.abs(got - wanted).max() < 1e-3 * np.std(wanted)


def test_voxelmorph_runs_in_arms_reference_model():
    keras.utils.set_random_seed(0)
    model = voxelmorph.build(16)
    result = tx.legalize(model)
    assert kinds(result).count("max_pool2d") == 8 and kinds(result).count("gather") == 4
    assert_three_ways(model, result, [normal(1, 16, 16, 16, 1, seed=seed) for seed in (0, 1)])


def test_voxelmorph_at_full_size_is_strictly_valid():
    arm.validate(tx.legalize(voxelmorph.build(128)).to_mlir())


def test_the_reports_own_reshape_gets_a_plain_diagnostic():
    result = tx.legalize(voxelmorph.build(16, flow_channels=1))
    [blocker] = result.blockers
    assert (blocker.layer, blocker.op.name) == ("moved", "tf.Reshape")
    assert "12288 elements to shape [16,16,16,1]" in blocker.message
    assert kinds(result).count("conv3d") == 19


def test_the_warp_moves_an_image_by_its_flow():
    image = normal(1, 6, 7, 1)
    moved = voxelmorph.warp(image, np.broadcast_to(np.float32([1, 0.5]), (1, 6, 7, 2)))
    np.testing.assert_allclose(moved[:, 1:, 1:], (image[:, :-1, 1:] + image[:, :-1, :-1]) / 2, atol=1e-6)


@pytest.mark.parametrize("name", ["MobileNetV3Small", "3-D U-Net", "1-D audio"])
def test_networks_convert_cleanly_and_agree_on_their_logits(name):
    graph = checked(name)[0].graph
    makers = graph.producers()
    assert set(graph.ops) == set(graph.needed_for(graph.outputs))
    for op in graph.ops:
        assert op.kind not in ("reshape", "transpose") or getattr(makers.get(op.inputs[0]), "kind", "") != op.kind


def test_resnet50_runs_in_arms_reference_model():
    keras.utils.set_random_seed(0)
    model = keras.applications.ResNet50(weights=None, input_shape=(64, 64, 3), classifier_activation=None)
    batch = normal(8, 64, 64, 3)
    calibrate(model, batch)
    result = tx.legalize(model)
    assert len(kinds(result)) <= 150 and kinds(result).count("mul") == 1  # which is that of the last average
    assert_three_ways(model, result, [batch[:1]])


def test_large_pools_and_convolutions_are_right_across_blocks_and_threads():
    layers = keras.layers
    start = keras.Input((37, 45, 70, 8))
    outputs = [layers.MaxPool3D(3, 2, "same")(start), layers.AvgPool3D((4, 3, 2), (3, 1, 2), "same")(start)]
    model = keras.Model(start, [*outputs, layers.Conv3D(4, 3, padding="same")(start)])
    assert tx.compare(model).ok
    rows = tx.pool_forms(model, "cpu").rows
    assert [(row.name, row.device) for row in rows[:3]] == [
        (name, "cpu") for name in ("TensorFlow", "direct 3-D", "two 2-D pools")
    ]
    assert [row.error for row in rows[:3]] == [0] * 3 and 0 < max(row.error for row in rows[3:]) < 1e-6
