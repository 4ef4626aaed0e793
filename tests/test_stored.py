"""`stored/` holds files that the release 792cc4e wrote, and the programs in its docs. All must keep working.

`stored/bb8572b/` holds the same of that release.
"""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import codes
from notebook_runner import execute

import tosa_explore as tx

STORED = Path(__file__).parent / "stored"
SECOND = STORED / "bb8572b"
WRITTEN = {
    "api": set(),
    "architecture": set(),
    "debugging": {"repaired.mlir", "bug.mlir", "bug.npz"},
    "readme": {"report.html", "model.tosa.mlir"},
    "windows": {"same.svg"},
}


@pytest.mark.parametrize("program", sorted((STORED / "programs").glob("*.py")), ids=lambda path: path.stem)
def test_a_program_from_its_docs_runs_unchanged(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(program))
    assert {path.name for path in tmp_path.iterdir()} == WRITTEN[program.stem]


@pytest.mark.parametrize("name", ["r", "pool"])
def test_a_notebook_report_runs_beside_its_companions(name, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    stored, again = json.loads((STORED / f"{name}.ipynb").read_text()), execute(tmp_path / f"{name}.ipynb")
    for text in map(json.dumps, (stored, again)):
        assert "converts to legal TOSA 1.0" in text and "agrees with TensorFlow" in text
    for old, new in zip(stored["cells"], again["cells"], strict=True):
        had_a_still = '"image/png": "' in json.dumps(old)
        assert ('"image/png": "' in json.dumps(new)) == (had_a_still or ".explore()" in new["source"])


def assert_holds(new, old, path=""):
    """Everything in `old` is in `new`, which may have gained keys."""
    if isinstance(old, dict):
        for key in old.keys() - {"seconds", "setting"}:
            assert_holds(new[key], old[key], f"{path}.{key}")
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair, path)
    else:
        assert new == old, path


def test_a_json_report_says_what_the_same_call_says_now(tmp_path):
    stored = json.loads((STORED / "r.json").read_text())
    tx.report(
        STORED / "r.source.mlir", tmp_path / "r.json", inputs=dict(np.load(STORED / "r.inputs.npz")), device="cpu"
    )
    assert stored.pop("findings") is None  # it was made from a function, whose graph is now read from text
    assert_holds(json.loads((tmp_path / "r.json").read_text()), stored)


def test_a_shrunk_case_still_fails_and_runs_once_it_is_repaired():
    inputs = dict(np.load(STORED / "bug.npz"))
    assert codes(tx.verify(STORED / "bug.mlir")) == ["remainder"]
    assert tx.run(STORED / "bug.mlir", inputs)[0].item() == inputs["input_0"].ravel()[:2].max()


@pytest.mark.parametrize("program", sorted((SECOND / "programs").glob("*.py")), ids=lambda path: path.stem)
def test_a_program_from_the_second_releases_docs_runs_unchanged(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(program))["tx"] is tx


SAID = {
    "keras_file": "agrees with TensorFlow",
    "tflite_file": "agrees with the TFLite interpreter",
    "against": "base/inner, at its tosa.sigmoid on line 16",
    "dumped": "The dump agrees with TensorFlow",
}


@pytest.mark.parametrize("name", SAID)
def test_a_notebook_report_of_the_second_release_runs_and_says_the_same(name, tmp_path):
    shutil.copytree(SECOND, tmp_path, dirs_exist_ok=True)
    stored, again = json.loads((SECOND / f"{name}.ipynb").read_text()), execute(tmp_path / f"{name}.ipynb")
    assert SAID[name] in json.dumps(stored) and SAID[name] in json.dumps(again)
    for old, new in zip(stored["cells"], again["cells"], strict=True):
        assert '"image/png": "' in json.dumps(new) or '"image/png": "' not in json.dumps(old)


def test_the_cases_of_the_second_release_still_show_their_faults():
    assert codes(tx.verify(SECOND / "case.mlir")) == ["remainder"]
    inputs = dict(np.load(SECOND / "case.npz"))
    assert tx.run(SECOND / "case.mlir", inputs)[0].item() == inputs["input_0"].ravel()[:2].max()
    arrays = np.load(SECOND / "theirs_case.npz")
    [got] = tx.run(SECOND / "theirs_case.mlir", arrays["input_0"])
    np.testing.assert_allclose(got, arrays["got"], rtol=1e-6)
    assert np.abs(got - arrays["expected"]).max() > 0.1
