"""What `tx.shrink` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from .. import files
from ..dialects.spirv import is_spirv
from ..files import MLIR_SUFFIXES, StrPath
from ..ir import Array, Diagnostic, Graph
from ..mlir import module_lines
from ..mlir.saving import mlir_output
from ..mlir.spirv_writer import spirv_graph_lines


@dataclass(frozen=True, repr=False)
class Case:
    """The smallest op that fails in the same way: `.to_mlir()`, `.inputs` and `.finding`."""

    graph: Graph
    inputs: dict[str, Array]
    finding: Diagnostic
    source: Path | None = None
    """The file that it was cut from."""
    results: dict[str, Array] = field(default_factory=dict)
    """For another tool's layer: what the source gives, as "expected", and what theirs gave, as "got"."""
    theirs: Path | None = None

    def to_mlir(self) -> str:
        """The failing op in a function of its own, under a comment that says how it fails."""
        write = spirv_graph_lines if is_spirv(self.graph.ops[0]) else module_lines
        comment = ascii(f"[{self.finding.code}] {self.finding.message}")[1:-1]
        return f"// {comment}\n{''.join(write(self.graph))}"

    def save(self, path: StrPath) -> Path:
        """Write the MLIR, and the inputs beside it as a .npz file."""
        text = mlir_output(path, [self.to_mlir()])
        files.destination(path, "MLIR", MLIR_SUFFIXES, self.theirs, text.is_same_kind)
        inputs = files.arrays_output(Path(path).with_suffix(".npz"), self.inputs | self.results)
        return files.save(text, "MLIR", MLIR_SUFFIXES, self.source, [inputs])

    def __repr__(self) -> str:
        return self.to_mlir()
