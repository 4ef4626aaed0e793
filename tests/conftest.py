import os
import random
import sys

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


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    from jupyter_lab import open_lab

    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
