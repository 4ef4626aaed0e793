"""Tells PyTorch's dialect of MLIR apart, and says where it should go. It is never converted here."""

import re
from collections import Counter

from ..display import count
from ..ir import Diagnostic
from .logs.cleaning import mentions

TO_TOSA = "torch-mlir-opt --torch-backend-to-tosa-backend-pipeline"
_OP = re.compile(
    r'^[ \t]*(?:%[^=\n]{1,200}= )?"?(?P<name>(?P<dialect>torch|tosa)\.[\w.]+)(?: "(?P<onnx>onnx\.\w+))?', re.MULTILINE
)
_EARLIER_FORMS = (
    (r'"onnx\.\w+"', "It holds ONNX ops.", "--torch-onnx-to-torch-backend-pipeline"),
    (r"torch\.nn_module", "It is a TorchScript module.", "--torchscript-module-to-torch-backend-pipeline"),
    (r"!torch\.tensor\b", "It has tensors that can change in place.", "--torch-function-to-torch-backend-pipeline"),
)
"""What shows each, what it is, and the pipeline that must come before the one to TOSA."""
_BOOKKEEPING = ("torch.constant.", "torch.prim.", "torch.vtensor.literal")


def as_a_whole(text: str) -> Diagnostic | None:
    """The one finding on MLIR that has PyTorch's ops and none of TOSA's. Its syntax is its own, so it is not parsed."""
    ops = list(_OP.finditer(text)) if mentions(text, "torch.") else []
    if not ops or any(op["dialect"] == "tosa" for op in ops):
        return None
    names = Counter(op["onnx"] or op["name"] for op in ops if not op["name"].startswith(_BOOKKEEPING))
    message = f"This is torch-mlir's dialect of PyTorch, with {count(len(ops), 'op')} and none of TOSA."
    if names:
        message += f" It computes with {', '.join(name for name, _ in names.most_common(3))}"
        message += " and others." if len(names) > 3 else "."
    advice = f"tosa_explore does not convert it. Run {TO_TOSA}, and pass what that writes."
    for sign, what, pipeline in _EARLIER_FORMS:
        if re.search(sign, text):
            message, advice = f"{message} {what}", f"{advice} Put {pipeline} first."
            break
    return Diagnostic("not-tosa", message, line=text.count("\n", 0, ops[0].start()) + 1, repair=advice)


def is_misread(finding: Diagnostic) -> bool:
    """Whether it is a conflict between torch's types, which its ops often leave unwritten."""
    return finding.code == "type-conflict" and "!torch." in finding.message
