"""The tools that write logs, and the part that each plays."""

from dataclasses import dataclass
from enum import Enum


class Role(Enum):
    """Each value says that a tool in this role failed."""

    BEFORE_TOSA = "A step before the conversion to TOSA failed"
    CONVERTER = "A converter into TOSA failed"
    VALIDATOR = "A validator rejected the TOSA"
    BACK_END = "A back end out of TOSA failed"


@dataclass(frozen=True)
class Tool:
    role: Role
    name: str = ""
    """Empty for any tool in its role."""
    signs: tuple[str, ...] = ()
    """Words that show in a log that it is running."""


ANY_CONVERTER, ANY_VALIDATOR, ANY_BACK_END = Tool(Role.CONVERTER), Tool(Role.VALIDATOR), Tool(Role.BACK_END)
TENSORFLOW = Tool(Role.BEFORE_TOSA, "TensorFlow")
TFLITE = Tool(Role.BEFORE_TOSA, "TFLite's converter", ("lite/python/convert",))
ARM_CONVERTER = Tool(Role.CONVERTER, "tosa-converter-for-tflite", ("tosa-converter-for-tflite",))
EXECUTORCH = Tool(Role.CONVERTER, "ExecuTorch", ("executorch/backends/arm",))
IREE_IMPORTER = Tool(Role.CONVERTER, "IREE's importer", ("iree-import-tf",))
ONNX_MLIR = Tool(Role.CONVERTER, "onnx-mlir", ("convert-onnx-to-tosa",))
TF_CONVERTER = Tool(Role.CONVERTER, "TensorFlow's passes", ("tf-opt ", "tf-tosa-opt ", "tflite_to_tosa_bytecode"))
TORCH_MLIR = Tool(Role.CONVERTER, "torch-mlir", ("torch-mlir-opt ", "Torch Backend IR", "torch_mlir/"))
REFERENCE_MODEL = Tool(Role.VALIDATOR, "Arm's reference model", ("reference_model/src",))
IREE = Tool(Role.BACK_END, "IREE", ("iree-compile", "iree-translate", "iree-run-m", "iree-org/iree/issues"))
LINALG = Tool(Role.BACK_END, "the lowering to linalg", ("tosa-to-linalg", "TOSA to Linalg", "TOSA IR -> Linalg"))
MODEL_CONVERTER = Tool(Role.BACK_END, "model-converter", ("model-converter", "Failed to compile network"))
VELA = Tool(Role.BACK_END, "Vela", ("ethosu/vela", "ethosu.vela", "$ vela "))

TOOL_BY_SIGN = {
    sign: tool
    for tool in (
        *(TFLITE, ARM_CONVERTER, EXECUTORCH, IREE_IMPORTER, ONNX_MLIR, TF_CONVERTER, TORCH_MLIR),
        *(REFERENCE_MODEL, IREE, LINALG, MODEL_CONVERTER, VELA),
    )
    for sign in tool.signs
}


def blamed(author: Tool | None, running: Tool | None) -> Tool | None:
    """Who failed, given whose message it is and which tool the log shows to be running."""
    if author is None or running is None:
        return author or running
    if author is ANY_VALIDATOR and running.role is Role.CONVERTER:
        return running  # it checks the TOSA that it has just written
    return running if not author.name and author.role is running.role else author
