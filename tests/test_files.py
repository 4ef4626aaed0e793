"""No call loses a file of the user's."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import arm
import nbformat
import numpy as np
import pytest
from helpers import CASES, concrete, normal

import tosa_explore as tx
from tosa_explore.debugging import repaired_text

BROKEN = (CASES / "remainder.mlir").read_text()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(BROKEN)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(call, message, folder):
    before = contents(folder)
    with pytest.raises(tx.InputError, match=message):
        call()
    assert contents(folder) == before


SAVERS = {
    "result": lambda: tx.legalize("m.mlir"),
    "result of a verdict": lambda: tx.legalize(tx.verify("m.mlir")),
    "result of a comparison": lambda: tx.legalize(tx.compare("m.mlir")),
    "case": lambda: tx.shrink("m.mlir"),
    "case of a verdict": lambda: tx.shrink(tx.verify("m.mlir")),
    "case of a finding": lambda: tx.shrink(tx.verify("m.mlir").diagnostics[0]),
    "case of a blocker": lambda: tx.shrink(tx.verify(tx.legalize("m.mlir", target=tx.Target("pro_int")))),
}


@pytest.mark.parametrize("name", SAVERS)
def test_the_source_is_never_replaced_by_any_name_or_from_any_folder(name, folder):
    saver = SAVERS[name]()
    (folder / "link.mlir").symlink_to("m.mlir")
    os.link(folder / "m.mlir", folder / "twin.mlir")
    for path in ("m.mlir", "link.mlir", "twin.mlir"):
        assert_refused(lambda: saver.save(path), "is the model that was read", folder)  # noqa: B023
    (folder / "other").mkdir()
    os.chdir(folder / "other")
    assert_refused(lambda: saver.save("../m.mlir"), "is the model that was read", folder)
    assert "func.func @main" in saver.save("m.mlir").read_text()


@pytest.mark.parametrize("name", ["b.keras", "b.tflite", "b.ipynb", "b.npz"])
def test_mlir_is_written_only_where_the_suffix_says_so(name, folder):
    (folder / name).write_text("mine")
    for saver in (tx.legalize(BROKEN), tx.shrink(BROKEN)):
        assert_refused(lambda: saver.save(name), r"is written as one of \.mlir", folder)  # noqa: B023


def test_a_flatbuffer_replaces_only_a_flatbuffer_that_was_not_read(folder):
    arm.tool("tosa-translate")
    result, other = tx.legalize(BROKEN), tx.legalize(CASES / "surplus_pad.mlir")
    (folder / "text.tosa").write_text(BROKEN)
    (folder / "link.tosa").symlink_to("m.mlir")
    assert_refused(lambda: result.save("text.tosa"), "other than a TOSA flatbuffer", folder)
    assert_refused(lambda: result.save("link.tosa"), "of another format", folder)
    assert_refused(lambda: tx.shrink(BROKEN).save("case.tosa"), r"MLIR is written as one of \.mlir", folder)

    other.save("m.tosa")
    assert tx.legalize(result.save("m.tosa")).graph.ops[-1].kind == "max_pool2d"
    assert_refused(lambda: tx.legalize("m.tosa").save("m.tosa"), "is the model that was read", folder)
    before = contents(folder)
    with pytest.raises(tx.ConversionError, match="is not legal TOSA"):
        tx.legalize(CASES / "channels_change.mlir").save("m.tosa", partial=True)
    assert contents(folder) == before


def test_a_name_that_gives_no_format_replaces_only_mlir(folder):
    result = tx.legalize(BROKEN)
    for name in ("requirements.txt", ".gitignore", "k.keras"):
        (folder / name).write_text("mine")
    (folder / "link.mlir").symlink_to("k.keras")
    for name in ("requirements.txt", ".gitignore", "link.mlir"):
        assert_refused(lambda: result.save(name), "other than MLIR|of another format", folder)  # noqa: B023
    for _ in range(2):
        assert result.save("out").read_text() == result.to_mlir()


def test_files_that_the_shell_redirects_are_kept(folder):
    command = [sys.executable, "-m", "tosa_explore", "legalize", "-", "-o"]
    (folder / "log").write_text("earlier\n")
    for output, status in (("m.mlir", 2), ("/dev/stdout", 0)):
        with open("m.mlir") as source, open("log", "a") as log:
            assert subprocess.run([*command, output], stdin=source, stdout=log).returncode == status
    assert (folder / "m.mlir").read_text() == BROKEN
    assert (folder / "log").read_text().startswith("earlier\nmodule {")


def test_a_read_only_file_stays(folder):
    (folder / "m.mlir").chmod(0o444)
    assert_refused(lambda: tx.legalize(BROKEN).save("m.mlir"), "read-only", folder)


def test_a_case_replaces_its_own_inputs_but_not_the_users(folder):
    case, other = tx.shrink(BROKEN), tx.shrink(CASES / "surplus_pad.mlir")
    other.save("bug.mlir")
    case.save("bug.mlir")
    np.testing.assert_array_equal(np.load("bug.npz")["input_0"], case.inputs["input_0"])
    assert zipfile.ZipFile("bug.npz").testzip() is None
    np.savez("bug.npz", input_0=[1, 2])
    assert_refused(lambda: other.save("bug.mlir"), "needs bug.npz beside it", folder)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("analysis.ipynb", nbformat.writes(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1")]))),
        ("analysis.ipynb", "not JSON"),
        ("index.html", "<html>mine</html>"),
        ("config.json", '{"format": 1}'),
        ("list.json", "[1]"),
    ],
    ids=range(5),
)
def test_a_report_replaces_only_a_report(name, content, folder):
    (folder / name).write_text(content)
    assert_refused(lambda: tx.report(BROKEN, name), "is not one of tosa_explore's reports", folder)
    (folder / name).unlink()
    for seed in (1, 2):
        tx.report(BROKEN, name, seed=seed)


def edit_notebook(path, change):
    notebook = nbformat.read(path, as_version=4)
    change(notebook)
    nbformat.write(notebook, path)


def test_a_notebook_report_and_its_companions_are_replaced_until_the_user_edits_them(folder):
    def report(factor):
        tx.report(concrete(lambda x: x * factor, normal(2)), "r.ipynb", inputs=[normal(2) * factor])

    report(2)
    edit_notebook("r.ipynb", lambda notebook: notebook.cells[1].update(outputs=[], execution_count=9))
    report(3)
    source = folder / "r.source.mlir"
    assert tx.run(source, [[1, 2]])[0].tolist() == [3, 6]
    source.write_text(source.read_text().replace("3.0", "4.0"))
    assert_refused(lambda: report(5), "needs r.source.mlir beside it", folder)
    source.unlink()
    edit_notebook("r.ipynb", lambda notebook: notebook.cells.insert(2, nbformat.v4.new_markdown_cell("My notes")))
    assert_refused(lambda: report(5), "has been edited", folder)


def test_files_that_792cc4e_wrote_can_be_written_again(folder):
    shutil.copytree(CASES.parent / "stored", folder, dirs_exist_ok=True)
    stored = json.loads((folder / "r.json").read_text())
    tx.shrink(BROKEN).save("bug.mlir")
    for name in ("r.ipynb", "r.json"):
        tx.report(concrete(lambda x: x * 3, normal(2)), name, inputs=[normal(2)])
    assert json.loads((folder / "r.json").read_text()).keys() == stored.keys()


def test_the_repair_keeps_every_function_and_its_name():
    def repaired(text):
        verdict = tx.verify(text)
        return repaired_text(verdict.model, verdict.target)

    second = (CASES / "surplus_pad.mlir").read_text().replace("@stem", '@"stem 2"')
    text = repaired(BROKEN.replace("@main", "@pool") + second)
    arm.validate(text)
    for name, kind in (("pool", "max_pool2d"), ("stem 2", "conv2d")):
        assert tx.legalize(text, function=name).graph.ops[-1].kind == kind
    assert repaired(f"{BROKEN}// -----\n{BROKEN}").count("@main") == 2
    with pytest.raises(tx.ConversionError, match="The function bad cannot be repaired"):
        repaired(BROKEN + (CASES / "channels_change.mlir").read_text().replace("@main", "@bad"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("job", "#!/bin/sh\nmodule load cuda\npython train.py\n"),
        ("Makefile", "all:\n\tmodule load gcc\nmodule:\n\ttouch x\n"),
        ("notes.txt", "Try this:\n%0 = tosa.abs %x : (tensor<2xf32>) -> tensor<2xf32>\nfunc.func is needed too\n"),
        ("notes.txt", "func.func @main(%x: tensor<2xf32>) {\n  ask why this fails\n  return\n}\n"),
        ("notes.txt", "// only my comments\n"),
        ("notes.txt", "module load cuda\nmodule {\n}\n"),
        ("job", "module load cuda\n{\n}\n"),
        ("notes.txt", "module load cuda\nfunc.func @main() {\n  return\n}\n"),
    ],
)
def test_a_file_that_only_mentions_mlir_is_kept(name, content, tmp_path):
    (path := tmp_path / name).write_text(content)
    result = tx.legalize("%0 = tosa.abs %x : (tensor<2xf32>) -> tensor<2xf32>")
    with pytest.raises(tx.InputError, match="something other than MLIR"):
        result.save(path)
    assert path.read_text() == content
    path.unlink()
    assert result.save(path) == result.save(path)
