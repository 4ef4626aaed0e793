import os
import random
import sys
from contextvars import copy_context

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
random.seed(0)  # for the layers that are made when a module is imported
pytest.register_assert_rewrite("helpers", "arm")


@pytest.fixture(autouse=True)
def seeded_weights():
    """Keras draws the seeds of its initializers from here."""
    random.seed(0)


@pytest.fixture(autouse=True)
def every_emulated_kernel_ran():
    """Under an emulated GPU, a kernel that cannot be translated leaves garbage and raises nothing."""
    yield
    if driver := sys.modules.get("emulated_driver"):
        failed, driver.failed[:] = set(driver.failed), []
        assert not failed


@pytest.fixture(autouse=True)
def replayable_plans_stay_on_the_gpu(monkeypatch):
    """A replay would repeat a copy from memory that the host has since reused. The emulated GPU counts the copies."""
    if not (driver := sys.modules.get("emulated_driver")):
        return
    from tosa_explore.runtime.cuda import replay
    from tosa_explore.runtime.plan import Plan

    run = Plan.run

    def as_if_recorded(plan, inputs):
        faults, before = [], driver.events.copy()
        replay._FAULTS.set(faults)
        live = run(plan, inputs)
        assert not {"memcpy1", "memcpy2", "sync"} & set(driver.events - before)  # up, down, and a wait
        return live, faults

    def counted(plan, inputs):
        if plan.is_replayable:
            live, faults = copy_context().run(as_if_recorded, plan, inputs)
            if not any(faults):
                return live
        return run(plan, inputs)

    monkeypatch.setattr(Plan, "run", counted)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    from jupyter_lab import open_lab

    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
