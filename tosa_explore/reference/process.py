"""LiteRT and HDF5 abort the process on input that they do not expect, so they meet it in a process of their own."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

_WORKER = Path(__file__).with_name("worker.py")
_turn = threading.Lock()
_workers: dict[int, subprocess.Popen[bytes]] = {}
"""By the id of the process that started them, because a fork must not share its parent's."""


def _worker() -> Any:
    worker = _workers.get(os.getpid())
    if worker is None or worker.poll() is not None:
        _stop()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        pipe, command = subprocess.PIPE, [sys.executable, "-P", str(_WORKER)]
        worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
        _workers[os.getpid()] = worker
    return worker


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        with suppress(BrokenPipeError), worker:
            worker.kill()


def ask(task: str, *arguments: object) -> Any:
    """The result of a function of `worker.py`. Raises RuntimeError if the library refuses or crashes."""
    with _turn:
        worker = _worker()
        try:
            pickle.dump((task, arguments), worker.stdin, pickle.HIGHEST_PROTOCOL)
            worker.stdin.flush()
            result, error = pickle.load(worker.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            _stop()
            raise RuntimeError("it crashed") from None
        except BaseException:  # an interrupt, after which an answer would be left in the pipe
            _stop()
            raise
    if error is not None:
        raise RuntimeError(error)
    return result
