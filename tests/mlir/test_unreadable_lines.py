"""A line that cannot be read is one finding, and hides no other."""

import pytest
from tosa_texts import LOOP, changed, spelled_out

import tosa_explore as tx
from tosa_explore.limits import MAX_UNREADABLE_LINES

FAULTY = "%{} = tosa.clz %x : (<2xf32>) -> <2xf32>"
GAPS = [
    "...",
    "… (40 lines left out)",
    "and so on",
    "%gap = tosa.abs %x : (tensor<2xf32>) -> tensor<2x",
    "%gap = tosa.abs %x",
    '%gap = "tosa.abs(%x) : (<2xf32>) -> <2xf32>',
    '%gap = "tosa.reverse"(%x) <{axis = 0 : i32 : (<2xf32>) -> <2xf32>',
    '%gap = "tosa.const"() <{values = dense<[1.0, ...]> : <2xf32>}> : () -> <2xf32>',
    '%gap = "tosa.reverse"(%x)\n  {axis = ???}\n  : (<2xf32>) -> <2xf32>',
    "%gap = tosa.cond_if ?? {\n  tosa.yield %x : <2xf32>\n} else {\n  tosa.yield %x : <2xf32>\n}",
]


def function(*lines):
    return spelled_out("\n".join(["func.func @main(%x: <2xf32>) -> <2xf32> {", *lines, "}\n"]))


def found(text):
    return [(each.line, each.code) for each in tx.verify(text).diagnostics]


@pytest.mark.parametrize("gap", GAPS)
def test_the_faults_on_both_sides_are_found_and_nothing_is_written(gap):
    text = function(FAULTY.format("a"), gap, FAULTY.format("b"), "return %gap : <2xf32>")
    assert found(text) == [(2, "type"), (3, "unreadable"), (4 + gap.count("\n"), "type")]
    assert not tx.legalize(function(gap, "return %x : <2xf32>")).ok


def test_it_excuses_only_the_names_that_it_may_define():
    assert found(function(GAPS[3], "return %other : <2xf32>")) == [(2, "unreadable"), (3, "undefined-value")]
    assert found(function(FAULTY.format("a"), "...")) == [(2, "type"), (3, "unreadable")]


def test_in_a_region_between_functions_and_among_ops_on_their_own():
    assert found(changed(LOOP, "tosa.sub %m,", "tosa.sub %m ?", "tosa.add", "tosa.intdiv")) == [
        (9, "unreadable"),
        (10, "type"),
    ]
    faulty = function(FAULTY.format("a"), "return %a : <2xf32>")
    assert found(f"module {{\n...\n{faulty}}}") == [(2, "unreadable"), (4, "type")]
    assert found(spelled_out(f"{GAPS[3]}\n{FAULTY.format('a')}")) == [(1, "unreadable"), (2, "type")]


def test_text_that_is_cut_short_or_mostly_unreadable_is_refused_at_its_first_fault():
    for text in (function("...").removesuffix("}\n"), function(*[GAPS[3]] * (MAX_UNREADABLE_LINES + 1))):
        with pytest.raises(tx.InputError, match=r"line [23], column"):
            tx.verify(text)
