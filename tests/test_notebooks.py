import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from needs import need
from notebook_runner import WIDGET, execute

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_is_stored_small_with_its_stills(path):
    stored = path.read_text()
    assert WIDGET not in stored and "site-packages" not in stored and "/tmp/" not in stored and len(stored) < 400_000
    assert any(cell.get("outputs") for cell in json.loads(stored)["cells"])
    if "tosa_converter_for_tflite" in stored:
        need(find_spec("tosa_converter_for_tflite"), "tosa-converter-for-tflite")
    shown = json.dumps(execute(path))
    assert WIDGET in shown
    if "Predict" in stored:
        assert "image/png" in stored and stored.count("**Predict.**") == shown.count("<details>")
    if "another_converter" in path.name:
        assert "Cause: rounding." in shown and "agrees with the TFLite interpreter in 3 layers" in shown
    if "ruined" in path.name:
        right = {name: int(share) for name, share in re.findall(r"With (\w+)\.tflite, (\d+)% are right", shown)}
        assert max(right["ruined"], right["dim"]) < 60 and min(right["partly_float"], right["mended"]) > 95
        assert "added by join. Cause: shared scale." in shown and "Cause: clipped." in shown
    if "voxelmorph" in path.name:
        for story in ("did not convert: 1 blocker", "converts to legal TOSA 1.0", "agrees with TensorFlow"):
            assert story in shown
