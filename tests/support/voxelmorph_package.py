"""Converts the VxmDense of the voxelmorph 0.2 package, and holds it against its own outputs.

It is a program of its own, because that package needs `tf.keras` to be Keras 2 in the whole process.
"""

import inspect
import os

import numpy as np

import tosa_explore as tx

LARGEST_FLOW = 3
"""In cells. An untrained network's flow is near zero, and would leave the image where it is."""


def check(networks, shape):
    model, random = networks.VxmDense(shape), np.random.default_rng(0)
    images = list(random.random((2, 1, *shape, 1), np.float32))
    kernel = model.get_layer("vxm_dense_flow").kernel
    kernel.assign(random.standard_normal(kernel.shape, np.float32))
    kernel.assign(kernel * LARGEST_FLOW / np.abs(model(images)[1]).max())
    moved, flow = model(images)
    assert np.abs(moved - images[0]).mean() > 0.2

    result = tx.legalize(model)
    for got, expected in zip(tx.run(result, images), (moved, flow), strict=True):
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)
    comparison = tx.compare(result, images, progress=False)
    assert comparison.ok, comparison
    print(shape, result.headline, comparison.headline)


if __name__ == "__main__":
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    inspect.getargspec = lambda function: inspect.getfullargspec(function)[:4]  # Python 3.11 removed it
    import voxelmorph

    check(voxelmorph.networks, (32, 32))
    check(voxelmorph.networks, (16, 32, 16))
