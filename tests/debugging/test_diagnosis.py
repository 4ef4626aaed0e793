"""The reported kinds of failure, pasted logs, and shrinking."""

import io
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import arm
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import CASES, codes, concrete, kinds, normal
from test_verdicts import llvm_objection

import tosa_explore as tx
from tosa_explore import frontends, legalizer
from tosa_explore.cli import main
from tosa_explore.legalizer.rule import rule


def case(name, *changes):
    text = (CASES / name).read_text()
    for old, new in zip(changes[::2], changes[1::2]):
        assert old in text
        text = text.replace(old, new)
    return text


POOLS_3D = ["reshape", "max_pool2d", "reshape", "max_pool2d", "reshape"]
REPAIRED = [
    (case("unregistered_dialect.log"), ["not-tosa"], POOLS_3D, "1x16x24x24x16xf32"),
    (
        case("unregistered_dialect.log", "MaxPool", "AvgPool"),
        ["not-tosa"],
        [k.replace("max", "avg") for k in POOLS_3D],
        "1x16x24x24x16xf32",
    ),
    (case("dynamic_batch.log"), ["dynamic-shape"], ["sub"], "1x112x112x64xf32"),
    (
        case("half_converted.mlir"),
        ["outdated", "outdated", "not-tosa"],
        ["conv3d", "clamp", *POOLS_3D[:3], "slice", *POOLS_3D[3:]],
        "1x4x4x4x4xf32",
    ),
    (case("remainder.mlir"), ["remainder"], ["slice", "max_pool2d"], "1x30x29x5xf32"),
    (case("remainder.mlir", "<1x", "<?x"), ["dynamic-shape", "remainder"], ["slice", "max_pool2d"], "1x30x29x5xf32"),
    (
        case("remainder.mlir", "0, 0, 0, 0", "2, 0, 0, 0", "x30x", "x31x"),
        ["pad-too-large", "remainder"],
        ["pad", "slice", "max_pool2d"],
        "1x31x29x5xf32",
    ),
    (case("surplus_pad.mlir"), ["remainder"] * 2, ["conv2d"], "1x112x112x8xf32"),
    (case("no_acc_type.mlir"), ["outdated"], ["avg_pool2d"], "1x1x1x256xi8"),
    (
        case("no_acc_type.mlir", "3x3x", "4x4x", "input_zp = 0", "input_zp = 9"),
        ["outdated", "remainder", "remainder"],
        ["slice", "avg_pool2d"],
        "1x1x1x256xi8",
    ),
    (case("deep_crop.mlir"), ["crop-too-deep"], ["transpose_conv2d", "slice"], "1x9x4x5xf32"),
    (
        case("deep_crop.mlir", "0, 0, -3, -2", "-1, -4, 0, 0", "1x9x4x5", "1x4x9x5"),
        ["crop-too-deep"],
        ["transpose_conv2d", "slice"],
        "1x4x9x5xf32",
    ),
]


@pytest.mark.parametrize(("text", "found", "ops", "result_type"), REPAIRED, ids=[" ".join(row[1]) for row in REPAIRED])
def test_each_kind_of_failure_is_named_and_repaired(text, found, ops, result_type):
    verdict, result = tx.verify(text), tx.legalize(text)
    assert codes(verdict) == found and all(each.line for each in verdict.diagnostics) and verdict.diagnostics[0].repair
    assert (kinds(result), str(result.graph.outputs[0].type)) == (ops, result_type)
    arm.validate(result.to_mlir())
    assert codes(tx.compare(result)) == (["nothing-to-compare"] if found == ["dynamic-shape"] else [])


def test_the_repairs_have_the_listed_numbers():
    assert tx.legalize(CASES / "remainder.mlir").graph.ops[0].output.shape == (1, 60, 58, 5)
    assert tx.legalize(CASES / "surplus_pad.mlir").graph.ops[0].attrs["pad"] == (3, 2, 3, 2)
    [pool] = tx.legalize(CASES / "no_acc_type.mlir").graph.ops
    assert pool.attrs["acc_type"] == "i32" and [value.data.tolist() for value in pool.inputs[1:]] == [[0], [0]]
    assert "'arg0' is ?x112x112x64xf32" in tx.verify(CASES / "dynamic_batch.log").diagnostics[0].message


def test_a_pad_past_the_level_moves_into_its_own_op():
    text = case("surplus_pad.mlir", "[3, 3, 3, 3]", "[9003, 2, 3, 2]", "1x112x112", "1x4612x112")
    assert codes(tx.verify(text)) == ["level"] and tx.verify(text, target=tx.Target(level="none")).ok
    assert kinds(tx.legalize(text)) == ["pad", "conv2d"] and tx.compare(text).ok


def lone(kind, attrs, *types):
    *operands, result = (f"tensor<{type_}>" for type_ in types)
    names = ", ".join(f"%x{index}" for index in range(len(operands)))
    return f'%0 = "tf.{kind}"({names}) {{{attrs}}} : ({", ".join(operands)}) -> {result}\n'


WINDOW = 'ksize = [1, 2, 2, 1], strides = [1, 2, 2, 1], padding = "VALID"'
ZERO = '%z = "tf.Const"() {value = dense<0> : tensor<64xi32>} : () -> tensor<64xi32>\n'
DECLINED = [
    (lone("AvgPool", WINDOW, "1x4x4x1xi8", "1x2x2x1xi8"), "averages only floats"),
    (lone("Conv2DBackpropInput", WINDOW, "4xi32", "2x2x1x2xf32", "1x2x2x2xf32", "1x4x4x2xf32"), "has no groups"),
    (
        lone("Conv2DBackpropInput", WINDOW, "4xi32", "2x2x1x1xf32", "1x2x2x1xf32", "1x9x4x1xf32"),
        "comes from 4x2 cells, not 2x2",
    ),
    (lone("AvgPoolGrad", WINDOW, "4xi32", "1x2x2x1xf32", "1x9x4x1xf32"), "comes from 4x2 cells, not 2x2"),
    (lone("MaxPoolV2", 'padding = "VALID"', "1x4x4x1xf32", "4xi32", "4xi32", "1x2x2x1xf32"), "ksize is not a constant"),
    (
        lone("SpaceToDepth", 'block_size = 2, data_format = "NCHW_VECT_C"', "1x1x2x2x4xi8", "1x4x1x1x4xi8"),
        "is not supported",
    ),
    (
        ZERO + '%0 = "tf.InvertPermutation"(%z) : (tensor<64xi32>) -> tensor<64xi32>',
        "TensorFlow cannot compute it",
    ),
    (
        lone("PopulationCount", "", "2xi32", "2xui8") + '%1 = "tf.Cast"(%0) : (tensor<2xui8>) -> tensor<2xf32>',
        "did not convert",
    ),
]


@pytest.mark.parametrize(("text", "reason"), DECLINED, ids=[reason for _, reason in DECLINED])
def test_refusals_that_only_text_can_provoke(text, reason):
    assert reason in tx.legalize(text).blockers[-1].message


@pytest.mark.parametrize(
    ("text", "code", "advice"),
    [
        (case("channels_change.mlir"), "dimension-mismatch", "decide which"),
        (case("window_too_large.mlir"), "window-too-large", "larger input"),
        (
            case("no_acc_type.mlir", "pad = [0, 0,", "pad = [4, 0,", "1x1x1x", "1x3x1x"),
            "pad-too-large",
            "meant to count as zeros",
        ),
    ],
)
def test_what_is_uncertain_is_left_to_the_user(text, code, advice):
    [finding] = (each for each in tx.verify(text).diagnostics if each.code == code)
    assert advice in finding.repair and codes(tx.legalize(text)) == [code]


LOG = case("unregistered_dialect.log")
PASTES = {
    "colour": LOG.replace("error:", "\x1b[0;1;31merror:\x1b[0m").replace("    %8", "\x1b[1m    %8"),
    "fence and CRLF": f"It fails:\n```\n{LOG}```\nAny idea?".replace("\n", "\r\n"),
    "quoted mail": "".join(f"> {line}\n" for line in LOG.splitlines()),
    "traceback": f'Traceback (most recent call last):\n  File "c.py", line 3, in <module>\n    x = f("%d" % n)\nConverterError: {LOG}',
    "quoted twice": LOG + "net.mlir:2:24: note: see current operation: " + LOG.splitlines()[1].replace("%7", "%arg0"),
    "TFLite": "error: 'tf.MaxPool3D' op is neither a custom op nor a flex op\nDetails:\n\ttf.MaxPool3D(tensor<1x32x48x48x16xf32>) -> "
    '(tensor<1x16x24x24x16xf32>) : {data_format = "NDHWC", device = "", ksize = [1, 2, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 2, 1]}\n',
}


@pytest.mark.parametrize("name", PASTES)
def test_a_log_reads_the_same_however_it_was_pasted(name):
    assert codes(tx.verify(PASTES[name])) == ["not-tosa"]
    assert kinds(tx.legalize(PASTES[name])) == POOLS_3D


@pytest.mark.parametrize("name", ["remainder.mlir", "surplus_pad.mlir", "deep_crop.mlir"])
def test_tosa_opts_own_log_leads_to_the_same_finding(name):
    text = (CASES / name).read_text()
    generic = tx.shrink(text).to_mlir()
    log = arm.tosa_opt(generic).stderr.decode()
    assert "error" in log and codes(tx.verify(log))[:1] == codes(tx.verify(text))[:1] and tx.legalize(log).ok


WHOLE = case("half_converted.mlir")
DAMAGED = {
    "a stray brace": (WHOLE.replace("%2 {max", "%2 {{max"), 6),
    "cut within a line": (WHOLE[: WHOLE.index("ksize")], 7),
    "cut between lines": (WHOLE[: WHOLE.index("    %4 =")], 7),
    "shortened weights": (WHOLE.replace("dense<1.000000e+00>", 'dense<"0x0000803F...">'), 4),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_function_in_a_log_is_never_converted_as_if_it_were_whole(name):
    text, line = DAMAGED[name]
    [blocker] = tx.legalize(f"error: it failed\n{text}").blockers
    assert (blocker.code, blocker.line) == ("unreadable", line + 1)
    assert codes(tx.verify(f"error: it failed\n{text}")).count("unreadable") == 1


UNARY = ["abs", "exp", "tanh"]
PREFIXES = {
    "CI": "2026-03-04T05:06:{:02}.1234567Z ",
    "pytest": "E   ",
    "pytest in CI": "2026-03-04T05:06:{:02}.1234567Z E   ",
    "docker": "#12 {}.31 ",
    "logger": "ERROR:root:[worker {}] ",
    "make": "[{:3}%] ",
    "cargo": "warning: model@0.{}: ",
    "hexadecimal ids": '{:x}f3a9 job "build" ',
    "line numbers": "{:3} | ",
}


@pytest.mark.parametrize("name", PREFIXES)
@pytest.mark.parametrize("opening", ["", "Error: it failed\n"])
def test_a_function_whose_lines_carry_a_prefix_converts_whole(name, opening):
    log = "".join(PREFIXES[name].format(at) + line for at, line in enumerate((opening + WHOLE).splitlines(True), 5))
    assert tx.legalize(log).to_mlir() == tx.legalize(WHOLE).to_mlir()


def test_a_function_with_prefixes_of_no_pattern_is_not_converted_in_part():
    log = "".join(f"{'abcdefghijklmnop'[at]}| {line}" for at, line in enumerate(WHOLE.splitlines(True)))
    assert codes(tx.legalize(f"error: it failed\n{log}")) == ["unreadable"]


@pytest.mark.parametrize("prefixes", [["[ 50%] "] * 3, ["one> ", "two| ", "three: "], ["\n12:00:01 "] * 3])
def test_prefixed_ops_with_no_function_around_them_stay_together(prefixes):
    lines = [f"%{n + 1} = tosa.{kind} %{n} : (tensor<2xf32>) -> tensor<2xf32>\n" for n, kind in enumerate(UNARY)]
    log = "error: it failed\n" + "".join(prefix + line for prefix, line in zip(prefixes, lines))
    assert kinds(tx.legalize(log)) == UNARY


def quantized_reshape(before, after):
    source, result = (f"tensor<{shape}x!quant.uniform<{codes}>>" for shape, codes in (("2x3", before), ("6", after)))
    return f"%0 = tosa.reshape %x {{new_shape = array<i64: 6>}} : ({source}) -> {result}"


def test_moving_data_cannot_change_what_its_codes_mean():
    assert tx.legalize(quantized_reshape("u8:f32, 0.25:140", "u8:f32, 2.5e-01:140")).ok
    for before, after, found in [
        ("u8:f32, 0.25:140", "i8:f32, 0.25:12", {"type-conflict", "type"}),
        ("i8:f32, 0.25:5", "i8:f32, 0.25:12", {"type-conflict"}),
        ("u8:f32, 0.25:12", "i8:f32, 0.25:12", {"type"}),
    ]:
        text = quantized_reshape(before, after)
        assert found <= set(codes(tx.legalize(text))) and not tx.compare(text).ok
    assert not tx.legalize("%0 = tosa.identity %x : (tensor<2xi64>) -> tensor<2xi32>").ok


def test_the_verifier_is_not_said_to_accept_ops_that_are_left_dynamic_or_unconverted(tmp_path):
    model = keras.Sequential([keras.Input((None, None, 3)), keras.layers.Conv2D(2, 3), keras.layers.ReLU()])
    for source in (model, case("remainder.mlir", "1x60x59", "?x?x59", "1x30x29", "?x?x29")):
        debugger = tx.debug(source)
        for _ in debugger.diagnosis.diagnostics:
            assert "verifier accepts" not in debugger.canvas.html
            debugger.on_key("ArrowDown")
        tx.report(source, tmp_path / "r.html")
        assert "✓" not in (tmp_path / "r.html").read_text().partition("<h2>Steps")[0]
    assert "verifier accepts" in tx.debug(CASES / "remainder.mlir").canvas.html


def test_a_step_that_cannot_run_is_not_said_to_disagree():
    stepper = tx.legalize(concrete(tf.math.floordiv, np.int32([1] * 50), np.int32([1] * 50))).explore()
    stepper.filters["Rule"].value = "lower_floor_division"
    stepper.run_step()  # the random divisors include 0
    assert "could not be run" in stepper.status.html and "agree" not in stepper.status.html


def test_an_argument_is_used_or_refused():
    text = case("remainder.mlir") + case("channels_change.mlir", "@main", "@second")
    verdict = tx.verify(text)
    assert codes(tx.verify(verdict, function="main")) == ["remainder"] != codes(verdict)
    for call, message in [
        (lambda: tx.verify(verdict, function="second"), "chosen when a model is read"),
        (lambda: tx.legalize(CASES / "gpu_trained.pbtxt", function="main"), "is neither"),
        (lambda: tx.legalize(text).picture(999), "There is no step 999"),
        (lambda: tx.legalize(text).picture("pool"), "There is no step 'pool'"),
    ]:
        with pytest.raises(tx.InputError, match=message):
            call()


def test_a_control_character_in_a_layers_name_leaves_pictures_whole(tmp_path):
    check = tx.compare(case("remainder.mlir", "x5xf32>\n  return", 'x5xf32> loc("a\\07b\\00")\n  return'))
    for still in (check.picture(), tx.legalize(check).picture(0)):
        drawn = ElementTree.parse(still.save(tmp_path / "p.svg"))
        assert "a\\x07b\\x00" in "".join(drawn.getroot().itertext())


def test_two_quoted_ops_of_the_same_types_are_both_checked():
    illegal = case("remainder.mlir").splitlines()[1]
    legal = illegal.replace("kernel = [2, 2]", "kernel = [2, 3]")
    assert codes(tx.verify(f"a: error: one\n{illegal}\nb: error: two\n{legal}\n")) == ["remainder"]


def test_the_ops_in_a_tflite_logs_details_are_not_taken_for_one_chain():
    detail = PASTES["TFLite"].partition("Details:\n")[2]
    second = detail.replace("16x24x24", "8x12x12").replace("32x48x48", "16x24x24")
    assert codes(tx.verify(PASTES["TFLite"] + second)) == ["not-tosa"] * 2


def test_a_prompt_and_a_tools_chatter_are_skipped():
    text = f'$ cat m.mlir\n{WHOLE}VGF [debug]: Added module.\nSuccessfully saved vgf output to "m.vgf"\n'
    assert tx.legalize(text).to_mlir() == tx.legalize(WHOLE).to_mlir()


def test_a_repair_keeps_the_names_in_the_source():
    debugger = tx.debug(WHOLE)
    debugger.on_click("f2")
    assert "- %4 = tf.MaxPool3D(%3)" in debugger.canvas.html


def test_an_earlier_result_keeps_its_target_and_shapes_and_takes_others():
    text, integers = case("remainder.mlir", "<1x", "<?x"), tx.Target("pro_int")
    assert tx.legalize(tx.verify(text, [(3, 60, 59, 5)])).graph.outputs[0].shape[0] == 3
    result = tx.legalize(text)
    assert result.ok and set(codes(tx.legalize(result, target=integers))) == {"profile"}
    assert not tx.verify(result, target=integers).ok and not tx.legalize(tx.legalize(text, target=integers)).ok
    assert tx.legalize(tx.compare(result)).steps == result.steps


def test_a_log_with_no_op_is_explained_or_plainly_not_recognised():
    known = tx.verify("m.mlir:4:10: error: failed to legalize operation 'tf.Conv3DBackpropInputV2'")
    assert codes(known) == ["not-legalized", "no-op-quoted"]
    assert codes(tx.verify("error: the flux capacitor is unplugged")) == ["unrecognised", "no-op-quoted"]
    assert not tx.legalize("error: the flux capacitor is unplugged").ok
    legal = tx.verify("x.mlir:1: error: no idea\n  %0 = tosa.abs %1 : (tensor<2xf32>) -> tensor<2xf32>\n")
    assert codes(legal) == ["unrecognised"]


def test_a_finding_shrinks_to_a_case_that_the_real_tools_reject_too(tmp_path):
    shrunk = tx.shrink(tx.verify(CASES / "remainder.mlir").diagnostics[0])
    assert shrunk.graph.inputs[0].shape == (1, 1, 3, 1)
    assert b"wholly divisible" in arm.tosa_opt(shrunk.save(tmp_path / "bug.mlir").read_text()).stderr
    assert np.load(tmp_path / "bug.npz")["input_0"].shape == (1, 1, 3, 1)
    spirv = "%0 = spirv.Tosa.MaxPool2D kernel = [3, 3], stride = [2, 2], pad = [0, 0, 0, 0], nan_mode = <Ignore>, %x : !spirv.arm.tensor<4x64x65x8xi8> -> !spirv.arm.tensor<4x31x32x8xi8>"
    assert "wholly divisible" in llvm_objection(tx.shrink(spirv).to_mlir())
    assert "ksize = [1, 1, 1, 2, 1]" in tx.shrink(LOG).to_mlir()
    assert tx.shrink(lone("MaxPool", WINDOW, "1x9x8x1xf32", "1x5x4x1xf32")).finding.code == "result-shape"
    blocked = tx.legalize(concrete(tf.math.lgamma, normal(8, 30)))
    assert '"tf.Lgamma"(%arg0) : (tensor<1x1xf32>)' in tx.shrink(blocked).to_mlir()


def test_a_mismatch_shrinks_with_its_data():
    @rule("tosa.max_pool2d")
    def pad_the_wrong_side(op, b):
        """A planted fault."""
        top, bottom, left, right = op.attrs["pad"]
        return b.like(op, op.inputs, op.output.shape, pad=(bottom, top, left, right)) if bottom > top else None

    model = keras.Sequential(
        [keras.Input((20, 24, 3)), keras.layers.Conv2D(8, 1), keras.layers.MaxPool2D(3, 2, "same")]
    )
    trace = legalizer.legalize(frontends.load(frontends.read(model)), (*legalizer.RULES, pad_the_wrong_side))
    shrunk = tx.shrink(tx.compare(tx.Result.of(trace)))
    [x] = shrunk.inputs.values()
    assert shrunk.finding.code == "mismatch" and x.size <= 4
    assert tx.compare(shrunk.to_mlir(), [x]).ok, shrunk
    with pytest.raises(tx.ConversionError, match="does not come back"):
        tx.shrink(replace(tx.compare(tx.Result.of(trace)), trace=replace(trace, rules=legalizer.RULES)))


def test_verify_on_the_command_line(tmp_path, capsys, monkeypatch):
    assert main(["verify", str(CASES / "remainder.mlir"), "--shrink", str(tmp_path / "bug.mlir")]) == 1
    assert "[remainder] line 2" in capsys.readouterr().out and (tmp_path / "bug.mlir").exists()
    fixed = str(tx.legalize(CASES / "remainder.mlir").save(tmp_path / "fixed.mlir"))
    assert main(["verify", fixed]) == 0 and main(["verify", fixed, "--profiles", "pro_int"]) == 1
    assert "needs the profile pro_fp" in capsys.readouterr().out
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LOG.encode())))
    assert main(["verify", "-"]) == 1 and "never converted" in capsys.readouterr().out


def test_text_is_verified_repaired_and_run_without_tensorflow():
    code = f"""
import sys, numpy as np, tosa_explore as tx
tx.verify({str(CASES / "unregistered_dialect.log")!r})
tx.run({str(CASES / "half_converted.mlir")!r}, np.ones((1, 9, 8, 8, 2)), "cpu")
sys.exit("tensorflow" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("path", sorted(CASES.iterdir()), ids=lambda path: path.name)
def test_the_debugger_shows_every_finding(path):
    debugger = tx.debug(path)
    for finding in debugger.diagnosis.diagnostics:
        assert debugger.finding is finding and finding.code in debugger.canvas.html
        debugger.on_key("ArrowDown")
