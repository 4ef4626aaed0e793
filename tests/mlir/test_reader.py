"""MLIR as tools and people really write it."""

import random
import re
import subprocess

import arm
import numpy as np
import pytest
import tensorflow as tf
from helpers import CASES, assert_close, codes, kinds, normal
from old_ops import OLD
from tosa_texts import LEGAL, REPORTED, STATEFUL

import tosa_explore as tx

T = "tensor<1x4x4x2xf32>"
HALF = "tensor<1x2x2x2xf32>"
SPELLINGS = [
    '"tosa.max_pool2d"(%x) {kernel = [2, 2], pad = [0, 0, 0, 0], stride = [2 : i64, 2]}',
    '"tosa.max_pool2d"(%x) <{kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}>',
    'tosa.max_pool2d %x {kernel = array<i64: 2, 2>, nan_mode = "PROPAGATE", pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}',
    "tosa.max_pool2d %x {kernel = array<i64: 2, 2>, nan_mode = PROPAGATE,\n pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}\n",
    "tosa.max_pool2d %x kernel([2, 2]) stride([2, 2]) pad([0, 0, 0, 0]) nan_mode<PROPAGATE>",
    '"tf.MaxPool"(%x) {T = f32, _output_shapes = [#tf_type.shape<1x2x2x2>], ksize = [1, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 1]}',
]
POOLS = [f"%0 = {spelling} : ({T}) -> {HALF}" for spelling in SPELLINGS]
POOLS.append(
    "%0 = spirv.Tosa.MaxPool2D kernel = [2, 2], stride = [2, 2], pad = [0, 0, 0, 0], nan_mode = <Propagate>, %x : "
    f"!spirv.arm.{T} -> !spirv.arm.{HALF}"
)
SURROUNDINGS = [
    "OP",
    f"func @f(%x: {T}) -> {HALF} {{ OP return %0 : {HALF} }}",
    f'#a = loc("m.py":1:2)\nmodule @m attributes {{a.b}} {{\nfunc.func public @main(%x: {T} {{a.b = 1}} loc(#a)) -> ({HALF}) {{\n'
    f'OP loc(fused[#a, #b]) // a comment\nfunc.return %0 : {HALF}\n}} loc(#a)\n}}\n#b = loc(callsite("net/pool" at #a))',
    f'"builtin.module"() ({{\n"func.func"() <{{function_type = ({T}) -> {HALF}, sym_name = "main"}}> ({{\n^bb0(%x: {T}):\nOP\n'
    f'"func.return"(%0) : ({HALF}) -> ()\n}}) : () -> ()\n}}) : () -> ()',
    f"!t = {T}\nfunc.func private @inner(%x: !t) -> {HALF} {{\nOP\nreturn %0 : {HALF}\n}}\nfunc.func private @declared(i32)\n"
    f"func.func @outer(%y: !t) -> {HALF} {{\n%1 = call @inner(%y) : (!t) -> {HALF}\nreturn %1 : {HALF}\n}}",
    f"func.func @f(%x: {T}) -> {HALF} {{\n%g = tf_executor.graph {{\n%o, %c = tf_executor.island {{\nOP\n"
    f"tf_executor.yield %0 : {HALF}\n}}\ntf_executor.fetch %o, %c : {HALF}, !tf_executor.control\n}}\nreturn %g : {HALF}\n}}",
    "Here is the op:\r\n```mlir\r\nOP\r\n```\r\nWhat is wrong?",
]


@pytest.mark.parametrize("around", range(len(SURROUNDINGS)))
@pytest.mark.parametrize("pool", range(len(POOLS)))
def test_every_spelling_in_every_surrounding(pool, around):
    x = normal(1, 4, 4, 2)
    [got] = tx.run(SURROUNDINGS[around].replace("OP", POOLS[pool]), [x])
    assert_close(got, x.reshape(1, 2, 2, 2, 2, 2).max((2, 4)), 0)


def test_locations_name_the_layer():
    assert tx.legalize(SURROUNDINGS[2].replace("OP", POOLS[1])).graph.ops[0].layer == "net/pool"


@pytest.mark.parametrize(
    ("dense", "type_", "expected"),
    [
        ("dense<[[1.5, -2.0e-1], [0x7F800000, 3]]>", "2x2xf32", [[1.5, np.float32(-0.2)], [np.inf, 3]]),
        ("dense<7>", "2x1xi32", [[7], [7]]),
        ("dense<[255, -1]>", "2xi8", [-1, -1]),
        ("dense<[true, false]>", "2xi1", [True, False]),
        ('dense<"0x0000803F00000040">', "2xf32", [1, 2]),
        ('dense<"0x803F">', "3xbf16", [1, 1, 1]),
        ('dense<"0x0501">', "9xi1", [1, 0, 1, 0, 0, 0, 0, 0, 1]),
        ('dense<"0xFEFFFFFFFFFF010000000000">', "2xi48", [-2, 1]),
        ('dense<"0x0F07">', "2xi4", [-1, 7]),
        ("dense_resource<blob>", "2xi16", [1, -2]),
        ("dense<[3, 4]>", "2x!quant.uniform<i8<-127:127>:f32:0, {0.5, 0.25:3}>", [3, 4]),
    ],
)
def test_constants(dense, type_, expected):
    text = f"""
    func.func @main() -> tensor<{type_}> {{
      %0 = "tosa.const"() {{value = {dense} : tensor<{type_}>}} : () -> tensor<{type_}>
      return %0 : tensor<{type_}>
    }}
    {{-# dialect_resources: {{ builtin: {{ blob: "0x040000000100FEFF" }} }} #-}}
    """
    assert tx.run(text, [])[0].tolist() == expected


@pytest.mark.parametrize("dense", ["dense_resource<__elided__>", 'opaque<"elided_large_const", "0xDEADBEEF">'])
def test_an_elided_constant_converts_but_does_not_run(dense):
    text = f'%w = "tf.Const"() {{value = {dense} : {T}}} : () -> {T}\n%0 = "tf.AddV2"(%x, %w) : ({T}, {T}) -> {T}'
    arm.validate(tx.legalize(text).to_mlir())
    with pytest.raises(tx.ConversionError, match="elided"):
        tx.run(text, [normal(1, 4, 4, 2)])


def test_what_tensorflow_and_tosa_opt_print_reads_back():
    def function(x):
        return tf.split(tf.nn.max_pool3d(tf.nn.relu(x) + normal(20, 1, 1, 2), 2, 2, "SAME"), 2, -1)

    x = normal(1, 20, 5, 4, 2)
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec((None, 20, 5, 4, 2), name="x"))
    texts = [
        tf.mlir.experimental.convert_function(concrete, ""),
        tf.mlir.experimental.convert_function(concrete, show_debug_info=True),
        tf.mlir.experimental.convert_graph_def(concrete.graph.as_graph_def(), "", show_debug_info=True),
        tx.legalize(concrete).to_mlir(),
    ]
    for options in (
        [],
        ["--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-elementsattrs-with-hex-if-larger=2"],
    ):
        texts.append(
            subprocess.run([arm.tool("tosa-opt"), *options], input=texts[3], capture_output=True, text=True).stdout
        )
    for text in texts:
        for got, expected in zip(tx.run(text, {"x": x}), function(x), strict=True):
            assert_close(got, expected, 0)


def test_sections_and_functions_are_all_verified_and_one_is_converted():
    text = "// -----\n".join(
        (CASES / name).read_text() for name in ("remainder.mlir", "surplus_pad.mlir", "channels_change.mlir")
    )
    assert [(each.line, each.code) for each in tx.verify(text).blockers] == [
        (2, "remainder"),
        (8, "remainder"),
        (8, "remainder"),
        (13, "dimension-mismatch"),
    ]
    assert "also holds stem" in tx.legalize(text).diagnostics[0].message
    assert kinds(tx.legalize(text, function="stem")) == ["conv2d"]


def test_unknown_and_unchecked_ops_are_kept_and_reported():
    verdict = tx.verify(f"""
    %0 = mine.twirl %x by <3 turns> [fast] : ({T}) -> {T}
    %1 = tosa.frobnicate %0 : ({T}) -> {T}
    %2 = tosa.custom %1 {{domain_name = "a", operator_name = "b", implementation_attrs = "\\00\\FF"}} : ({T}) -> {T}
    %3 = tosa.cond_if %c : tensor<i1> -> {T} {{
      tosa.yield %2 : {T}
    }} else {{
      tosa.yield %1 : {T}
    }}""")
    assert [(each.line, each.code) for each in verdict.diagnostics if each.op] == [
        (2, "not-tosa"),
        (3, "unknown-op"),
        (4, "not-checked"),
    ]
    custom = f'%0 = tosa.custom %x {{domain_name = "a", operator_name = "b", implementation_attrs = ""}} : ({T}) -> {T}'
    assert "could not be checked" in repr(tx.verify(custom))
    with pytest.raises(tx.ConversionError, match="has no kernel for it"):
        tx.run(custom, [normal(1, 4, 4, 2)])


def test_ir_that_mlir_would_refuse_to_parse_gets_findings():
    text = f"func.func @main(%x: {T}) -> {HALF} {{\n%0 = tosa.add %x, %y : ({HALF}, {T}) -> {T}\nreturn %0 : {T}\n}}"
    assert sorted(codes(tx.verify(text))) == ["type-conflict", "type-conflict", "undefined-value"]


def function(*lines):
    return "\n".join([f"func.func @main(%x: {T}) -> {T} {{", *lines, f"return %0 : {T}", "}"])


def test_an_attribute_that_is_not_the_ops_own_is_noted_and_not_written():
    text = function(f'%0 = tosa.abs %x {{layer_name = "a"}} : ({T}) -> {T}')
    arm.validate(text)
    assert [each.code for each in tx.verify(text).diagnostics] == ["ignored-attribute"]
    arm.validate(tx.legalize(text).to_mlir())


@pytest.mark.parametrize(
    "op",
    [
        POOLS[1].replace("<{", "<{dilation = array<i64: 2, 2>, "),
        "%0 = tosa.clamp %x {min_val = 0 : i32, max_val = 255 : i32} : (tensor<2xi8>) -> tensor<2xi8>",
        "%0 = tosa.arithmetic_right_shift %x, %x {round = 1} : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>",
        f'%0 = tosa.custom %x {{operator_name = "b"}} : ({T}) -> {T}',
    ],
)
def test_attributes_that_cannot_be_written_block(op):
    assert set(codes(tx.legalize(op))) == {"attribute"}


def test_a_name_defined_twice_and_a_misshapen_literal():
    assert codes(tx.verify(function(*[f"%0 = tosa.abs %x : ({T}) -> {T}"] * 2))) == ["redefined-value"]
    with pytest.raises(tx.InputError, match="do not have the shape"):
        tx.verify(
            '%0 = "tosa.const"() {values = dense<[[1, 2], [3, 4], [5, 6]]> : tensor<2x3xi8>} : () -> tensor<2x3xi8>'
        )


def test_unreadable_text():
    with pytest.raises(tx.InputError, match=r"line 2, column 26: expected a type, but found '4>"):
        tx.verify("// fine\n%0 = tosa.abs %x: tensor<4>")
    with pytest.raises(tx.InputError, match="nest more than"):
        tx.verify("%0 = tosa.abs %x {a = " + "[" * 10_000)
    with pytest.raises(tx.InputError, match="recursive"):
        tx.verify("func.func @f() {\ncall @f() : () -> ()\nreturn\n}")


def mutated(rng, corpus):
    tokens = re.findall(r"\s+|\d+|[A-Za-z_]+|.", rng.choice(corpus))
    extra = [
        "-1",
        "0",
        "7",
        "?",
        "*",
        "99999999999999999999",
        "1e999",
        '"',
        "\\",
        "\n",
        "\0",
        "é",
        "\ud800",
        "true",
        "[]",
        "{}",
    ]
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(tokens))
        if rng.random() < 0.6:  # the same kind of token, so that more of the text still parses
            tokens[at] = rng.choice(
                [
                    each
                    for each in tokens + extra
                    if each[:1].isdigit() == tokens[at][:1].isdigit() and each[:1].isalpha() == tokens[at][:1].isalpha()
                ]
            )
        else:
            tokens[at : at + rng.choice([0, 1, 1, 5])] = [rng.choice([*extra, rng.choice(tokens), ""])]
    return "".join(tokens) + "\n"


def fuzz(seeds):
    corpus = [path.read_text() for path in sorted(CASES.glob("*.[ml]*"))]
    corpus += [path.read_text() for path in sorted(REPORTED.iterdir())] + [*LEGAL.values(), STATEFUL]
    corpus += [around.replace("OP", pool) for around, pool in zip(SURROUNDINGS, POOLS)] + [
        old for old, *_ in OLD.values()
    ]
    read = 0
    for seed in seeds:
        text = mutated(random.Random(seed), corpus)
        try:
            repr(tx.verify(text))
            tx.legalize(text).to_mlir(partial=True)
            read += 1
        except tx.InputError as error:
            assert re.search(r"line \d+, column \d+", str(error)), text
        except Exception as error:
            raise AssertionError(f"seed {seed}:\n{text!a}") from error
    return read


def test_any_text_gives_a_graph_or_an_error_with_its_place():
    assert 400 < fuzz(range(4000)) < 3600  # both outcomes are well exercised


def test_a_shells_module_command_is_not_a_module():
    with pytest.raises(tx.InputError, match=r"line 1, column 8: expected a module's name or '\{', but found 'load"):
        tx.verify("module load cuda {\n}\n")
