"""Writes the table of ops in docs/ops.md from the rules."""

from pathlib import Path

from tosa_explore.legalizer import RULES
from tosa_explore.oracle.purity import SHAPE_QUERIES

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
HEADER = "| TensorFlow ops | Rules |\n|---|---|\n"


def supported():
    """Each op with the names of its rules. Constants need none, and shape queries always fold."""
    ops = {"Const": []} | {kind: ["fold_constant"] for kind in SHAPE_QUERIES - {"ZerosLike", "OnesLike"}}
    for rule in RULES:
        for name in rule.ops:
            if name.startswith("tf."):
                ops.setdefault(name.removeprefix("tf."), []).append(rule.name)
    return ops


def page():
    groups = {}
    for kind, rules in sorted(supported().items()):
        groups.setdefault(", ".join(f"`{rule}`" for rule in rules), []).append(kind)
    rows = "".join(f"| {', '.join(kinds)} | {rules} |\n" for rules, kinds in groups.items())
    return PAGE.read_text().partition(HEADER)[0] + HEADER + rows


if __name__ == "__main__":
    PAGE.write_text(page())
