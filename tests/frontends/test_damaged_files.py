"""A damaged file gives an error or findings, and never takes Python with it. `.ci/run` tries more of them."""

import os
import signal
import subprocess
import sys
import time

import arm
import pytest
import tensorflow as tf
from damaged_files import FORMATS, sweep
from helpers import MODELS, concrete

import tosa_explore as tx
from tosa_explore.mlir import binary


@pytest.mark.parametrize("name", FORMATS)
def test_seeded_damage_is_refused_or_found(name, tmp_path):
    if name in ("model.tosa", "model.mlirbc"):
        arm.tool("tosa-opt")
    outcomes = sweep(name, range(20), tmp_path)
    assert outcomes["refused"] and not outcomes["RAISED"]


@pytest.mark.parametrize("name", ["damaged.tflite", "damaged.h5"])
def test_a_file_that_crashes_its_library_is_refused(name):
    with pytest.raises(tx.InputError, match="is not a whole"):
        tx.legalize(MODELS / name)
    assert tx.legalize(MODELS / "empty_shape_signature.tflite").ok


ENDLESS = """
import os, pathlib, sys, threading, numpy
from tosa_explore.reference import process
flatbuffer = (path := pathlib.Path(sys.argv[1])).read_bytes()
process.ask("verify", path, "BUILTIN_REF")
threading.Timer(0.5, print, [process._workers[os.getpid()].pid], {"flush": True}).start()
process.ask("outputs", flatbuffer, "BUILTIN_REF", [numpy.ones(1, "float32")])
"""


def is_running(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.startswith("Z")


@pytest.mark.skipif(os.name != "posix", reason="needs ps")
def test_a_process_that_is_killed_takes_its_busy_worker_with_it(tmp_path):
    loop = concrete(lambda x: tf.while_loop(lambda x: x[0] > 0, lambda x: [x * 2], [x]), tf.ones(1).numpy())
    (tmp_path / "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([loop]).convert())
    with subprocess.Popen([sys.executable, "-c", ENDLESS, tmp_path / "m.tflite"], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        assert is_running(worker)
        parent.kill()
    deadline = time.monotonic() + 20
    while is_running(worker) and time.monotonic() < deadline:
        time.sleep(0.05)
    if is_running(worker):
        os.kill(worker, signal.SIGKILL)
        pytest.fail("The worker outlived its parent.")


@pytest.mark.skipif(os.name != "posix", reason="needs a shell script")
def test_one_of_arms_programs_that_never_ends_is_stopped(tmp_path, monkeypatch):
    (program := tmp_path / "endless").write_text("#!/bin/sh\nexec sleep 600\n")
    program.chmod(0o755)
    monkeypatch.setattr(binary, "_program", lambda *_: program)
    monkeypatch.setattr(binary, "_LEAST_SECONDS", 0.1)
    (tmp_path / "m.tosa").write_bytes(b"\x10\0\0\0TOSA" + bytes(24))
    with pytest.raises(tx.InputError, match="had not finished"):
        tx.legalize(tmp_path / "m.tosa")
