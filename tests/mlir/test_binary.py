"""TOSA flatbuffers and MLIR bytecode."""

import subprocess
import sys
from pathlib import Path

import arm
import keras
import numpy as np
import pytest
from helpers import CASES, assert_close, codes, concrete, kinds, normal

import tosa_explore as tx
from tosa_explore.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    arm.tool("tosa-translate")
    monkeypatch.chdir(tmp_path)


def interface(result):
    return [value.name for value in result.graph.inputs], list(result.graph.output_names)


def constant_text(contents, dtype):
    type_ = f"tensor<3x{dtype}>"
    const = f'"tosa.const"() <{{values = {contents} : {type_}}}> : () -> {type_}'
    return f"func.func @main() -> {type_} {{\n%0 = {const}\nreturn %0 : {type_}\n}}"


def test_a_flatbuffer_keeps_the_numbers_and_the_names():
    image, extra = keras.Input((7, 7, 2), name="zebra"), keras.Input((2, 2, 4), name='an "äpfel", \\')
    pooled = keras.layers.MaxPool2D(name="pool")(keras.layers.Conv2D(4, 3, name="conv")(image))
    model = keras.Model([image, extra], [keras.layers.Subtract(name="sub")([pooled, extra]), pooled])
    result, inputs = tx.legalize(model), [normal(1, 7, 7, 2), normal(1, 2, 2, 4)]
    again = tx.legalize(result.save("m.tosa"))
    assert interface(again) == interface(result) == (["zebra", extra.name], ["sub", "pool"])
    assert [(op.kind, op.location) for op in again.graph.ops] == [(op.kind, op.location) for op in result.graph.ops]
    assert not again.steps and not again.diagnostics

    from tosa_tools import tosa_reference_model

    by_arm, status = tosa_reference_model.run(Path("m.tosa").read_bytes(), inputs, tosa_level="EIGHTK")
    assert status == tosa_reference_model.GraphStatus.TOSA_VALID
    for ours, arms, expected in zip(tx.run("m.tosa", inputs), by_arm, model(inputs), strict=True):
        assert_close(ours, expected, roundings=18, cancelling=1)
        assert_close(np.frombuffer(arms, np.float32).reshape(ours.shape), expected, roundings=18, cancelling=1)


def test_a_layer_keeps_any_name_and_an_op_without_one_gets_none():
    type_ = "(tensor<2xf32>) -> tensor<2xf32>"
    result = tx.legalize(f'%0 = "tosa.abs"(%x) : {type_} loc("\\22ä\\22 \\\\")\n%1 = "tosa.exp"(%0) : {type_}')
    assert [op.location for op in tx.legalize(result.save("m.tosa")).graph.ops] == ['"ä" \\', ""]


def test_names_that_would_make_two_tensors_one():
    def function(x, layer_0):
        y = (x * 3 - layer_0) * x
        return {"x": y, "x_": y, "layer_1": y + 1, "same": x, "one": np.float32([1]), "too": np.float32([1])}

    result, inputs = tx.legalize(concrete(function, normal(2), normal(2))), [np.float32([1, 2]), np.float32([5, 7])]
    again = tx.legalize(result.save("m.tosa"))
    assert interface(again) == (["x", "layer_0_"], ["x__", "x_", "layer_1_", "same", "one", "too"])
    assert [each.tolist() for each in tx.run(again, inputs)] == [[-2, -2], [-2, -2], [-1, -1], [1, 2], [1], [1]]


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("f32", "[1.5, -0.0, 0x7FC00000]"),
        ("f16", "[1.5, -0.0, 0x7C00]"),
        ("bf16", "[1.5, -3.0, 1.0e30]"),
        ("f8E4M3FN", "[1.5, -3.0, 448.0]"),
        ("i1", "[true, false, true]"),
        ("i4", "[-7, 3, 1]"),
        ("i48", "[-140737488355328, 3, -1]"),
    ],
)
def test_constants_keep_their_bits(dtype, values):
    result = tx.legalize(constant_text(f"dense<{values}>", dtype))
    assert tx.run(result.save("m.tosa"), [])[0].tobytes() == tx.run(result, [])[0].tobytes()


def test_what_a_flatbuffer_cannot_hold_is_not_written():
    for source, message in [
        (CASES / "channels_change.mlir", "cannot hold the mixed graph"),
        (constant_text("dense_resource<__elided__>", "f32"), "must hold every constant"),
    ]:
        with pytest.raises(tx.ConversionError, match=message):
            tx.legalize(source).save("m.tosa", partial=True)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("name", ["m", "m.mlir", "m.mlirbc", "m.bin"])
def test_the_content_tells_the_format(name):
    result = tx.legalize(CASES / "remainder.mlir")
    for content in (result.save("m.tosa").read_bytes(), arm.validate(result.to_mlir())):
        Path(name).write_bytes(content)
        again = tx.legalize(name)
        assert (kinds(again), interface(again)) == (kinds(result), interface(result))


def test_text_that_looks_like_a_flatbuffer_is_text():
    Path("m.tosa").write_text("//  TOSA\n" + (CASES / "remainder.mlir").read_text())
    assert codes(tx.verify("m.tosa")) == ["remainder"]


def test_illegal_ops_in_bytecode_are_explained():
    unchecked = ["--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=false", "--emit-bytecode"]
    subprocess.run([arm.tool("tosa-opt"), *unchecked, CASES / "surplus_pad.mlir", "-o", "m.mlirbc"], check=True)
    assert codes(tx.verify("m.mlirbc")) == ["remainder", "remainder"]
    assert tx.legalize("m.mlirbc").ok


def test_a_file_that_is_cut_short():
    result = tx.legalize(CASES / "remainder.mlir")
    for content in (result.save("m.tosa").read_bytes(), arm.validate(result.to_mlir())):
        Path("cut").write_bytes(content[: len(content) // 2])
        with pytest.raises(tx.InputError, match=r"cut is (a TOSA flatbuffer|MLIR bytecode) that Arm's .* cannot read"):
            tx.verify("cut")


def test_the_command_line_writes_a_flatbuffer_and_reads_one_from_a_pipe():
    assert main(["legalize", str(CASES / "remainder.mlir"), "-o", "m.tosa"]) == 0
    command = [sys.executable, "-m", "tosa_explore", "legalize", "-", "-o", "m.mlir"]
    subprocess.run(command, input=Path("m.tosa").read_bytes(), check=True)
    assert kinds(tx.legalize("m.mlir")) == ["slice", "max_pool2d"]


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    result = tx.legalize(CASES / "remainder.mlir")
    written = result.save("m.tosa").read_bytes()
    Path("m.mlirbc").write_bytes(arm.validate(result.to_mlir()))
    monkeypatch.setitem(sys.modules, "tosa_tools", None)
    for call in (lambda: result.save("m.tosa"), lambda: tx.verify("m.tosa"), lambda: tx.verify("m.mlirbc")):
        with pytest.raises(tx.InputError, match="-m pip install tosa-tools"):
            call()
    assert Path("m.tosa").read_bytes() == written
