import ast
import io
import json
import subprocess
import sys
from pathlib import Path

import arm
import numpy as np
import pytest
from helpers import CASES, normal
from texts import LOG

import tosa_explore as tx
from tosa_explore.cli import main

GRAPH = str(CASES / "gpu_trained.pbtxt")


@pytest.fixture
def blocked(tmp_path):
    path = tmp_path / "blocked.pbtxt"
    path.write_text((CASES / "gpu_trained.pbtxt").read_text().replace('op: "AvgPool"', 'op: "HouseMadePool"'))
    return str(path)


def test_legalize_writes_valid_tosa(tmp_path, capsys):
    out = tmp_path / "m.mlir"
    assert main(["legalize", GRAPH, "-o", str(out), "--shape", "image=3x4x16x16", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"] == [{"name": "stem/smooth", "type": "3x4x4x4xf16"}]
    arm.validate(out.read_text())


def test_findings_exit_1_and_write_nothing_unless_asked(blocked, tmp_path, capsys):
    out = tmp_path / "m.mlir"
    assert main(["legalize", blocked, "-o", str(out)]) == 1
    assert "No rule converts tf.HouseMadePool" in capsys.readouterr().out and not out.exists()
    assert main(["legalize", blocked, "-o", str(out), "--partial"]) == 1
    assert "tf.HouseMadePool" in out.read_text()


def test_the_model_is_never_overwritten(blocked, capsys):
    assert main(["legalize", blocked, "-o", blocked, "--partial"]) == 2
    assert "is the model that was read" in capsys.readouterr().err


def test_compare_on_the_users_data(tmp_path, capsys):
    np.save(tmp_path / "x.npy", normal(2, 4, 16, 16))
    assert main(["compare", GRAPH, "--data", str(tmp_path / "x.npy"), "--device", "cpu", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["device"], facts["outputs"][0]["type"], len(facts["layers"])) == ("cpu", "2x4x4x4xf16", 2)


@pytest.mark.parametrize(
    "arguments",
    [
        ["legalize", "missing.pb"],
        ["legalize", GRAPH, "--shape", "big"],
        ["legalize", GRAPH, "--shape", "1x5x16x16"],
        ["legalize", GRAPH, "-o", "no/such/folder/m.mlir"],
        ["compare", GRAPH, "--data", "missing.npy"],
    ],
)
def test_unusable_input_exits_2_with_one_line(arguments, capsys):
    assert main(arguments) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_lab_copies_the_notebooks_and_keeps_the_users_edits(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr("jupyterlab.labapp.main", started.append)
    (tmp_path / "01_voxelmorph.ipynb").write_text("my edits")
    assert main(["lab", "--dir", str(tmp_path), "--no-browser"]) == 0
    assert started[0][-2:] == ["--LabApp.default_url=/lab/tree/01_voxelmorph.ipynb", "--no-browser"]
    assert (tmp_path / "01_voxelmorph.ipynb").read_text() == "my edits" and (tmp_path / "voxelmorph.py").exists()


def loaded_by(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


@pytest.mark.parametrize("name", [names.split()[0] for names in tx._NAMES_BY_MODULE.values()])
def test_any_name_can_be_the_first_that_is_used(name):
    assert f"tosa_explore.{tx._MODULES[name]}" in loaded_by(f"from tosa_explore import {name}")


def test_importing_loads_nothing_heavy():
    assert "numpy" not in loaded_by("import tosa_explore")
    with_every_name = loaded_by("from tosa_explore import *")
    assert "tosa_explore.legalizer" in with_every_name
    assert with_every_name.isdisjoint({"tensorflow", "cupy", "matplotlib", "ipywidgets"})


def test_editors_are_told_of_the_names_that_there_are():
    nodes = ast.walk(ast.parse(Path(tx.__file__).read_text()))
    told = {alias.name: node.module for node in nodes if getattr(node, "level", 0) for alias in node.names}
    assert told == tx._MODULES and dir(tx) == sorted(told)


def test_verify_on_the_command_line(tmp_path, capsys, monkeypatch):
    assert main(["verify", str(CASES / "remainder.mlir"), "--shrink", str(tmp_path / "bug.mlir")]) == 1
    assert "[remainder] line 2" in capsys.readouterr().out and (tmp_path / "bug.mlir").exists()
    fixed = str(tx.legalize(CASES / "remainder.mlir").save(tmp_path / "fixed.mlir"))
    assert main(["verify", fixed]) == 0 and main(["verify", fixed, "--profiles", "pro_int"]) == 1
    assert "needs the profile pro_fp" in capsys.readouterr().out
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LOG.encode())))
    assert main(["verify", "-"]) == 1 and "never converted" in capsys.readouterr().out
