import os
import sys
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path.insert(0, str(Path(__file__).parents[1] / "notebooks"))
pytest.register_assert_rewrite("helpers", "arm")


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    from jupyter_lab import open_lab

    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
