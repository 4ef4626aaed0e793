import json
from pathlib import Path

import pytest
from notebook_runner import WIDGET, execute

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_is_stored_small_with_its_stills(path):
    stored = path.read_text()
    assert WIDGET not in stored and "site-packages" not in stored and "/tmp/" not in stored and len(stored) < 400_000
    assert any(cell.get("outputs") for cell in json.loads(stored)["cells"])
    shown = json.dumps(execute(path))
    assert WIDGET in shown
    if "Predict" in stored:
        assert "image/png" in stored and stored.count("**Predict.**") == shown.count("<details>")
    if "voxelmorph" in path.name:
        for story in ("did not convert: 1 blocker", "converts to legal TOSA 1.0", "agrees with TensorFlow"):
            assert story in shown
