"""The `old-spelling` note is there just when today's tosa-opt refuses a legal op as it is written."""

import arm
from tosa_texts import spelled_out

import tosa_explore as tx

F = "<1x2x2x1xf32>"
WINDOW = "kernel = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>"
UNARY = [
    f'"tosa.max_pool2d"(%x) <{{{WINDOW}}}>',
    f'"tosa.max_pool2d"(%x)\n\n  {{{WINDOW}}}',
    f"tosa.max_pool2d %x {{{WINDOW}}}",
    f'"tosa.max_pool2d"(%x) {{{WINDOW.replace("i64", "i32", 1)}}}',
    '"tosa.max_pool2d"(%x) {kernel = array<i64: 1, 1>,\n pad = array<i64: 0, 0, 0, 0>,\n stride=[1, 1]}',
    "tosa.max_pool2d %x kernel([1, 1]) stride([1, 1]) pad([0, 0, 0, 0])",
    "tosa.abs %x",
    'tosa.abs %x {note = "kernel = [2, 2]"}',
    '"tosa.reverse"(%x) {axis = 1 : i32}',
    '"tosa.reverse"(%x) {axis = 1 : i64}',
    '"tosa.reverse"(%x) {axis = 1}',
    "tosa.reverse %x {axis = 1 : i32}",
    "tosa.reverse %x axis(1)",
    '"tosa.transpose"(%x) {perms = array<i32: 0, 1, 2, 3>}',
    '"tosa.transpose"(%x) {perms = array<i64: 0, 1, 2, 3>}',
    '"tosa.transpose"(%x) {perms = [0, 1, 2, 3]}',
    '"tosa.reduce_max"(%x) {axis = 0 : i32, nan_mode = #tosa.nan_mode<IGNORE>}',
    '"tosa.reduce_max"(%x) {axis = 0 : i32, nan_mode = "IGNORE"}',
    '"tosa.reduce_max"(%x) {axis = 0 : i32, nan_mode = IGNORE}',
    "tosa.clamp %x {min_val = 0.0 : f32, max_val = 1.0 : f32}",
    "tosa.clamp %x min_val(0.0 : f32) max_val(1.0 : f32)",
]
ONES = f"dense<1.0> : {F}"
OPS = [
    *(f"{op} : ({F}) -> {F}" for op in UNARY),
    f"tosa.abs %x : {F}",
    f'"tosa.const"() {{values = {ONES}}} : () -> {F}',
    f'"tosa.const"()\n{{value = {ONES}}} : () -> {F}',
    f"tosa.const {{values = {ONES}}} : () -> {F}",
    f"tosa.const values({ONES}) : () -> {F}",
]


def test_the_note_agrees_with_tosa_opt_and_legalize_mends_it():
    texts = [spelled_out(f"func.func @main(%x: {F}) -> {F} {{\n%0 = {op}\nreturn %0 : {F}\n}}\n") for op in OPS]
    texts.append(texts[0].replace("func.func", "func"))
    verdicts, objections = [tx.verify(text) for text in texts], arm.objections(texts, [])
    assert all(verdict.ok for verdict in verdicts) and 10 <= objections.count(None) <= len(texts) - 10
    noted = [bool(verdict.count_of("old-spelling")) for verdict in verdicts]
    assert [text for text, ours, theirs in zip(texts, noted, objections) if ours != bool(theirs)] == []
    results = [tx.legalize(text) for text in texts]
    assert not any(result.diagnostics for result in results)
    assert not any(arm.objections([result.to_mlir() for result in results], []))
