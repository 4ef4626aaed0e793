"""The pooling kernel: compiled by NVRTC, run on the host from the same source, and run on the GPU if there is one.

Nothing here imports TensorFlow, so it runs on a machine that has only NumPy, CuPy and pytest.
"""

import gc
import re
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest
from host_cuda import HostCuPy
from needs import need

import tosa_explore as tx
from tosa_explore.geometry import Axis
from tosa_explore.runtime import Device, convolutions, cuda, execute, feeds, gpu_check, pick_device
from tosa_explore.runtime.elements import narrow, storage, widen
from tosa_explore.runtime.kernels import KERNELS
from tosa_explore.runtime.pools import Pool, pool_on_cpu

DTYPES = ["f32", "f16", "bf16", "i8", "i16"]
MODES = {"max": {}, "max ignoring NaN": {"ignore_nan": True}, "avg": {}}
HAS_GPU = pick_device("auto").name == "cuda"


@pytest.fixture(scope="module", params=["host", "gpu"])
def device(request, tmp_path_factory):
    need(find_spec("cupy"), "CuPy")
    if request.param == "host":
        return Device("cuda", HostCuPy(tmp_path_factory.mktemp("kernels")), "host stand-in")
    if not HAS_GPU:
        pytest.skip("needs an NVIDIA GPU; the same kernel ran on the host")
    return pick_device("cuda")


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
    flat = device.xp.asarray(np.concatenate([data.ravel()[:offset], data.ravel()]))
    got = device.xp.asnumpy(cuda.pool_on_gpu(device.xp, pool, flat[offset:].reshape(data.shape)))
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


def test_tensors_past_two_billion_elements_get_wide_indices(device, monkeypatch):
    assert (
        "unsigned long long"
        in cuda.plan(Pool("max", (Axis(50_000, 2, 2),) * 2, "i8"), (1, 50_000, 50_000, 1), 0).kernel
    )
    monkeypatch.setattr(cuda, "NARROW_INDEX", 0)
    data = random_data(np.random.default_rng(0), (2, 5, 6, 3), "i8", False)
    assert_matches_cpu(device, Pool("avg", (Axis(5, 3, 2, 1, 1, 1), Axis(6, 2, 2)), "i8"), data)


def test_the_kernel_check_passes(device):
    outcomes = dict(gpu_check.checks(device))
    assert len(outcomes) == 34 and all(outcomes.values()), outcomes


@pytest.mark.parametrize("channels", [1, 4, 6])
def test_convolution_kernels_match_numpy(device, channels, monkeypatch):
    monkeypatch.setitem(convolutions._PATCH_BYTES, "gpu", 1)  # several blocks of patches
    rng, axes = np.random.default_rng(channels), (Axis(23, 3, 1, 2, 3, 0), Axis(31, 2, 2, 3, 0, 4))
    data = rng.integers(-9, 10, (2, 23, 31, channels)).astype(np.float32)
    for convolve, shape in (
        (convolutions.convolve, (3, 3, 2, channels)),
        (convolutions.convolve_depthwise, (3, 2, channels, 1)),
    ):
        weight = rng.integers(-9, 10, shape).astype(np.float32)
        got = convolve(device.xp, device.xp.asarray(data), device.xp.asarray(weight), axes)
        np.testing.assert_array_equal(device.xp.asnumpy(got), convolve(np, data, weight, axes))


def test_nvrtc_compiles_every_variant_with_no_spills_and_with_wide_loads():
    need(find_spec("cupy"), "CuPy")
    from cupy_backends.cuda.libs import nvrtc

    kernels = {
        cuda.plan(
            Pool(mode[:3], (Axis(size, kernel),) * rank, dtype, **options), (1, *[size] * rank, channels), 0
        ).kernel
        for dtype in DTYPES
        for mode, options in MODES.items()
        for rank, size, kernel, channels in ((2, 8, 2, 16), (3, 8, 3, 16), (2, 8, 2, 1), (2, 50_000, 7, 3))
    } | {f"{name}<{lanes}>" for name in ("gather_patches", "depthwise") for lanes in (1, 2, 4)}
    program = nvrtc.createProgram(cuda.SOURCE, "kernels.cu", (), ())
    for kernel in kernels:
        nvrtc.addNameExpression(program, kernel)
    try:
        nvrtc.compileProgram(program, [*cuda.OPTIONS, "--gpu-architecture=sm_90", "--ptxas-options=-v"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert re.findall(r"(\d+) bytes spill stores", nvrtc.getProgramLog(program)) == ["0"] * len(kernels) == ["0"] * 66
    entries = {entry.partition("(")[0]: entry for entry in nvrtc.getPTX(program).decode().split(".entry ")}
    for kernel in kernels:
        if re.match(r"pool<(F32, \w+, 4|B?F16, \w+, 8|I16, \w+, 8|I8, \w+, 16),|\w+<4>", kernel):
            loads = set(re.findall(r"ld\.global\.nc\.(\S+)", entries[nvrtc.getLoweredName(program, kernel)]))
            assert loads and all(re.fullmatch(r"v4\.\w32|v2\.\w64", load) for load in loads), (kernel, loads)


def test_running_out_of_memory_says_what_to_do(monkeypatch):
    def exhausted(*operands):
        raise MemoryError

    monkeypatch.setitem(KERNELS, "abs", exhausted)
    graph = tx.legalize("%0 = tosa.abs %x : (tensor<2xf32>) -> tensor<2xf32>").graph
    with pytest.raises(tx.DeviceError, match='Use a smaller input, or device="cpu"'):
        execute(graph, [np.ones(2, np.float32)], Device("cuda", np))


@pytest.mark.skipif(not find_spec("tensorflow"), reason="needs TensorFlow")
def test_a_whole_network_runs_through_the_gpu_code_path(device, monkeypatch):
    import voxelmorph

    from tosa_explore.comparison import compare

    result = tx.legalize(voxelmorph.build(16))
    check = compare(result, [None, None], device)
    assert check.ok and check.device == "cuda" and len(check.layers) > 40

    launched, launch = Counter(), cuda._run

    def counted(cupy, plan, *arrays):
        launched[plan.kernel.partition("<")[0]] += 1
        return launch(cupy, plan, *arrays)

    monkeypatch.setattr(cuda, "_run", counted)
    execute(result.graph, feeds(result.graph.inputs, [None, None], seed=0), device)
    kinds = Counter(op.kind for op in result.graph.ops)
    assert kinds["max_pool2d"] == 8 and launched == {"pool": 8, "gather_patches": kinds["conv3d"]}


def test_auto_names_the_device_that_it_took_and_cuda_never_falls_back():
    with pytest.raises(tx.InputError, match="'gpu'"):
        pick_device("gpu")
    if HAS_GPU:
        assert pick_device("cuda").model
    else:
        assert pick_device("auto").xp is np
        with pytest.raises(tx.DeviceError, match='device="cuda"'):
            tx.run("never read", [], device="cuda")


def test_weights_are_copied_once_and_go_with_their_graph(device):
    text = '%w = "tosa.const"() {values = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>\n'
    graph = tx.legalize(text + "%0 = tosa.add %x, %w : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>").graph
    device.weights.clear()
    copies = []
    for _ in range(2):
        assert execute(graph, [np.ones(2, np.float32)], device)[0].tolist() == [2, 3]
        copies += device.weights.values()
    assert len(copies) == 2 and copies[0] is copies[1]
    del graph
    gc.collect()
    assert not device.weights


def test_the_timings_give_a_line_for_each_case(device, monkeypatch):
    monkeypatch.setattr(gpu_check, "_POOLS", [((1, 4, 4, 4, 2), 2, 2)])
    monkeypatch.setattr(gpu_check, "_CONVOLUTIONS", [((1, 4, 4, 4), 3), ((1, 4, 4, 4), 0)])
    monkeypatch.setattr(gpu_check, "_CALLS", 1)
    lines = list(gpu_check.timings(device))
    assert len(lines) == 8 and all(re.search(r": \d+\.\d+ ms, ", line) for line in lines)
