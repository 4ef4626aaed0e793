"""Reading MLIR: 200 MB of hexadecimal weights beside tosa-opt, and start-up beside importing NumPy."""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import arm
import numpy as np
from timing import best

import tosa_explore as tx

T = "tensor<1000x1000xf32>"
rng = np.random.default_rng(0)
lines = [f"func.func @main(%x0: {T}) -> {T} {{"]
for index in range(25):
    weight = rng.standard_normal((1000, 1000), np.float32).tobytes().hex()
    lines.append(f'%w{index} = "tosa.const"() <{{values = dense<"0x{weight}"> : {T}}}> : () -> {T}')
    lines.append(f'%x{index + 1} = "tosa.add"(%x{index}, %w{index}) : ({T}, {T}) -> {T}')


def command(*arguments):
    return best(lambda: subprocess.run(arguments, capture_output=True), 5)


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "large.mlir"
    path.write_text("\n".join([*lines, f"return %x25 : {T}", "}"]))
    ours, theirs = (
        best(lambda: tx.verify(path), 3),
        command(arm.tool("tosa-opt"), path, "--emit-bytecode", "-o", "/dev/null"),
    )
    print(f"verify {path.stat().st_size / 1e6:.0f} MB: {ours:.2f} s; tosa-opt reads it in {theirs:.2f} s")

numpy = command(sys.executable, "-c", "import numpy")
small = Path(__file__).parents[1] / "tests" / "cases" / "remainder.mlir"
for label, seconds in (
    ("import tosa_explore", command(sys.executable, "-c", "import tosa_explore")),
    ("and its first use of tx.legalize", command(sys.executable, "-c", "from tosa_explore import legalize")),
    ("tosa-explore verify, small file", command(arm.script("tosa-explore"), "verify", small)),
):
    print(f"{label}: {1000 * seconds:.0f} ms, {seconds / numpy:.1f}x importing NumPy ({1000 * numpy:.0f} ms)")
