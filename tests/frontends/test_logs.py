"""Logs as people really paste them."""

import subprocess

import arm
import pytest
from helpers import CASES, codes, kinds
from texts import LOG, POOLS_3D, WHOLE, case

import tosa_explore as tx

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


def test_two_quoted_ops_of_the_same_types_are_both_checked():
    illegal = case("remainder.mlir").splitlines()[1]
    legal = case("remainder.mlir", "kernel = array<i64: 2, 2>", "kernel = array<i64: 2, 3>").splitlines()[1]
    assert codes(tx.verify(f"a: error: one\n{illegal}\nb: error: two\n{legal}\n")) == ["remainder", "unrecognised"]


def test_the_ops_in_a_tflite_logs_details_are_not_taken_for_one_chain():
    detail = PASTES["TFLite"].partition("Details:\n")[2]
    second = detail.replace("16x24x24", "8x12x12").replace("32x48x48", "16x24x24")
    assert codes(tx.verify(PASTES["TFLite"] + second)) == ["not-tosa"] * 2


def test_a_generic_module_in_a_log_is_read_as_its_functions():
    command = [arm.tool("tosa-opt"), "--mlir-print-op-generic"]
    legal = tx.legalize(case("remainder.mlir")).to_mlir()
    generic = subprocess.run(command, input=legal, capture_output=True, text=True, check=True).stdout
    verdict = tx.verify(f"error: it failed\n{generic}")
    assert codes(verdict) == ["unrecognised"] and kinds(verdict.model) == ["slice", "max_pool2d"]


def test_a_prompt_and_a_tools_chatter_are_skipped():
    text = f'$ cat m.mlir\n{WHOLE}VGF [debug]: Added module.\nSuccessfully saved vgf output to "m.vgf"\n'
    assert tx.legalize(text).to_mlir() == tx.legalize(WHOLE).to_mlir()


def test_a_log_with_no_op_is_explained_or_plainly_not_recognised():
    known = tx.verify("m.mlir:4:10: error: failed to legalize operation 'tf.Conv3DBackpropInputV2'")
    assert codes(known) == ["not-legalized"] and known.has("no-op-quoted")
    assert codes(tx.verify("error: the flux capacitor is unplugged")) == ["unrecognised"]
    assert not tx.legalize("error: the flux capacitor is unplugged").ok
    legal = tx.verify("x.mlir:1: error: no idea\n  %0 = tosa.abs %1 : (tensor<2xf32>) -> tensor<2xf32>\n")
    assert codes(legal) == ["unrecognised"]
