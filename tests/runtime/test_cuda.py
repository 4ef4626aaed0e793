"""The CUDA kernels: compiled by NVRTC, and run on the GPU if there is one. `.ci/run` runs them on an emulated one.

It runs on a machine that has only NumPy, threadpoolctl, CuPy and pytest.
"""

import gc
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions
from importlib.util import find_spec

import numpy as np
import pytest
from needs import DEVICE, need

import tosa_explore as tx
from tosa_explore.geometry import Axis
from tosa_explore.runtime import Device, convolutions, devices, execute, pick_device
from tosa_explore.runtime.cuda import launching
from tosa_explore.runtime.cuda.elementwise import plain_ending
from tosa_explore.runtime.cuda.replay import lasting_pool
from tosa_explore.runtime.elements import narrow, storage, widen
from tosa_explore.runtime.gpu_trial import timings
from tosa_explore.runtime.gpu_trial.checks import checks
from tosa_explore.runtime.kernels import KERNELS
from tosa_explore.runtime.pools import Pool, pool_on_cpu

DTYPES = ["f32", "f16", "bf16", "i8", "i16"]
MODES = {"max": {}, "max ignoring NaN": {"ignore_nan": True}, "avg": {}}
HAS_GPU = pick_device(DEVICE).name == "cuda"
ABS = "%0 = tosa.abs %x : (tensor<2xf32>) -> tensor<2xf32>"


@pytest.fixture
def device():
    if not HAS_GPU:
        pytest.skip("needs an NVIDIA GPU")
    return pick_device("cuda")


@pytest.fixture
def driver(device):
    return sys.modules.get("emulated_driver") or pytest.skip("needs the emulated GPU, which counts launches")


def random_data(rng, shape, dtype, special):
    """Floats are small whole numbers, so that a sum is the same in any order."""
    if dtype.startswith("i"):
        limits = np.iinfo(storage(dtype))
        return rng.integers(limits.min, limits.max, shape, storage(dtype), endpoint=True)
    data = rng.integers(-99, 100, shape).astype(np.float32)
    if special:
        data = np.where(rng.random(shape) < 0.5, rng.choice(np.float32([np.nan, -np.inf]), shape), data)
    return narrow(np, data, dtype)


def assert_matches_cpu(device, pool, data, offset=0):
    """The data lies between large numbers, so that a read past either end would show."""
    margin = np.full(256 + offset, narrow(np, 127, pool.dtype))
    flat = device.xp.asarray(np.concatenate([margin, data.ravel(), margin]))
    got = launching.pool_on_gpu(device.xp, pool, flat[len(margin) : -len(margin)].reshape(data.shape)).get()
    with np.errstate(invalid="ignore"):
        expected = pool_on_cpu(pool, data)
    np.testing.assert_array_equal(widen(np, got, pool.dtype), widen(np, expected, pool.dtype), err_msg=str(pool))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_kernel_matches_numpy(device, dtype, mode):
    rng = np.random.default_rng([DTYPES.index(dtype), len(mode)])
    for kernel, channels in (((3, 2), 16), ((4, 3, 3), 3)):  # unrolled with wide loads, and looped with narrow ones
        for trial in range(6):
            axes = tuple(
                Axis(int(rng.integers(k, 12)), k, int(rng.integers(1, 4)), 1, *rng.integers(0, k, 2).tolist())
                for k in kernel
            )
            zero_points = rng.integers(-128, 128, 2).tolist() if (dtype, mode) == ("i8", "avg") else (0, 0)
            pool = Pool(mode[:3], axes, dtype, "NaN" in mode, *zero_points)
            shape = (2, *(axis.size for axis in axes), channels)
            assert_matches_cpu(device, pool, random_data(rng, shape, dtype, special=trial % 2))


@pytest.mark.parametrize("offset", [1, 2])
def test_a_misaligned_view_gets_narrower_loads(device, offset):
    data = random_data(np.random.default_rng(0), (1, 4, 4, 8), "f32", False)
    assert_matches_cpu(device, Pool("max", (Axis(4, 2, 2),) * 2, "f32"), data, offset)


def test_the_largest_tensor_is_indexed_to_its_end(device):
    if "emulated_driver" in sys.modules:
        pytest.skip("takes minutes on the emulated GPU")
    rows, columns = Axis(2**16, 3, 2, 1, 0, 1), Axis(2**15, 3, 2, 1, 0, 1)
    corner = random_data(np.random.default_rng(0), (1, 8, 8, 1), "i8", False)
    data = device.xp.zeros((1, rows.size, columns.size, 1), np.int8)
    data[:, -8:, -8:] = device.xp.asarray(corner)
    got = launching.pool_on_gpu(device.xp, Pool("max", (rows, columns), "i8"), data)[:, -4:, -4:]
    np.testing.assert_array_equal(got.get(), pool_on_cpu(Pool("max", (Axis(8, 3, 2, 1, 0, 1),) * 2, "i8"), corner))


def test_the_kernel_check_passes(device):
    outcomes = dict(checks(device))
    assert len(outcomes) == 51 + 2 * len(launching.TILES) and all(outcomes.values()), outcomes


@pytest.mark.parametrize("channels", [1, 4, 6])
def test_convolution_kernels_match_numpy(device, channels):
    rng, axes = np.random.default_rng(channels), (Axis(23, 3, 1, 2, 3, 0), Axis(31, 2, 2, 3, 0, 4))
    data = rng.integers(-9, 10, (2, 23, 31, channels)).astype(np.float32)
    for kind, shape in (("conv", (3, 3, 2, channels)), ("depthwise", (3, 2, channels, 1))):
        weight = rng.integers(-9, 10, shape).astype(np.float32)
        expected, got = (
            convolutions.convolution(xp, kind, axes, xp.asarray(weight))(xp.asarray(data)) for xp in (np, device.xp)
        )
        np.testing.assert_array_equal(got.get(), expected)


def variants():
    """Each kernel's name and declarations, and whether all of its loads should take 16 bytes."""
    for dtype, (mode, options) in zip(DTYPES * 3, [*MODES.items()] * 5):
        for rank, kernel, channels in ((3, 3, 16), (2, 2, 1)):
            pool = Pool(mode[:3], (Axis(8, kernel).same(),) * rank, dtype, **options)
            yield "pool", launching.pool_declarations(pool, (1, *[8] * rank, channels), 16)[0], channels == 16
    for stored, lanes in ((np.float32, 4), (np.float32, 1), (np.int8, 4)):
        shared = launching.shared_declarations(stored, np.float32, lanes, plain_ending(np.float32))
        is_wide = (stored, lanes) == (np.float32, 4)
        yield "depthwise", shared + launching.depthwise_declarations([Axis(8, 3).same()] * 2, 64, 4, 1), is_wide
        for tile in launching.TILES:
            yield "dense", shared + tile.declarations(), is_wide


def test_nvrtc_compiles_every_variant_with_no_spills_and_with_wide_loads():
    need(find_spec("cupy"), "CuPy")
    from cupy_backends.cuda.libs import nvrtc

    for name, declarations, is_wide in variants():
        program = nvrtc.createProgram(launching.source(name, declarations), "kernel.cu", (), ())
        try:
            nvrtc.compileProgram(program, [*launching.OPTIONS, "--gpu-architecture=sm_90", "--ptxas-options=-v"])
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        assert re.findall(r"(\d+) bytes spill stores", nvrtc.getProgramLog(program)) == ["0"], declarations
        loads = set(re.findall(r"ld\.global\.nc\.(\S+)", nvrtc.getPTX(program).decode()))
        assert loads
        if is_wide:
            assert all(re.fullmatch(r"v4\.\w32|v2\.\w64", load) for load in loads), (declarations, loads)


def exhausted(*operands):
    raise MemoryError


def test_running_out_of_memory_in_an_op_says_what_to_do(monkeypatch):
    monkeypatch.setitem(KERNELS, "abs", exhausted)
    with pytest.raises(tx.DeviceError, match=r"ran out of memory in tosa\.abs\. Use a smaller input"):
        tx.run(ABS, np.ones(2), DEVICE)


def test_running_out_of_memory_on_upload_says_what_to_do(device, monkeypatch):
    monkeypatch.setattr(device.xp, "asarray", exhausted)
    with pytest.raises(tx.DeviceError, match=r'for a tensor of 8 bytes\. Use a smaller input, or device="cpu"'):
        tx.run(ABS, np.ones(2), "cuda")


def test_products_keep_every_bit_of_their_factors(device):
    square = np.full((64, 64), 1 + 2**-23, np.float32)
    product = launching.multiply(device.xp, device.xp.asarray(square), device.xp.asarray(np.eye(64, dtype=np.float32)))
    np.testing.assert_array_equal(product.get(), square)


def test_a_replays_pool_gives_back_no_block_when_memory_is_short(device, monkeypatch):
    cupy, made = device.xp, []

    class Watched(cupy.cuda.Memory):
        def __init__(self, size):
            super().__init__(size)
            made.append(weakref.ref(self))

    monkeypatch.setattr(cupy.cuda, "Memory", Watched)
    pool = lasting_pool(cupy)
    pool.malloc(1024)
    pool.free_all_blocks()  # as CuPy does before it tries again
    assert made[0]() is not None
    del pool
    assert made[0]() is None


def test_replays_from_several_threads_each_give_their_own_result(device):
    if "emulated_driver" in sys.modules:
        pytest.skip("the emulated GPU cannot record a graph")
    graph = tx.legalize(ABS).graph
    inputs = [np.float32([-number, number]) for number in range(200)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda x: execute(graph, [x], device)[0], inputs))
    np.testing.assert_array_equal(results, np.abs(inputs))
    assert device.plans[graph].replay


@pytest.mark.parametrize(
    ("op", "bad", "message"),
    [
        ("tosa.intdiv %x, %y : (tensor<1x2x1xi32>, tensor<1x2x1xi32>)", 0, "divides by zero"),
        ("tosa.logical_left_shift %x, %y : (tensor<1x2x1xi32>, tensor<1x2x1xi32>)", 32, "a shift lies outside"),
        ("tosa.gather %x, %y : (tensor<1x2x1xi32>, tensor<1x2xi32>)", 2**30, f"index {2**30} is outside"),
    ],
)
def test_a_bad_operand_is_named_in_a_later_run_too(op, bad, message):
    result, x = tx.legalize(f"%0 = {op} -> tensor<1x2x1xi32>"), np.int32([[[5], [7]]])
    good = np.ones(result.graph.inputs[1].shape, np.int32)
    for _ in range(3):
        np.testing.assert_array_equal(tx.run(result, [x, good], DEVICE), tx.run(result, [x, good], "cpu"))
        with pytest.raises(tx.ConversionError, match=message):
            tx.run(result, [x, good * bad], DEVICE)


def test_a_scalar_keeps_the_sign_of_its_zero():
    text = "%0 = tosa.reciprocal %x : (tensor<f32>) -> tensor<f32>"
    assert tx.run(text, np.float32(-0.0), DEVICE)[0] == -np.inf


def test_a_missing_cufft_is_named(device, monkeypatch):
    def missing(*operands, **options):
        raise ImportError("libcufft.so.11: cannot open shared object file")

    monkeypatch.setattr(device.xp.fft, "rfft2", missing)
    text = '%0:2 = "tosa.rfft2d"(%x) : (tensor<1x2x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x2x2xf32>)'
    with pytest.raises(tx.DeviceError, match=r"cannot load a library that tosa\.rfft2d needs.*libcufft\.so\.11"):
        tx.run(text, np.ones((1, 2, 2)), "cuda")


def test_an_input_may_lie_on_the_gpu(device):
    x = device.xp.asarray(np.float32([-1, 2]))
    for inputs in (x, [x], {"x": x}):
        assert tx.run(ABS, inputs, "cuda")[0].tolist() == [1, 2]


def test_the_kernel_check_needs_no_package_that_its_page_does_not_name():
    code = """
import sys
before = set(sys.modules)
import tosa_explore.cli
from tosa_explore.runtime import devices
from tosa_explore.runtime.gpu_trial import checks
assert all(passed for _, passed in checks._check_network(devices.CPU))
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) & set(packages_distributions()) <= {"numpy", "threadpoolctl", "tosa_explore"}


def test_tensorflow_is_asked_to_share_the_gpu_before_it_is_loaded():
    code = "import os, sys, tosa_explore; print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'], 'tensorflow' in sys.modules)"
    code = f"import os; os.environ.pop('TF_FORCE_GPU_ALLOW_GROWTH', None); {code}"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["true", "False"]


def test_auto_names_the_device_that_it_took_and_cuda_never_falls_back():
    with pytest.raises(tx.InputError, match="'gpu'"):
        pick_device("gpu")
    if pick_device("auto").name == "cuda":
        assert pick_device("cuda").model
    else:
        with pytest.raises(tx.DeviceError, match='device="cuda"'):
            tx.run("never read", [], device="cuda")


@pytest.mark.parametrize(("version", "extra"), [(12, "gpu"), (13, "gpu-cuda13")])
def test_auto_says_why_it_passes_over_a_gpu(version, extra, monkeypatch):
    monkeypatch.setattr(devices, "_driver", lambda: version)
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match=f'has an NVIDIA GPU, but .* CuPy is not installed.* "{extra}" extra'):
        assert tx.run(ABS, np.ones(2)).device == "cpu"


def test_weights_are_copied_once_and_go_with_their_graph(device):
    text = '%w = "tosa.const"() {values = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>\n'
    graph = tx.legalize(text + "%0 = tosa.add %x, %w : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>").graph
    fresh = Device("cuda", device.xp)
    copies = []
    for _ in range(2):
        assert execute(graph, [np.ones(2, np.float32)], fresh)[0].tolist() == [2, 3]
        copies += fresh.weights.values()
    assert len(copies) == 2 and copies[0] is copies[1]
    del graph
    gc.collect()
    assert not fresh.weights and not fresh.plans


@pytest.mark.skipif(not find_spec("tensorflow"), reason="needs TensorFlow")
def test_a_second_run_of_resnet50_uploads_only_its_input_and_launches_little(driver):
    import keras
    from helpers import assert_close, normal
    from networks import calibrate

    model, x = keras.applications.ResNet50(weights=None), normal(1, 224, 224, 3)
    calibrate(model, normal(2, 224, 224, 3))
    result = tx.legalize(model)
    tx.run(result, x, "cuda")
    driver.launches.clear()
    driver.events.clear()
    [got] = tx.run(result, x, "cuda")
    print(driver.launches.total(), "launches")
    assert driver.launches.total() <= 70, driver.launches
    assert (driver.events["memcpy1"], driver.events["memcpy2"], driver.events["malloc"]) == (1, 1, 0)  # up, and down
    assert_close(got, tx.run(result, x, "cpu")[0], roundings=2**14)  # the tolerance of `compare` on an output


def test_the_timings_give_a_line_for_each_case(device, monkeypatch):
    monkeypatch.setattr(timings, "_POOLS", [((1, 4, 4, 4, 2), 2, 2)])
    monkeypatch.setattr(timings, "_CONVOLUTIONS", [((1, 4, 4, 4), 3), ((1, 4, 4, 4), 0)])
    monkeypatch.setattr(timings, "_CALLS", 1)
    monkeypatch.setattr(timings, "_SIDE", 1)
    lines = list(timings.timings(device))
    assert len(lines) == 9 and all(re.search(r": \d+\.\d+ ms, ", line) for line in lines)
