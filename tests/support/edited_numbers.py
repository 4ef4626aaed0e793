"""Edits one number at a time in the attributes of saved TOSA, and counts how often `against` blames that very line.

`python tests/support/edited_numbers.py` tries every number, in our TOSA and in Arm's, for the networks of
`planted_faults.py` or for the .tflite files given. A shape operand is written on a line of its own, so an edit of one
must be blamed on an op that reads it.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from needs import DEVICE
from planted_faults import all_files, branching, by_arm, network, residual

import tosa_explore as tx
from tosa_explore import frontends
from tosa_explore.ir import outputs_of
from tosa_explore.runtime import execute_op
from tosa_explore.runtime.feeds import sample_inputs

ATTRIBUTES = re.compile(r"tosa\.(?!const\b)\w+[^{]*(\{.*?\})")
NUMBER = re.compile(r"(?<=[ \[<])-?\d+(\.\d+([eE][-+]?\d+)?)?(?=[ ,>\]}])")


def edits(text):
    """Each text with one number changed, with the lines that may be blamed for it."""
    lines = text.split("\n")
    for place, line in enumerate(lines):
        if not (found := ATTRIBUTES.search(line)):
            continue
        guilty = {place + 1}
        if "const_shape" in line:
            name = re.compile(rf"{line.split()[0]}\b")
            guilty = {at for at, other in enumerate(lines, 1) if name.search(other)}
        for number in NUMBER.finditer(line, *found.span(1)):
            for step in (1, -1):
                other = f"{float(number[0]) + step / 4:e}" if number[1] else int(number[0]) + step
                edited = f"{line[: number.start()]}{other}{line[number.end() :]}"
                yield "\n".join([*lines[:place], edited, *lines[place + 1 :]]), guilty


def results(text, arrays):
    """Its outputs, or None if an op cannot be run."""
    graph = frontends.load(frontends.read(text)).graph
    try:
        return outputs_of(graph, arrays, execute_op)
    except tx.ConversionError:
        return None


def sweep(source, text, every=1):
    source = tx.legalize(source)
    arrays, outcomes = sample_inputs(source.source, [None], 0), Counter()
    sound = results(text, arrays)
    known = {fault.op.line for _, fault in tx.compare(source, arrays, DEVICE, against=text, progress=False).faults}
    for edited, guilty in list(edits(text))[::every]:
        try:
            check = tx.compare(source, arrays, DEVICE, against=edited, progress=False)
        except tx.InputError as error:  # a number that its type cannot hold
            outcomes["refused on its line" if any(f"line {at}" in str(error) for at in guilty) else "wrong"] += 1
            continue
        blamed, made = {fault.op.line for _, fault in check.faults} - known, results(edited, arrays)
        if blamed and blamed <= guilty:
            outcomes["on its line" + (", with a cause" if all(fault.cause for _, fault in check.faults) else "")] += 1
        elif not blamed and made is not None and all(map(np.array_equal, made, sound)):
            outcomes["changes no output"] += 1
        else:
            outcomes["wrong"] += 1
            print(guilty, edited.split("\n")[min(guilty) - 1].strip()[:200], blamed, check.headline)
    return outcomes


if __name__ == "__main__":
    files = [*map(Path, sys.argv[1:])]
    cases = [] if files else [("ours", network(build)) for build in (residual, branching)]
    totals = {"ours": Counter(), "Arm's": Counter()}
    for maker, source in cases + [(maker, path) for path in files or all_files() for maker in totals]:
        totals[maker] += sweep(source, tx.legalize(source).to_mlir() if maker == "ours" else by_arm(source))
    for maker, outcomes in totals.items():
        print(maker, dict(outcomes))
    sys.exit(any(outcomes["wrong"] for outcomes in totals.values()))
