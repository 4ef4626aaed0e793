"""Every family in keras.applications, a 3-D U-Net and an audio network: convert, validate, and compare logits."""

import sys
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("notebooks", "tests/support")]

from networks import NETWORKS, checked

for name in sys.argv[1:] or NETWORKS:
    try:
        result, error = checked(name)
        print(f"| {name} | {len(result.graph.ops):,} | {error:.0e} |", flush=True)
    except AssertionError as failure:
        print(f"| {name} | FAILED | {str(failure)[:400]!r} |", flush=True)
