"""Outside the rows, the rules and the kernels, code asks an op's row and does not compare its name."""

import ast
import importlib
import re
from pathlib import Path

import pytest

import tosa_explore
from tosa_explore.dialects import ROWS

PACKAGE = Path(tosa_explore.__file__).parent
FOLDERS_OF_OPS = ("dialects/", "legalizer/rules/", "runtime/kernels/")
EXCEPTIONS = {
    "frontends/custom_ops.py": "It reads the custom ops of a file format, and gives them their names.",
    "frontends/tf_files.py": "It follows the nodes with which a SavedModel restores its variables.",
    "mlir/reader.py": "It names MLIR's own nodes, such as constants, calls and returns.",
    "mlir/text_checks.py": "It names the ops that a text spells in ways of their own.",
    "frontends/tensor_lists.py": "It says what each op on a list does, as a kernel would.",
    "comparison/causes.py": "It lists the usual faults of each op, as a rule would.",
    "verifier/ops.py": "It reports a tosa.yield, which ends a region and is no op.",
    "runtime/executor.py": "It looks up the kernel of each op.",
}
"""The files that may compare op names, each with its reason."""

KINDS = {name.partition(".")[2] for name in ROWS}
NAME = re.compile(r"(tf|tfl|tosa|tx)\.\w.*")
OTHER_KIND = re.compile(r"[A-Z][a-z]+\w*|custom\..*")  # of an op that has no row


def strings(node, names):
    """The strings in a literal, or in a module's constant that is a string or a collection of them."""
    if isinstance(node, ast.Name):
        held = names.get(node.id)
        return [each for each in (held if isinstance(held, tuple | list | set) else [held]) if isinstance(each, str)]
    if isinstance(node, ast.Tuple | ast.List | ast.Set | ast.Dict):
        return [
            each for part in getattr(node, "elts", None) or getattr(node, "keys", []) for each in strings(part, names)
        ]
    return [node.value] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []


def compared(node):
    """The expressions that a node holds against each other."""
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.Match):
        return [node.subject, *(each for case in node.cases for each in ast.walk(case.pattern))]
    if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Dict):
        return [node.value, node.slice]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        is_lookup = node.func.attr == "get" and isinstance(node.func.value, ast.Dict)
        if is_lookup or node.func.attr in ("startswith", "endswith"):
            return [node.func.value, *node.args[:1]]
    return []


def lines_that_compare(source, names):
    lines = set()
    for node in ast.walk(ast.parse(source)):
        sides = compared(node)
        fields = {each.attr for side in sides for each in ast.walk(side) if isinstance(each, ast.Attribute)}
        texts = [text for side in sides for text in strings(side, names)]
        by_name = "name" in fields and any(map(NAME.fullmatch, texts))
        by_kind = "kind" in fields and any(text in KINDS or OTHER_KIND.fullmatch(text) for text in texts)
        if by_name or by_kind:
            lines.add(node.lineno)
    return sorted(lines)


def files_that_compare():
    found = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE).as_posix()
        if not name.startswith(FOLDERS_OF_OPS) and path.stem != "__main__":
            module = ".".join(["tosa_explore", *name.removesuffix(".py").split("/")]).removesuffix(".__init__")
            if lines := lines_that_compare(path.read_text(), vars(importlib.import_module(module))):
                found[name] = lines
    return found


@pytest.mark.parametrize(
    "code",
    [
        'op.name == "tf.Assert"',
        'each.op.name not in ("tosa.const", other)',
        'op.kind.lower() != "reshape"',
        'op.kind.endswith("Case")',
        '"TensorList" in op.kind',
        "op.kind in ACTIVATIONS",
        '{"matmul": 1}.get(op.kind, 0)',
        'match op.kind, items:\n case "TensorListStack", _: pass',
    ],
)
def test_each_way_to_compare_is_found(code):
    assert lines_that_compare(code, {"ACTIVATIONS": ("clamp", "tanh")}) == [1]


def test_other_kinds_and_names_are_not_taken_for_those_of_ops():
    assert lines_that_compare('window.kind == "max"; dtype.kind in "iu"; step.name == "pad"; ROWS[op.name]', {}) == []


def test_no_other_file_compares_op_names():
    assert {name: lines for name, lines in files_that_compare().items() if name not in EXCEPTIONS} == {}
