"""The runtime's threads, and its hold on those of the BLAS library."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

from tosa_explore.runtime import threads


@pytest.fixture
def blas_threads():
    """Gives a function that counts them. There are two at first."""
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")
    if not libraries.info() or any(each.get("threading_layer") != "pthreads" for each in libraries.info()):
        pytest.skip("this BLAS library has no limit for the whole process")
    limit = libraries.limit(limits=2)
    with libraries.limit():  # so that other threads may change it
        pass
    yield lambda: min(each["num_threads"] for each in libraries.info())
    with limit:  # which restores the number, and lets go again
        pass


def test_a_second_thread_keeps_products_serial_too(blas_threads):
    def count():
        with threads.serial_blas:
            return blas_threads()

    with ThreadPoolExecutor(1) as other:
        assert [count(), other.submit(count).result(), count(), blas_threads()] == [1, 1, 1, 2]


def test_the_last_thread_to_leave_lifts_the_limit(blas_threads):
    with ThreadPoolExecutor(1) as other:
        with threads.serial_blas:
            other.submit(threads.serial_blas.__enter__).result()
        held = blas_threads()
        other.submit(threads.serial_blas.__exit__).result()
        assert (held, blas_threads()) == (1, 2)


def test_libraries_are_sought_once_even_if_there_are_none(monkeypatch):
    searches, select = [], threadpoolctl.ThreadpoolController.select

    def find_none(controller, **wanted):
        searches.append(wanted)
        return select(controller, user_api="none")

    monkeypatch.setattr(threadpoolctl.ThreadpoolController, "select", find_none)
    serial = type(threads.serial_blas)()
    with serial, serial:
        assert len(searches) == 1


def test_work_can_be_done_after_the_main_thread_has_ended():
    script = """
import atexit
from tosa_explore.runtime import threads
threads.CORES = 2
atexit.register(lambda: print(threads.in_parallel(abs, [-1, -2])))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[1, 2]\n"
